-- The table that the filter, tumble, hop and distinct queries read. Rows arrive in order of actual
-- departure, so the scheduled time is out of order by as much as the longest delay.
CREATE TABLE flights (
  id INT,
  sched_dep TIMESTAMP(3),
  actual_dep TIMESTAMP(3),
  carrier STRING,
  flight INT,
  tailnum STRING,
  origin STRING,
  dest STRING,
  dep_delay INT,
  arr_delay INT,
  air_time INT,
  distance INT,
  WATERMARK FOR sched_dep AS sched_dep - INTERVAL '${watermark_hours}' HOUR
) WITH (
  'connector' = 'filesystem',
  'path' = '${path}',
  'format' = 'csv',
  'csv.null-literal' = ''
);
