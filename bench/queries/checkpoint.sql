-- Rows come as fast as the job takes them, and each changes a key drawn at random.
CREATE TABLE events (
  k BIGINT,
  amount BIGINT
) WITH (
  'connector' = 'datagen',
  'rows-per-second' = '1000000000',
  'fields.k.min' = '1',
  'fields.k.max' = '${keys}',
  'fields.amount.min' = '1',
  'fields.amount.max' = '1000000'
);

CREATE TABLE sink (
  k BIGINT,
  seen BIGINT,
  total BIGINT
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT k, COUNT(*) AS seen, SUM(amount) AS total
FROM events
GROUP BY k;
