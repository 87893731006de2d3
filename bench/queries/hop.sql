-- How much did each airline fly in the last day, and how late, refreshed every six hours?
CREATE TABLE sink (
  window_end TIMESTAMP(3),
  carrier STRING,
  departures BIGINT,
  miles INT,
  avg_delay INT
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT window_end, carrier, COUNT(*) AS departures,
       SUM(distance) AS miles, AVG(dep_delay) AS avg_delay
FROM TABLE(HOP(TABLE flights, DESCRIPTOR(sched_dep), INTERVAL '6' HOUR, INTERVAL '24' HOUR))
GROUP BY window_start, window_end, carrier;
