SET 'slo.latency' = '200 ms';
SET 'execution.checkpointing.interval' = '2 s';

CREATE TABLE events (k INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
WITH ('connector' = 'datagen', 'fields.k.min' = '1', 'fields.k.max' = '5000');

CREATE TABLE sink WITH ('connector' = 'blackhole') AS
SELECT k, window_end, COUNT(*) AS n
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '5' SECOND))
GROUP BY k, window_start, window_end;
