-- A filter that is dear enough for sampling to pay: it hashes each row twice.
CREATE TABLE events (
  k BIGINT,
  token BIGINT
) WITH (
  'connector' = 'datagen',
  'rows-per-second' = '1000000000',
  'fields.k.min' = '1',
  'fields.k.max' = '100',
  'scan.sample.min-rate' = '${least}',
  'scan.sample.initial-rate' = '${initial}'
);

CREATE TABLE sink (
  k BIGINT,
  seen BIGINT,
  give_or_take DOUBLE
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT k, COUNT(*) AS seen, ERROR_BOUND(COUNT(*)) AS give_or_take
FROM events
WHERE MD5(MD5(CAST(token AS STRING))) LIKE '%a%'
GROUP BY k;
