-- For the busiest destinations: how often six hours were busy, and the most departures and worst mean delay of any.
SET 'slo.latency' = '200 ms';

CREATE TABLE flights (
  sched_dep TIMESTAMP(3),
  carrier STRING,
  dest STRING,
  dep_delay INT,
  WATERMARK FOR sched_dep AS sched_dep - INTERVAL '24' HOUR
);

SELECT dest, COUNT(*) AS busy_windows, MAX(departures) AS most_departures,
  MAX(carriers) AS most_carriers, MAX(delay) AS worst_mean_delay
FROM (
  SELECT dest, COUNT(*) AS departures, COUNT(DISTINCT carrier) AS carriers, AVG(dep_delay) AS delay
  FROM TABLE(HOP(TABLE flights, DESCRIPTOR(sched_dep), INTERVAL '20' MINUTE, INTERVAL '6' HOUR))
  GROUP BY window_start, window_end, dest
  HAVING COUNT(*) >= 15
)
GROUP BY dest;
