-- For each auction, the average winning price of its seller's last 10.
CREATE TABLE events (
  event_type INT,
  auction ROW<id BIGINT, `dateTime` TIMESTAMP(3), expires TIMESTAMP(3), seller BIGINT>,
  bid ROW<auction BIGINT, price BIGINT, `dateTime` TIMESTAMP(3)>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW auctions AS SELECT auction.id, auction.`dateTime` AS ts, auction.expires, auction.seller
  FROM events WHERE event_type = 1;
CREATE VIEW bids AS SELECT bid.auction, bid.price, bid.`dateTime` AS ts FROM events WHERE event_type = 2;

SELECT seller, AVG(price) OVER (PARTITION BY seller ORDER BY ts, id ROWS 9 PRECEDING) AS average
FROM (
  SELECT a.id, a.seller, b.price, b.ts, ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts) AS place
  FROM auctions AS a JOIN bids AS b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires
)
WHERE place = 1;
