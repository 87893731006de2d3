-- What does each aggregate give on each exact numeric type, by airport?
CREATE TABLE flights (
  id INT, sched_dep TIMESTAMP(3), actual_dep TIMESTAMP(3), carrier STRING, flight INT, tailnum STRING,
  origin STRING, dest STRING, dep_delay INT, arr_delay INT, air_time INT, distance INT,
  WATERMARK FOR sched_dep AS sched_dep - INTERVAL '24' HOUR
) WITH (
  'connector' = 'filesystem', 'path' = 'data/flights.csv', 'format' = 'csv',
  'csv.header' = 'true', 'csv.null-literal' = ''
);

CREATE VIEW typed AS SELECT sched_dep, origin, carrier,
  CAST(air_time / 10 AS TINYINT) AS tiny,
  CAST(dep_delay AS SMALLINT) AS small,
  arr_delay AS whole,
  CAST(distance AS BIGINT) AS big,
  CAST(distance * 0.137 AS DECIMAL(8, 2)) AS exact
FROM flights;

SELECT origin,
  VAR_POP(tiny) AS var_pop_tiny, STDDEV_SAMP(tiny) AS stddev_samp_tiny,
  FIRST_VALUE(tiny) AS first_value_tiny, LAST_VALUE(tiny) AS last_value_tiny,
  VAR_POP(small) AS var_pop_small, STDDEV_SAMP(small) AS stddev_samp_small,
  FIRST_VALUE(small) AS first_value_small, LAST_VALUE(small) AS last_value_small,
  SUM(whole) AS sum_whole, AVG(whole) AS avg_whole, MIN(whole) AS min_whole, MAX(whole) AS max_whole,
  VAR_POP(whole) AS var_pop_whole, STDDEV_SAMP(whole) AS stddev_samp_whole,
  FIRST_VALUE(whole) AS first_value_whole, LAST_VALUE(whole) AS last_value_whole,
  SUM(big) AS sum_big, AVG(big) AS avg_big, MIN(big) AS min_big, MAX(big) AS max_big,
  VAR_POP(big) AS var_pop_big, STDDEV_SAMP(big) AS stddev_samp_big,
  FIRST_VALUE(big) AS first_value_big, LAST_VALUE(big) AS last_value_big,
  SUM(exact) AS sum_exact, AVG(exact) AS avg_exact, MIN(exact) AS min_exact, MAX(exact) AS max_exact,
  VAR_POP(exact) AS var_pop_exact, STDDEV_SAMP(exact) AS stddev_samp_exact,
  FIRST_VALUE(exact) AS first_value_exact, LAST_VALUE(exact) AS last_value_exact,
  SUM(DISTINCT exact) AS distinct_sum, AVG(DISTINCT whole) FILTER (WHERE carrier = 'UA') AS distinct_avg
FROM typed
GROUP BY origin;
