"""The `cores` benchmark: how much faster each query runs on two cores than on one."""

import os
from dataclasses import dataclass
from pathlib import Path

from isobar_bench.engines import isobar
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import flights, sql

TARGET_RATIO = 1.8


@dataclass(frozen=True)
class Rates:
    """Rows a second, by the wall clock."""

    one_core: float
    two_cores: float

    @property
    def ratio(self) -> float:
        return self.two_cores / self.one_core


def run(options: Options) -> None:
    cpus = two_cpus()
    data = flights.cached_file(options.cache, options.rows)
    results = []
    for query in options.queries:
        progress(f"{query}: isobar on one core and on two")
        script = sql.timed(query, data)
        # A shared machine's speed drifts, so each ratio is of two runs that follow one another.
        pairs = [
            Rates(
                one_core=rows_per_second(options, script, cpus[:1]),
                two_cores=rows_per_second(options, script, cpus),
            )
            for _ in range(2 * options.runs + 1)
        ]
        median = sorted(pairs, key=lambda pair: pair.ratio)[options.runs]
        rates = [f"{median.one_core:,.0f}", f"{median.two_cores:,.0f}"]
        target = verdict(f"{TARGET_RATIO}x", median.ratio >= TARGET_RATIO)
        results.append([query, *rates, f"{median.ratio:.2f}x", target])
    table(
        f"Wall-clock rows a second on {options.rows:,} rows, "
        f"in the median of {2 * options.runs + 1} pairs of runs",
        ["Query", "One core", "Two cores", "Ratio", "Target"],
        results,
    )


def rows_per_second(options: Options, script: str, cpus: list[int]) -> float:
    settings = {"resources.max-cores": len(cpus)}
    outcome = isobar.run(options, script, rows=options.rows, settings=settings, cpus=cpus)
    return options.rows / outcome.usage.wall_seconds


def two_cpus() -> list[int]:
    """Two of the CPUs that this process may use, on separate physical cores if possible."""
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise BenchError("it needs two CPUs, and only one is available")
    apart = [cpu for cpu in others if physical_core(cpu) != physical_core(first)]
    if not apart:
        progress("warning: the only two CPUs are threads of one core, which lowers the ratio")
    return [first, (apart or others)[0]]


def physical_core(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)
