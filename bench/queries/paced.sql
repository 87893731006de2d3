-- A row's number says when it was due. On Flink, flink/Paced.java gives this table.
CREATE TABLE paced (
  n BIGINT
) WITH (
  'connector' = 'datagen',
  'rows-per-second' = '${rows_per_second}',
  'fields.n.kind' = 'sequence',
  'fields.n.start' = '0',
  'fields.n.end' = '1000000000'
);
