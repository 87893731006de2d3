-- How many scans fall in each window, for each way of writing one?
CREATE TABLE g (
  id INT, gate STRING, ts TIMESTAMP(3), bags INT,
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH (
  'connector' = 'filesystem', 'path' = 'data/gate_scans.csv', 'format' = 'csv',
  'csv.header' = 'true', 'csv.null-literal' = ''
);

SELECT 'bare' AS spelling, window_start, window_end, COUNT(*) AS scans, SUM(bags) AS bags
FROM TUMBLE(TABLE g, DESCRIPTOR(ts), INTERVAL '10' MINUTE)
GROUP BY window_start, window_end
UNION ALL
SELECT 'named offset' AS spelling, window_start, window_end, COUNT(*) AS scans, SUM(bags) AS bags
FROM TABLE(TUMBLE(DATA => TABLE g, TIMECOL => DESCRIPTOR(ts), SIZE => INTERVAL '10' MINUTE, `OFFSET` => INTERVAL '3' MINUTE))
GROUP BY window_start, window_end
UNION ALL
SELECT 'hop offset' AS spelling, window_start, window_end, COUNT(*) AS scans, SUM(bags) AS bags
FROM TABLE(HOP(TABLE g, DESCRIPTOR(ts), INTERVAL '5' MINUTE, INTERVAL '10' MINUTE, INTERVAL '-1' MINUTE))
GROUP BY window_start, window_end
UNION ALL
SELECT 'hop named' AS spelling, window_start, window_end, COUNT(*) AS scans, SUM(bags) AS bags
FROM TABLE(HOP(DATA => TABLE g, TIMECOL => DESCRIPTOR(ts), SIZE => INTERVAL '20' MINUTE, SLIDE => INTERVAL '10' MINUTE))
GROUP BY window_start, window_end
UNION ALL
SELECT 'cumulate offset' AS spelling, window_start, window_end, COUNT(*) AS scans, SUM(bags) AS bags
FROM TABLE(CUMULATE(TABLE g, DESCRIPTOR(ts), INTERVAL '5' MINUTE, INTERVAL '15' MINUTE, INTERVAL '2' MINUTE))
GROUP BY window_start, window_end
UNION ALL
SELECT 'session named' AS spelling, window_start, window_end, COUNT(*) AS scans, SUM(bags) AS bags
FROM TABLE(SESSION(DATA => TABLE g PARTITION BY gate, TIMECOL => DESCRIPTOR(ts), GAP => INTERVAL '5' MINUTE))
GROUP BY window_start, window_end, gate
UNION ALL
SELECT 'session global' AS spelling, window_start, window_end, COUNT(*) AS scans, SUM(bags) AS bags
FROM TABLE(SESSION(TABLE g, DESCRIPTOR(ts), INTERVAL '3' MINUTE))
GROUP BY window_start, window_end
UNION ALL
SELECT 'subquery' AS spelling, window_start, window_end, COUNT(*) AS scans, SUM(bags) AS bags
FROM TABLE(TUMBLE((SELECT * FROM g WHERE bags > 0), DESCRIPTOR(ts), INTERVAL '10' MINUTE))
GROUP BY window_start, window_end
UNION ALL
SELECT 'week' AS spelling, window_start, window_end, COUNT(*) AS scans, SUM(bags) AS bags
FROM TABLE(TUMBLE(TABLE g, DESCRIPTOR(ts), INTERVAL '1' WEEK))
GROUP BY window_start, window_end
UNION ALL
SELECT 'legacy uneven hop', HOP_START(ts, INTERVAL '4' MINUTE, INTERVAL '10' MINUTE), HOP_END(ts, INTERVAL '4' MINUTE, INTERVAL '10' MINUTE), COUNT(*), SUM(bags)
FROM g
GROUP BY HOP(ts, INTERVAL '4' MINUTE, INTERVAL '10' MINUTE)
UNION ALL
SELECT 'legacy session', SESSION_START(ts, INTERVAL '5' MINUTE), SESSION_END(ts, INTERVAL '5' MINUTE), COUNT(*), SUM(bags)
FROM g
GROUP BY SESSION(ts, INTERVAL '5' MINUTE), gate;
