-- What are the sessions of each gate, counting only scans with bags, filtered in a subquery?
CREATE TABLE g (
  id INT, gate STRING, ts TIMESTAMP(3), bags INT,
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH (
  'connector' = 'filesystem', 'path' = 'data/gate_scans.csv', 'format' = 'csv',
  'csv.header' = 'true', 'csv.null-literal' = ''
);

SELECT window_start, window_end, gate, COUNT(*) AS scans
FROM TABLE(SESSION((SELECT * FROM g WHERE bags > 0) PARTITION BY gate, DESCRIPTOR(ts), INTERVAL '5' MINUTE))
GROUP BY window_start, window_end, gate;
