SELECT k, window_start, COUNT(*) AS n, SUM(amount * 2) AS total
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '2' MINUTE))
WHERE amount < 900
GROUP BY k, window_start, window_end
