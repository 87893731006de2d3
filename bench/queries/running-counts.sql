-- Numbers each account's payments. Lost or stale state shows as a number that is repeated or left out.
CREATE TABLE payments (id BIGINT, account INT, arrival AS PROCTIME())
WITH (
  'connector' = 'filesystem', 'path' = 'payments', 'format' = 'csv',
  'source.monitor-interval' = '100 ms'
);

CREATE TABLE numbered (id BIGINT, account INT, place BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'numbered', 'format' = 'csv');

INSERT INTO numbered
SELECT id, account, COUNT(*) OVER (
  PARTITION BY account ORDER BY arrival ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
) FROM payments;
