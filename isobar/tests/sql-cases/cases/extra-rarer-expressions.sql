-- What do the rarer spellings of TRIM, BETWEEN, CASE and POSITION, mixed comparisons, and the URL and array functions give?
CREATE TABLE form_inputs (
  id INT, txt STRING
) WITH (
  'connector' = 'filesystem', 'path' = 'data/form_inputs.csv', 'format' = 'csv',
  'csv.header' = 'true', 'csv.null-literal' = ''
);

CREATE VIEW v AS SELECT id,
  CAST(SPLIT_INDEX('7|-7|0|2147483647|25', '|', id - 1) AS INT) AS i,
  CAST(SPLIT_INDEX('2|-1|0|3|1', '|', id - 1) AS INT) AS n,
  CAST(SPLIT_INDEX('2|3|-2|7|1', '|', id - 1) AS INT) AS k,
  CAST(SPLIT_INDEX('300|-7|0|32767|25', '|', id - 1) AS SMALLINT) AS si,
  CAST(SPLIT_INDEX('1.1|-2.5|0|1e10|0.0001', '|', id - 1) AS FLOAT) AS f,
  SPLIT_INDEX('Hello big world| a,b,,c ||Zürich ✈ 😀ß|10_5%.x', '|', id - 1) AS s,
  SPLIT_INDEX('42|-7|0|15|1', '|', id - 1) AS ns,
  CAST(SPLIT_INDEX('2013-01-31 05:15:09.987|2013-03-31 23:59:59.5|2012-02-29 00:00:00|2013-12-29 12:00:00.001|2016-01-01 23:30:00', '|', id - 1) AS TIMESTAMP(3)) AS ts
FROM form_inputs WHERE id <= 6;

SELECT id,
  TRIM(LEADING FROM s) AS c1,
  TRIM(TRAILING FROM s) AS c2,
  TRIM(BOTH FROM s) AS c3,
  CASE i WHEN 7,0 THEN 'a' WHEN 25 THEN 'bbb' ELSE 'cc' END AS c4,
  i BETWEEN SYMMETRIC 10 AND -7 AS c5,
  POSITION('o' IN s FROM 6) AS c6,
  INSTR(s,'o',1,2) AS c7,
  ns>5 AS c8,
  i>'5' AS c9,
  i IN ('7','0') AS c10,
  ns BETWEEN 1 AND 20 AS c11,
  (i,n)=(7,2) AS c12,
  f IN (1.1,0) AS c13,
  SPLIT_INDEX(s,44,1) AS c14,
  IS_DECIMAL(ns) AS c15,
  URL_ENCODE(s) AS c16,
  URL_DECODE(URL_ENCODE(s)) AS c17,
  PARSE_URL('http://example.com/p?q='||ns,'QUERY','q') AS c18,
  PARSE_URL('http://example.com/p?q='||ns,'HOST') AS c19,
  STR_TO_MAP('a='||ns||',b=2')['a'] AS c20,
  PRINTF('%s-%05d',s,i) AS c21,
  ELT(k,'a','b','c') AS c22,
  REGEXP_INSTR(s,'o') AS c23,
  REGEXP_EXTRACT_ALL(s,'(\w+)') AS c24,
  REGEXP_EXTRACT(s,'\p{Alpha}+') AS c25,
  ARRAY_CONTAINS(ARRAY[1,2],n) AS c26,
  ARRAY_JOIN(SPLIT(s,' '),'-') AS c27,
  DECODE(ENCODE(s,'UTF-8'),'UTF-8') AS c28,
  ts+INTERVAL -'5' HOUR AS c29,
  EXTRACT(DAY FROM INTERVAL '1' HOUR*si) AS c30
FROM v;
