-- The first row of each of 16,000 keys leaves 8 KiB in its state, which then grows no more.
-- So the state is whole within the first seconds, even at a low rate.
-- Later rows pick a key at random, so that the order in which keys were stored favours no run.
CREATE TABLE events (
  n BIGINT,
  pick BIGINT
) WITH (
  'connector' = 'datagen',
  'fields.n.kind' = 'sequence',
  'fields.n.start' = '0',
  'fields.n.end' = '1000000000000',
  'fields.pick.min' = '0',
  'fields.pick.max' = '15999'
);

CREATE TABLE sink (
  k BIGINT,
  seen BIGINT,
  documents BIGINT
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT k, COUNT(*) AS seen, COUNT(DISTINCT document) AS documents
FROM (
  SELECT CASE WHEN n < 16000 THEN n ELSE pick END AS k,
         CASE WHEN n < 16000 THEN REPEAT(MD5(CAST(n AS STRING)), 256) END AS document
  FROM events
)
GROUP BY k;
