-- Every bid in category 10, with its auction.
CREATE TABLE events (
  event_type INT,
  auction ROW<id BIGINT, itemName STRING, description STRING, initialBid BIGINT, reserve BIGINT,
    `dateTime` TIMESTAMP(3), expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra STRING>,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, `dateTime` TIMESTAMP(3),
    extra STRING>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW auctions AS SELECT auction.id, auction.itemName, auction.description, auction.initialBid,
  auction.reserve, auction.`dateTime` AS ts, auction.expires, auction.seller, auction.category, auction.extra
  FROM events WHERE event_type = 1;
CREATE VIEW bids AS SELECT bid.auction, bid.bidder, bid.price, bid.channel, bid.url, bid.`dateTime` AS ts, bid.extra
  FROM events WHERE event_type = 2;

SELECT b.*, a.itemName, a.description, a.initialBid, a.reserve, a.ts AS opened, a.expires, a.seller, a.category,
  a.extra AS auction_extra
FROM bids AS b JOIN auctions AS a ON b.auction = a.id
WHERE a.category = 10;
