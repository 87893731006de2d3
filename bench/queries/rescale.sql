-- Every row brings a new key, so the state grows by one key a row.
CREATE TABLE events (
  k BIGINT
) WITH (
  'connector' = 'datagen',
  'rows-per-second' = '${rows_per_second}',
  'fields.k.kind' = 'sequence',
  'fields.k.start' = '1',
  'fields.k.end' = '${keys}'
);

CREATE TABLE sink (
  k BIGINT,
  seen BIGINT
) WITH ('connector' = 'blackhole');

INSERT INTO sink
SELECT k, COUNT(*) AS seen
FROM events
GROUP BY k;
