-- Which windows does each scan belong to, with no aggregate?
CREATE TABLE g (
  id INT, gate STRING, ts TIMESTAMP(3), bags INT,
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH (
  'connector' = 'filesystem', 'path' = 'data/gate_scans.csv', 'format' = 'csv',
  'csv.header' = 'true', 'csv.null-literal' = ''
);

SELECT 'tumble' AS kind, id, window_start, window_end, window_time
FROM TABLE(TUMBLE(TABLE g, DESCRIPTOR(ts), INTERVAL '5' MINUTE))
UNION ALL
SELECT 'hop' AS kind, id, window_start, window_end, window_time
FROM TABLE(HOP(TABLE g, DESCRIPTOR(ts), INTERVAL '4' MINUTE, INTERVAL '10' MINUTE, INTERVAL '-1' MINUTE))
UNION ALL
SELECT 'cumulate' AS kind, id, window_start, window_end, window_time
FROM TABLE(CUMULATE(TABLE g, DESCRIPTOR(ts), INTERVAL '5' MINUTE, INTERVAL '15' MINUTE, INTERVAL '2' MINUTE))
UNION ALL
SELECT 'session' AS kind, id, window_start, window_end, window_time
FROM TABLE(SESSION(TABLE g PARTITION BY gate, DESCRIPTOR(ts), INTERVAL '5' MINUTE));
