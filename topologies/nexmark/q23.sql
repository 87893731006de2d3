-- Every bid, with its bidder and each auction that the bidder has opened.
CREATE TABLE events (
  event_type INT,
  person ROW<id BIGINT, name STRING, emailAddress STRING, creditCard STRING, city STRING, state STRING,
    `dateTime` TIMESTAMP(3), extra STRING>,
  auction ROW<itemName STRING, description STRING, initialBid BIGINT, reserve BIGINT, `dateTime` TIMESTAMP(3),
    expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra STRING>,
  bid ROW<bidder BIGINT, price BIGINT, channel STRING, url STRING, extra STRING>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW people AS SELECT person.id, person.name, person.emailAddress, person.creditCard, person.city,
  person.state, person.`dateTime` AS ts, person.extra FROM events WHERE event_type = 0;
CREATE VIEW auctions AS SELECT auction.itemName, auction.description, auction.initialBid, auction.reserve,
  auction.`dateTime` AS ts, auction.expires, auction.seller, auction.category, auction.extra
  FROM events WHERE event_type = 1;
CREATE VIEW bids AS SELECT bid.bidder, bid.price, bid.channel, bid.url, bid.extra FROM events WHERE event_type = 2;

SELECT b.*, p.name, p.emailAddress, p.creditCard, p.city, p.state, p.ts AS joined, p.extra AS person_extra,
  a.itemName, a.description, a.initialBid, a.reserve, a.ts AS opened, a.expires, a.category, a.extra AS auction_extra
FROM bids AS b
JOIN people AS p ON p.id = b.bidder
JOIN auctions AS a ON a.seller = b.bidder;
