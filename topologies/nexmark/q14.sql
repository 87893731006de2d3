-- The large bids in euros, with their time of day and a count of one letter.
CREATE TABLE events (
  event_type INT,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3), extra STRING>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW bids AS SELECT bid.auction, bid.bidder, bid.price, bid.`dateTime` AS ts, bid.extra
  FROM events WHERE event_type = 2;

SELECT auction, bidder, 0.908 * price AS price, ts, extra, COUNT_CHAR(extra, 'c') AS letters,
  CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'day' WHEN HOUR(ts) IN (7, 19) THEN 'dim' ELSE 'off' END AS shift
FROM bids
WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000;
