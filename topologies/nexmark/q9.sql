-- Each auction with its winning bid.
CREATE TABLE events (
  event_type INT,
  auction ROW<id BIGINT, itemName STRING, description STRING, initialBid BIGINT, reserve BIGINT,
    `dateTime` TIMESTAMP(3), expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra STRING>,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3), extra STRING>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW auctions AS SELECT auction.id, auction.itemName, auction.description, auction.initialBid,
  auction.reserve, auction.`dateTime` AS ts, auction.expires, auction.seller, auction.category, auction.extra
  FROM events WHERE event_type = 1;
CREATE VIEW bids AS SELECT bid.auction, bid.bidder, bid.price, bid.`dateTime` AS ts, bid.extra
  FROM events WHERE event_type = 2;

SELECT id, itemName, description, initialBid, reserve, ts, expires, seller, category, extra, bidder, price, bid_ts, bid_extra
FROM (
  SELECT a.*, b.bidder, b.price, b.ts AS bid_ts, b.extra AS bid_extra,
    ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts) AS place
  FROM auctions AS a JOIN bids AS b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires
)
WHERE place = 1;
