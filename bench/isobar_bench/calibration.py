"""The `calibration` benchmark: the simulator's CPU and memory beside the real engine's."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from isobar_bench import isobar, live, tables
from isobar_bench.configuration import Configuration
from isobar_bench.display import progress, table
from isobar_bench.footprint import Footprint, Meter
from isobar_bench.options import Options

BOLT = Path(__file__).with_name("passing_bolt.py")
TOPOLOGY = BOLT.parent.parent / "topologies" / "calibration.yaml"
COMPONENTS = ("events", "enrich", "count", "out")
CORES = 2
BATCH_ROWS = 512
WARM_UP_SECONDS = 2
MEASURED_SECONDS = 8
# Rows a second, workers, executors of enrich, and milliseconds of linger.
POINTS = (
    (1_000, 1, 1, 250),
    (1_000, 1, 1, 5),
    (1_000, 2, 3, 50),
    (4_000, 1, 1, 50),
    (4_000, 1, 3, 50),
    (4_000, 2, 2, 5),
    (8_000, 1, 1, 250),
    (8_000, 2, 2, 50),
    (12_000, 1, 2, 20),
    (12_000, 2, 3, 250),
)


@dataclass(frozen=True)
class Pair:
    """`workers` includes `subprocesses`."""

    rate: int
    configuration: Configuration
    workers: Footprint
    subprocesses: Footprint
    first: Any
    last: Any
    simulated: Any

    def label(self) -> list[str]:
        return [f"{self.rate:,}", str(self.configuration)]

    def growth(self, field: str) -> float:
        return float(self.last[field] - self.first[field])

    def rate_read(self) -> float:
        return self.growth("rows_in") / self.growth("elapsed_seconds")

    def cpu_error(self) -> float:
        return float(self.simulated["cores"] / self.workers.cores - 1)

    def memory_error(self) -> float:
        return float(self.simulated["memory_bytes"] / self.workers.pss_bytes - 1)


def run(options: Options) -> None:
    steady = [{"timestamp": f"2013-01-01 00:{minute:02}:00", "value": 1} for minute in range(10)]
    trace = tables.write(options.scratch / "steady.csv", steady)
    pairs = [
        measure(options, trace, rate, Configuration({"enrich": n}, BATCH_ROWS, linger, workers))
        for rate, workers, n, linger in POINTS
    ]
    label = ["Rows a second", "Configuration"]
    table(
        f"The workers and their subprocesses over {MEASURED_SECONDS} s, beside the simulator",
        [*label, "Rows read", "Cores", "Simulated", "Error", "PSS", "Simulated", "Error"],
        [comparison(pair) for pair in pairs],
    )
    table(
        "The simulator's relative error",
        ["Measure", "Median", "Worst"],
        [
            ["CPU", *spread(pair.cpu_error() for pair in pairs)],
            ["Memory", *spread(pair.memory_error() for pair in pairs)],
        ],
    )
    table(
        "Real CPU microseconds a row: of each component by the status, then of the subprocesses "
        "and of the workers without them, from outside, for each row read",
        [*label, *COMPONENTS, "Subprocesses", "Workers", "Subprocesses' PSS"],
        [costs(pair) for pair in pairs],
    )


def measure(options: Options, trace: Path, rate: int, fixed: Configuration) -> Pair:
    progress(f"calibration: {rate:,} rows a second at {fixed}")
    settings = {"python": sys.executable, "bolt": BOLT, "source.rate": rate, **fixed.settings()}
    with live.start(options, TOPOLOGY, settings, served=True) as job:
        meters = [Meter(job.pid, skip=1), Meter(job.pid, skip=2)]
        first, last = job.watch(meters, warm_up=WARM_UP_SECONDS, seconds=MEASURED_SECONDS)
    fixed.require(last["shape"])
    simulated = isobar.optimizer(
        options,
        *("simulate", "--trace", trace, "--peak", rate, "--policy", "static", "--fixed", fixed),
        *("--cores", CORES, "--nodes", fixed.workers),
    )
    workers, subprocesses = (meter.footprint() for meter in meters)
    return Pair(rate, fixed, workers, subprocesses, first, last, simulated)


def comparison(pair: Pair) -> list[str]:
    return [
        *pair.label(),
        f"{pair.rate_read():,.0f}",
        f"{pair.workers.cores:.3f}",
        f"{pair.simulated['cores']:.3f}",
        f"{pair.cpu_error():+.0%}",
        f"{pair.workers.pss_bytes / 1e6:.1f} MB",
        f"{pair.simulated['memory_bytes'] / 1e6:.1f} MB",
        f"{pair.memory_error():+.0%}",
    ]


def spread(errors: Iterable[float]) -> list[str]:
    sizes = [abs(error) for error in errors]
    return [f"{median(sizes):.1%}", f"{max(sizes):.1%}"]


def costs(pair: Pair) -> list[str]:
    outside = (pair.subprocesses.cores, pair.workers.cores - pair.subprocesses.cores)
    seconds = [cpu_per_row(pair.first, pair.last, name) for name in COMPONENTS]
    seconds += [cores / pair.rate_read() if pair.rate_read() else None for cores in outside]
    microseconds = ["no rows" if it is None else f"{it * 1e6:.2f}" for it in seconds]
    return [*pair.label(), *microseconds, f"{pair.subprocesses.pss_bytes / 1e6:.1f} MB"]


def cpu_per_row(first: Any, last: Any, name: str) -> float | None:
    """Seconds for each row that the component took between two statuses, or that a spout gave."""
    before, after = ({it["id"]: it for it in each["components"]}[name] for each in (first, last))
    rows = after["rows_in"] - before["rows_in"] or after["rows_out"] - before["rows_out"]
    return (after["cpu_seconds"] - before["cpu_seconds"]) / rows if rows else None
