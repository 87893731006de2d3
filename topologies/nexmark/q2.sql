-- The bids on a few auctions.
CREATE TABLE events (
  event_type INT,
  bid ROW<auction BIGINT, price BIGINT>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW bids AS SELECT bid.auction, bid.price FROM events WHERE event_type = 2;

SELECT auction, price FROM bids WHERE MOD(auction, 123) = 0;
