-- How many bids each bidder made in every 10 seconds of the wall clock.
CREATE TABLE events (
  event_type INT,
  bid ROW<bidder BIGINT>
) WITH ('connector' = 'nexmark', 'events.num' = '100000');
CREATE VIEW bids AS SELECT bid.bidder, PROCTIME() AS arrived FROM events WHERE event_type = 2;

SELECT bidder, COUNT(*) AS bids, window_start, window_end
FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(arrived), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end;
