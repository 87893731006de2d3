-- Every bid, with a label from a table that does not change.
CREATE TABLE events (
  event_type INT,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3)>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW bids AS SELECT bid.auction, bid.bidder, bid.price, bid.`dateTime` AS ts, PROCTIME() AS arrived
  FROM events WHERE event_type = 2;

CREATE TABLE labels (id BIGINT, label AS CAST(id AS STRING)) WITH (
  'connector' = 'datagen', 'rows-per-second' = '1000000',
  'fields.id.kind' = 'sequence', 'fields.id.start' = '0', 'fields.id.end' = '9999'
);

SELECT b.auction, b.bidder, b.price, b.ts, l.label
FROM bids AS b JOIN labels FOR SYSTEM_TIME AS OF b.arrived AS l ON MOD(b.auction, 10000) = l.id;
