-- The average winning price in each category.
CREATE TABLE events (
  event_type INT,
  auction ROW<id BIGINT, `dateTime` TIMESTAMP(3), expires TIMESTAMP(3), category BIGINT>,
  bid ROW<auction BIGINT, price BIGINT, `dateTime` TIMESTAMP(3)>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW auctions AS SELECT auction.id, auction.`dateTime` AS ts, auction.expires, auction.category
  FROM events WHERE event_type = 1;
CREATE VIEW bids AS SELECT bid.auction, bid.price, bid.`dateTime` AS ts FROM events WHERE event_type = 2;

SELECT category, AVG(winning) AS average
FROM (
  SELECT a.category, MAX(b.price) AS winning
  FROM auctions AS a JOIN bids AS b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires
  GROUP BY a.id, a.category
)
GROUP BY category;
