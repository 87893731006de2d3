-- Which flights left JFK over an hour late?
CREATE TABLE sink (
  id INT,
  sched_dep TIMESTAMP(3),
  carrier STRING,
  dest STRING,
  dep_delay INT
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT id, sched_dep, carrier, dest, dep_delay
FROM flights
WHERE origin = 'JFK' AND dep_delay > 60;
