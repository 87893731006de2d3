"""The `calibration` benchmark: the simulator's CPU and memory beside the real engine's."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from isobar_bench.engines import isobar, isobar_live
from isobar_bench.harness.display import megabytes, progress, table
from isobar_bench.harness.footprint import Footprint, FootprintMeter
from isobar_bench.harness.options import Options
from isobar_bench.inputs import topologies, traces
from isobar_bench.optimizer.configuration import Configuration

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
class Comparison:
    """One configuration, real and simulated.

    `workers` includes `subprocesses`. `first` and `last` are the real job's statuses.
    """

    rate: int
    configuration: Configuration
    workers: Footprint
    subprocesses: Footprint
    first: Any
    last: Any
    simulated: Any

    def label(self) -> list[str]:
        return [f"{self.rate:,}", str(self.configuration)]

    def increase(self, field: str) -> float:
        return float(self.last[field] - self.first[field])

    def rate_read(self) -> float:
        return self.increase("rows_in") / self.increase("elapsed_seconds")

    def cpu_error(self) -> float:
        return float(self.simulated["cores"] / self.workers.cores - 1)

    def memory_error(self) -> float:
        return float(self.simulated["memory_bytes"] / self.workers.pss_bytes - 1)


def run(options: Options) -> None:
    steady = {f"2013-01-01 00:{minute:02}:00": 1 for minute in range(10)}
    trace = traces.write(options.scratch / "steady.csv", steady)
    results = [
        measure(
            options, trace, rate, Configuration({"enrich": executors}, BATCH_ROWS, linger, workers)
        )
        for rate, workers, executors, linger in POINTS
    ]
    label = ["Rows a second", "Configuration"]
    table(
        f"The workers and their subprocesses over {MEASURED_SECONDS} s, beside the simulator",
        [*label, "Rows read", "Cores", "Simulated", "Error", "PSS", "Simulated", "Error"],
        [error_cells(result) for result in results],
    )
    table(
        "The simulator's relative error",
        ["Measure", "Median", "Worst"],
        [
            ["CPU", *spread(result.cpu_error() for result in results)],
            ["Memory", *spread(result.memory_error() for result in results)],
        ],
    )
    table(
        "Real CPU microseconds a row: of each component by the status, then of the subprocesses "
        "and of the workers without them, from outside, for each row read",
        [*label, *COMPONENTS, "Subprocesses", "Workers", "Subprocesses' PSS"],
        [cost_cells(result) for result in results],
    )


def measure(options: Options, trace: Path, rate: int, fixed: Configuration) -> Comparison:
    progress(f"calibration: {rate:,} rows a second at {fixed}")
    settings = {**topologies.BOLT_SETTINGS, "source.rate": rate, **fixed.settings()}
    with isobar_live.start(options, topologies.CALIBRATION, settings, served=True) as job:
        workers = FootprintMeter(job.pid, skip=1)
        subprocesses = FootprintMeter(job.pid, skip=2)
        first, last = job.watch(
            [workers, subprocesses], warm_up=WARM_UP_SECONDS, seconds=MEASURED_SECONDS
        )
    fixed.require(last["shape"])
    simulated = isobar.optimizer(
        options,
        *("simulate", "--trace", trace, "--peak", rate, "--policy", "static", "--fixed", fixed),
        *("--cores", CORES, "--nodes", fixed.workers),
    )
    return Comparison(
        rate, fixed, workers.footprint(), subprocesses.footprint(), first, last, simulated
    )


def error_cells(result: Comparison) -> list[str]:
    return [
        *result.label(),
        f"{result.rate_read():,.0f}",
        f"{result.workers.cores:.3f}",
        f"{result.simulated['cores']:.3f}",
        f"{result.cpu_error():+.0%}",
        megabytes(result.workers.pss_bytes, decimals=1),
        megabytes(result.simulated["memory_bytes"], decimals=1),
        f"{result.memory_error():+.0%}",
    ]


def spread(errors: Iterable[float]) -> list[str]:
    sizes = [abs(error) for error in errors]
    return [f"{median(sizes):.1%}", f"{max(sizes):.1%}"]


def cost_cells(result: Comparison) -> list[str]:
    outside = (result.subprocesses.cores, result.workers.cores - result.subprocesses.cores)
    seconds = [cpu_per_row(result.first, result.last, name) for name in COMPONENTS]
    seconds += [cores / result.rate_read() if result.rate_read() else None for cores in outside]
    microseconds = ["no rows" if cost is None else f"{cost * 1e6:.2f}" for cost in seconds]
    return [*result.label(), *microseconds, megabytes(result.subprocesses.pss_bytes, decimals=1)]


def component(status: Any, name: str) -> Any:
    return next(entry for entry in status["components"] if entry["id"] == name)


def cpu_per_row(first: Any, last: Any, name: str) -> float | None:
    """Seconds for each row that the component took between two statuses, or that a spout gave."""
    before = component(first, name)
    after = component(last, name)
    rows = after["rows_in"] - before["rows_in"] or after["rows_out"] - before["rows_out"]
    return (after["cpu_seconds"] - before["cpu_seconds"]) / rows if rows else None
