-- What are the variance and deviation of a few integers, by gate and by window?
CREATE TABLE g (
  id INT, gate STRING, ts TIMESTAMP(3), bags INT,
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH (
  'connector' = 'filesystem', 'path' = 'data/gate_scans.csv', 'format' = 'csv',
  'csv.header' = 'true', 'csv.null-literal' = ''
);

SELECT gate AS label, VARIANCE(bags) AS var_bags, VAR_POP(id) AS var_pop_id, VAR_SAMP(id) AS var_samp_id,
  STDDEV_POP(id) AS sd_pop_id, STDDEV(bags) AS sd_bags, VAR_POP(bags * 1.1) AS var_decimal
FROM g GROUP BY gate
UNION ALL
SELECT CAST(window_start AS STRING), VARIANCE(bags) AS var_bags, VAR_POP(id) AS var_pop_id, VAR_SAMP(id) AS var_samp_id,
  STDDEV_POP(id) AS sd_pop_id, STDDEV(bags) AS sd_bags, VAR_POP(bags * 1.1) AS var_decimal
FROM TABLE(HOP(TABLE g, DESCRIPTOR(ts), INTERVAL '5' MINUTE, INTERVAL '10' MINUTE)) GROUP BY window_start, window_end;
