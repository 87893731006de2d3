-- Who in Oregon, Idaho or California sells in category 10?
CREATE TABLE events (
  event_type INT,
  person ROW<id BIGINT, name STRING, city STRING, state STRING>,
  auction ROW<id BIGINT, seller BIGINT, category BIGINT>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW people AS SELECT person.id, person.name, person.city, person.state FROM events WHERE event_type = 0;
CREATE VIEW auctions AS SELECT auction.id, auction.seller, auction.category FROM events WHERE event_type = 1;

SELECT p.name, p.city, p.state, a.id
FROM auctions AS a JOIN people AS p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');
