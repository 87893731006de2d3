-- The first row of each of 16,000 keys leaves 8 KiB in its state, which then grows no more.
-- So the state is whole within the first seconds, even at a low rate.
CREATE TABLE events (
  n BIGINT
) WITH (
  'connector' = 'datagen',
  'fields.n.kind' = 'sequence',
  'fields.n.start' = '0',
  'fields.n.end' = '1000000000000'
);

CREATE TABLE sink (
  k BIGINT,
  seen BIGINT,
  documents BIGINT
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT k, COUNT(*) AS seen, COUNT(DISTINCT document) AS documents
FROM (
  SELECT MOD(n, 16000) AS k,
         CASE WHEN n < 16000 THEN REPEAT(MD5(CAST(n AS STRING)), 256) END AS document
  FROM events
)
GROUP BY k;
