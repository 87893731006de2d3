-- How leniently are dates parsed, and what do the less common pattern letters and zone names give?
CREATE TABLE form_inputs (
  id INT, txt STRING
) WITH (
  'connector' = 'filesystem', 'path' = 'data/form_inputs.csv', 'format' = 'csv',
  'csv.header' = 'true', 'csv.null-literal' = ''
);

CREATE VIEW v AS SELECT id,
  CAST(SPLIT_INDEX('7|-7|0|2147483647|25', '|', id - 1) AS INT) AS i,
  SPLIT_INDEX('Hello big world| a,b,,c ||Zürich ✈ 😀ß|10_5%.x', '|', id - 1) AS s,
  CAST(SPLIT_INDEX('2013-01-31 05:15:09.987|2013-03-31 23:59:59.5|2012-02-29 00:00:00|2013-12-29 12:00:00.001|2016-01-01 23:30:00', '|', id - 1) AS TIMESTAMP(3)) AS ts,
  CAST(SPLIT_INDEX('2013-01-31|1969-12-31|2012-02-29|2013-12-01|2016-01-01', '|', id - 1) AS DATE) AS dt
FROM form_inputs WHERE id <= 6;

SELECT id,
  TO_TIMESTAMP(CAST(ts AS STRING),'yyyy-MM-dd HH:mm:ss') AS c1,
  TO_TIMESTAMP(CAST(dt AS STRING),'yyyy-MM-dd HH:mm:ss') AS c2,
  TO_DATE(CAST(ts AS STRING),'yyyy-MM-dd') AS c3,
  UNIX_TIMESTAMP(CAST(ts AS STRING),'yyyy-MM-dd HH:mm:ss') AS c4,
  UNIX_TIMESTAMP(CAST(ts AS STRING),'yyyy-MM-dd') AS c5,
  TRY_CAST(DATE_FORMAT(ts,'yyyy-M-d H:m:s') AS TIMESTAMP(3)) AS c6,
  TRY_CAST(DATE_FORMAT(ts,'yyyy-MM') AS DATE) AS c7,
  TO_TIMESTAMP(DATE_FORMAT(ts,'yyyy-MM-dd''T''HH:mm:ss''Z'''),'yyyy-MM-dd''T''HH:mm:ssX') AS c8,
  UNIX_TIMESTAMP(DATE_FORMAT(ts,'yyyy-MM-dd HH:mm:ss')||'+01:00','yyyy-MM-dd HH:mm:ssXXX') AS c9,
  TO_TIMESTAMP_LTZ(CAST(ts AS STRING),'yyyy-MM-dd HH:mm:ss.SSS') AS c10,
  DATE_FORMAT(ts,'yyyy-ww') AS c11,
  DATE_FORMAT(ts,'YYYY-MM-dd') AS c12,
  DATE_FORMAT(ts,'ss.S ss.SS') AS c13,
  DATE_FORMAT(ts,'DD e kk KK QQQ') AS c14,
  DATE_FORMAT(s,'yyyy') AS c15,
  FROM_UNIXTIME(i,'u Z') AS c16,
  CONVERT_TZ(CAST(ts AS STRING),'GMT+8','PST') AS c17
FROM v;
