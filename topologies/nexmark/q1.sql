-- Every bid, with its price in euros.
CREATE TABLE events (
  event_type INT,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3), extra STRING>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW bids AS SELECT bid.auction, bid.bidder, bid.price, bid.`dateTime` AS ts, bid.extra
  FROM events WHERE event_type = 2;

SELECT auction, bidder, 0.908 * price AS price, ts, extra FROM bids;
