"""The `rescale` benchmark: how long rows wait while a job with large state is rescaled."""

from collections.abc import Mapping, Sequence
from math import ceil
from statistics import median
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import sql

TARGET_PAUSE_MS = 50
DRILL = {"drill.rescale-interval": "500 ms", "drill.seed": 1}
# The source is paced, so that the state stays over its size for several drills on any machine.
FILL_SECONDS = 10
MEASURED_SECONDS = 5


def run(options: Options) -> None:
    rate = ceil(options.keys / FILL_SECONDS)
    rows = rate * (FILL_SECONDS + MEASURED_SECONDS)
    progress(f"rescale: growing the state to {rows:,} keys")
    script = sql.load("rescale", keys=rows, rows_per_second=rate)
    report = isobar.run(options, script, rows=rows, settings=DRILL).report
    pauses = pauses_ms(report["reconfigurations"], options.keys)
    worst = max(pauses)
    target = verdict(f"{TARGET_PAUSE_MS} ms", worst <= TARGET_PAUSE_MS)
    table(
        f"Rescales that moved state, with {options.keys:,} to {rows:,} keys held "
        f"and {rate:,} rows a second offered",
        ["Rescales", "Median pause", "Worst pause", "Target"],
        [[str(len(pauses)), f"{median(pauses):.1f} ms", f"{worst:.1f} ms", target]],
    )


def pauses_ms(reconfigurations: Sequence[Mapping[str, Any]], keys: int) -> list[float]:
    """The pauses of the reconfigurations that moved key groups with at least `keys` keys held."""
    try:
        moves = [entry for entry in reconfigurations if entry["moved_key_groups"] > 0]
        pauses = [float(move["pause_ms"]) for move in moves if move["state_keys"] >= keys]
    except KeyError as field:
        raise BenchError(f"a reconfiguration in the report has no {field}") from field
    if not pauses:
        most = max((move["state_keys"] for move in moves), default=0)
        raise BenchError(
            f"no rescale moved key groups while the job held {keys:,} keys: {len(moves)} of "
            f"{len(reconfigurations)} moved any, with at most {most:,} keys held"
        )
    return pauses
