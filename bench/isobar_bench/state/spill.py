"""The `spill` benchmark: the speed of a job that has more state than memory."""

from isobar_bench.engines import isobar
from isobar_bench.harness.display import megabytes, progress, table
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import keyed_events

LIMIT_BYTES = 256 << 20
KEYS = 1_100_000
WIDTH = 1_000
WIDE_GROUPS = f"""
SELECT COUNT(*) AS groups, SUM(total) AS total, SUM(CAST(CHAR_LENGTH(wide) AS BIGINT)) AS width
FROM (SELECT k, SUM(n) AS total, MAX(REPEAT('x', {WIDTH - 32}) || MD5(CAST(n AS STRING))) AS wide
  FROM events GROUP BY k)
"""


def run(options: Options) -> None:
    count = 2 * KEYS
    script = keyed_events.generate(options, count, KEYS) + WIDE_GROUPS
    truth = {"groups": KEYS, "total": count * (count + 1) // 2, "width": KEYS * WIDTH}
    rows = []
    for limit in (None, LIMIT_BYTES):
        progress(f"spill: with a limit of {limit} bytes")
        settings = {"resources.max-memory": limit} if limit else {}
        outcome = isobar.run(options, script, rows=count, settings=settings)
        if outcome.printed != [truth]:
            raise BenchError(f"the answer is {outcome.printed}, not {truth}")
        rows.append(
            [
                megabytes(limit) if limit else "none",
                megabytes(isobar.state_bytes(outcome.report)),
                megabytes(outcome.usage.peak_rss_bytes),
                f"{count / outcome.usage.wall_seconds:,.0f}",
                f"{count / outcome.usage.cpu_seconds:,.0f}",
            ]
        )
    table(
        f"{KEYS:,} keys of {WIDTH:,} characters, with two rows each",
        ["Limit", "State", "Peak memory", "Rows a second", "Rows/CPU s"],
        rows,
    )
