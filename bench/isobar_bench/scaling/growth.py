"""The `growth` benchmark: the CPU a row with ten times the rows, keys or window length."""

from dataclasses import dataclass

from isobar_bench.engines import isobar
from isobar_bench.harness.display import megabytes, progress, table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs import keyed_events

TARGET_GROWTH = 1.5
ROWS = 2_000_000
KEYS = 10_000
WINDOW_SECONDS = 100
WINDOWS = """
CREATE TABLE sink WITH ('connector' = 'blackhole') AS SELECT k, window_end, SUM(n) AS total
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '{seconds}' SECOND(5)))
GROUP BY k, window_start, window_end
"""


@dataclass(frozen=True)
class Case:
    """`name` says what there is ten times as much of."""

    name: str
    rows: int = ROWS
    keys: int = KEYS
    window_seconds: int = WINDOW_SECONDS


CASES = (
    Case("The base"),
    Case("Rows", rows=10 * ROWS),
    Case("Window length", window_seconds=10 * WINDOW_SECONDS),
    Case("Window length and keys", keys=10 * KEYS, window_seconds=10 * WINDOW_SECONDS),
    Case("Keys", keys=10 * KEYS),
)


def run(options: Options) -> None:
    # All are written beforehand, so that the timed runs follow one another.
    sources = [keyed_events.generate(options, case.rows, case.keys) for case in CASES]
    rows: list[list[str]] = []
    costs = []
    for case, source in zip(CASES, sources, strict=True):
        progress(f"growth: {case.name}")
        script = source + WINDOWS.format(seconds=case.window_seconds)
        best = isobar.least_cpu(options, script, rows=case.rows)
        cost = best.cpu_seconds / case.rows
        costs.append(cost)
        ratio = cost / costs[0]
        target = verdict(f"{TARGET_GROWTH}x", ratio < TARGET_GROWTH) if rows else ""
        memory = megabytes(best.peak_rss_bytes)
        rows.append([case.name, f"{cost * 1e9:.0f} ns", f"{ratio:.2f}x", memory, target])
    table(
        f"Sums over {ROWS:,} rows, {KEYS:,} keys and windows of {WINDOW_SECONDS} s",
        ["Ten times the", "CPU a row", "Ratio", "Memory", "Target"],
        rows,
    )
