-- Each second, the count and the sum of each of a thousand keys.
CREATE TABLE events (
  k BIGINT,
  amount BIGINT,
  happened TIMESTAMP(3),
  WATERMARK FOR happened AS happened - INTERVAL '1' SECOND
) WITH (
  'connector' = 'datagen',
  'fields.k.min' = '1',
  'fields.k.max' = '1000',
  'fields.amount.min' = '1',
  'fields.amount.max' = '1000000'
);

CREATE TABLE sink (
  window_start TIMESTAMP(3),
  k BIGINT,
  seen BIGINT,
  total BIGINT
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT window_start, k, COUNT(*) AS seen, SUM(amount) AS total
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(happened), INTERVAL '1' SECOND))
GROUP BY window_start, window_end, k;
