-- A windowed job that waits for input.
CREATE TABLE departures (
  sched_dep TIMESTAMP(3),
  origin STRING,
  WATERMARK FOR sched_dep AS sched_dep - INTERVAL '5' SECOND
) WITH (
  'connector' = 'stdin',
  'format' = 'csv'
);

SELECT window_start, origin, COUNT(*) AS departed
FROM TABLE(TUMBLE(TABLE departures, DESCRIPTOR(sched_dep), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end, origin;
