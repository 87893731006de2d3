"""The jobs whose measurements ship with the binary. No benchmark scores any of them."""

from isobar_bench.optimizer.paced.jobs import bolt_job, digest, generator, sql_job

JOBS = {
    "json": sql_job(
        """SELECT JSON_VALUE(document, '$.k') AS k,
               REGEXP_EXTRACT(document, '([a-f]+)[0-9]', 1) AS word
        FROM (SELECT JSON_OBJECT('k' VALUE k, 'amount' VALUE amount, 'tag' VALUE tag) AS document
              FROM events)""",
        generator("events", keys=10_000),
    ),
    "tumble": sql_job(
        f"""SELECT window_start, k, COUNT(*) AS seen, MAX({digest("tag", 6)}) AS greatest
        FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '0.2' SECOND))
        GROUP BY window_start, window_end, k""",
        generator("events", keys=20, timed=True),
    ),
    "many-keys": sql_job(
        "SELECT k, COUNT(*) AS seen, SUM(amount) AS total FROM events GROUP BY k",
        generator("events", keys=300_000),
    ),
    # What precedes a rank has one executor, so the work comes after it.
    "latest": sql_job(
        f"""SELECT k, {digest("tag", 4)} AS fingerprint FROM (SELECT * FROM events
        QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) = 1)""",
        generator("events", keys=50_000, timed=True),
    ),
    "interval-join": sql_job(
        f"""SELECT a.k, {digest("CONCAT(a.tag, b.tag)", 8)} AS pair
        FROM asks a JOIN bids b ON a.k = b.k
        AND b.ts BETWEEN a.ts - INTERVAL '2' SECOND AND a.ts + INTERVAL '2' SECOND""",
        generator("asks", keys=None, timed=True),
        generator("bids", keys=None, timed=True),
    ),
    "python": bolt_job("compute", 200),
}
