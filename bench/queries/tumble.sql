-- What were the traffic and the delays at each airport, hour by hour?
CREATE TABLE sink (
  window_start TIMESTAMP(3),
  origin STRING,
  departures BIGINT,
  total_delay INT,
  worst_delay INT
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT window_start, origin, COUNT(*) AS departures,
       SUM(dep_delay) AS total_delay, MAX(dep_delay) AS worst_delay
FROM TABLE(TUMBLE(TABLE flights, DESCRIPTOR(sched_dep), INTERVAL '1' HOUR))
GROUP BY window_start, window_end, origin;
