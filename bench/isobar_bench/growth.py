"""The `growth` and `spill` benchmarks: ten times the work, and more state than memory."""

from isobar_bench import isobar, scripts
from isobar_bench.display import megabytes, progress, table, verdict
from isobar_bench.errors import BenchError
from isobar_bench.options import Options

TARGET_GROWTH = 1.5
ROWS, KEYS, WINDOW_SECONDS = 2_000_000, 10_000, 100
LIMIT_BYTES, SPILLED_KEYS, WIDTH = 256 << 20, 1_100_000, 1_000
# A thousand rows a second of event time, with keys that are scattered and repeat evenly.
EVENTS = """
CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
  'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');
SELECT n, MOD(n * 618031, {keys}) AS k, TO_TIMESTAMP_LTZ(n, 3) AS ts FROM numbers
"""
TABLE = """
CREATE TABLE events (n BIGINT, k BIGINT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = 'csv', 'csv.header' = 'true');
"""
WINDOWS = """
CREATE TABLE sink WITH ('connector' = 'blackhole') AS SELECT k, window_end, SUM(n) AS total
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '{seconds}' SECOND(5)))
GROUP BY k, window_start, window_end
"""
WIDE_GROUPS = f"""
SELECT COUNT(*) AS groups, SUM(total) AS total, SUM(CAST(CHAR_LENGTH(wide) AS BIGINT)) AS width
FROM (SELECT k, SUM(n) AS total, MAX(REPEAT('x', {WIDTH - 32}) || MD5(CAST(n AS STRING))) AS wide
  FROM events GROUP BY k)
"""


def events(options: Options, rows: int, keys: int) -> str:
    """Writes the file, and gives its table."""
    path = isobar.generate(options, EVENTS.format(rows=rows, keys=keys), "csv")
    return TABLE.format(path=scripts.escape(path))


def run(options: Options) -> None:
    base, long_window = events(options, ROWS, KEYS), 10 * WINDOW_SECONDS
    cases = [
        ("The base", base, ROWS, WINDOW_SECONDS),
        ("Rows", events(options, 10 * ROWS, KEYS), 10 * ROWS, WINDOW_SECONDS),
        ("Window length", base, ROWS, long_window),
        ("Window length and keys", events(options, ROWS, 10 * KEYS), ROWS, long_window),
        ("Keys", events(options, ROWS, 10 * KEYS), ROWS, WINDOW_SECONDS),
    ]
    rows: list[list[str]] = []
    costs = []
    for name, source, count, seconds in cases:
        progress(f"growth: {name}")
        best = isobar.least_cpu(options, source + WINDOWS.format(seconds=seconds), rows=count)
        costs.append(best.cpu_seconds / count)
        ratio = costs[-1] / costs[0]
        target = verdict(f"{TARGET_GROWTH}x", ratio < TARGET_GROWTH) if rows else ""
        rows.append(
            [
                name,
                f"{costs[-1] * 1e9:.0f} ns",
                f"{ratio:.2f}x",
                megabytes(best.peak_rss_bytes),
                target,
            ]
        )
    table(
        f"Sums over {ROWS:,} rows, {KEYS:,} keys and windows of {WINDOW_SECONDS} s",
        ["Ten times the", "CPU a row", "Ratio", "Memory", "Target"],
        rows,
    )


def spill(options: Options) -> None:
    count = 2 * SPILLED_KEYS
    script = events(options, count, SPILLED_KEYS) + WIDE_GROUPS
    truth = {
        "groups": SPILLED_KEYS,
        "total": count * (count + 1) // 2,
        "width": SPILLED_KEYS * WIDTH,
    }
    rows = []
    for limit in (None, LIMIT_BYTES):
        progress(f"spill: with a limit of {limit} bytes")
        settings = {"resources.max-memory": limit} if limit else {}
        outcome = isobar.run(options, script, rows=count, settings=settings)
        if outcome.printed != [truth]:
            raise BenchError(f"the answer is {outcome.printed}, not {truth}")
        usage, state = outcome.usage, isobar.state_bytes(outcome.report)
        sizes = [
            megabytes(limit) if limit else "none",
            megabytes(state),
            megabytes(usage.peak_rss_bytes),
        ]
        rows.append(
            [*sizes, *(f"{count / it:,.0f}" for it in (usage.wall_seconds, usage.cpu_seconds))]
        )
    table(
        f"{SPILLED_KEYS:,} keys of {WIDTH:,} characters, with two rows each",
        ["Limit", "State", "Peak memory", "Rows a second", "Rows/CPU s"],
        rows,
    )
