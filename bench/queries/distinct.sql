-- How many flights, and how many different aircraft, have gone to each destination so far?
CREATE TABLE sink (
  dest STRING,
  departures BIGINT,
  aircraft BIGINT
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT dest, COUNT(*) AS departures, COUNT(DISTINCT tailnum) AS aircraft
FROM flights
GROUP BY dest;
