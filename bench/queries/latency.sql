-- Every row changes the state of its key, and one in 997 is printed after that.
CREATE TABLE paced (n BIGINT) WITH (
  'connector' = 'datagen',
  'rows-per-second' = '${rate}',
  'fields.n.kind' = 'sequence',
  'fields.n.start' = '0',
  'fields.n.end' = '${last}'
);

CREATE TABLE sink (latest BIGINT) WITH ('connector' = 'print');

INSERT INTO sink
SELECT MAX(n) FROM paced GROUP BY MOD(n, 10000) HAVING MOD(MAX(n), 997) = 0;
