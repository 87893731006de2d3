-- The filler gives each key a value of 1,024 characters, as fast as it can. Each paced row then
-- prints its key's state. isobar_bench/cluster/probes.py has the same arithmetic, to check it.
CREATE TABLE filler (
  k BIGINT
) WITH (
  'connector' = 'datagen',
  'rows-per-second' = '1000000000',
  'fields.k.kind' = 'sequence',
  'fields.k.start' = '0',
  'fields.k.end' = '${last_key}'
);

CREATE TABLE sink (
  k BIGINT,
  seen BIGINT,
  latest BIGINT,
  digest STRING
) WITH ('connector' = 'print');

INSERT INTO sink
SELECT k, seen, latest, LEFT(MD5(wide), 8) AS digest
FROM (
  SELECT k, COUNT(n) AS seen, MAX(n) AS latest, MAX(wide) AS wide
  FROM (
    SELECT k, CAST(NULL AS BIGINT) AS n, REPEAT(MD5(CAST(k AS STRING)), 32) AS wide
    FROM filler
    UNION ALL
    SELECT CAST(MOD((n / 2 + MOD(n, 2) * ${lead}) * ${stride}, ${keys}) AS BIGINT) AS k,
           n, CAST(NULL AS STRING) AS wide
    FROM paced
  )
  GROUP BY k
)
WHERE seen > 0;
