-- A row's number says when it was due, as long as one task makes them all.
-- On Flink, flink/Paced.java gives this table.
CREATE TABLE paced (
  n BIGINT
) WITH (
  'connector' = 'datagen',
  'scan.parallelism' = '1',
  'rows-per-second' = '${rows_per_second}',
  'fields.n.kind' = 'sequence',
  'fields.n.start' = '0',
  'fields.n.end' = '1000000000'
);
