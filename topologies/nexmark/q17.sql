-- Each day and auction, its bids and their prices.
CREATE TABLE events (
  event_type INT,
  bid ROW<auction BIGINT, price BIGINT, `dateTime` TIMESTAMP(3)>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW bids AS SELECT bid.auction, bid.price, bid.`dateTime` AS ts FROM events WHERE event_type = 2;

SELECT auction, DATE_FORMAT(ts, 'yyyy-MM-dd') AS bid_day,
  COUNT(*) AS bids,
  COUNT(*) FILTER (WHERE price < 10000) AS low_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS high_bids,
  MIN(price) AS lowest, MAX(price) AS highest, AVG(price) AS average, SUM(price) AS total
FROM bids
GROUP BY auction, DATE_FORMAT(ts, 'yyyy-MM-dd');
