"""One measured run of a workload: what it used, what it reserved, and how it kept its objective."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev
from typing import Any

from isobar_bench.engines import isobar_live
from isobar_bench.harness.footprint import Footprint, FootprintMeter
from isobar_bench.harness.options import Options
from isobar_bench.optimizer.configuration import Configuration
from isobar_bench.optimizer.sizing.workloads import Workload

CORES = 2
MEMORY_BYTES = 2**30
OBJECTIVE = "500 ms"
TARGET_HELD = 0.99
LIMITS = {"resources.max-cores": CORES, "resources.max-memory": "1gb", "slo.latency": OBJECTIVE}


@dataclass(frozen=True)
class Trial:
    """`sizing` is a policy's name or a fixed configuration. Counts are means over time.

    `costs` are those of the runs that were pooled into this one, if any.
    """

    sizing: str | Configuration
    used: Footprint
    executors: float
    workers: float
    held: float
    rate: float
    costs: tuple[float, ...] = ()

    @property
    def cost(self) -> float:
        """Σ U(n), with CPU and memory weighted alike."""
        return 0.5 * self.used.cores / CORES + 0.5 * self.used.pss_bytes / MEMORY_BYTES

    @property
    def holds(self) -> bool:
        return self.held >= TARGET_HELD


def pooled(runs: Sequence[Trial]) -> Trial:
    """The mean of runs of one sizing."""
    used = Footprint(
        fmean(run.used.seconds for run in runs),
        fmean(run.used.cpu_seconds for run in runs),
        round(fmean(run.used.pss_bytes for run in runs)),
    )
    return Trial(
        runs[0].sizing,
        used,
        executors=fmean(run.executors for run in runs),
        workers=fmean(run.workers for run in runs),
        held=fmean(run.held for run in runs),
        rate=fmean(run.rate for run in runs),
        costs=tuple(run.cost for run in runs),
    )


def ratio_error(ours: Trial, theirs: Trial) -> float | None:
    """The standard error of the ratio of their costs, if they took turns."""
    if len(ours.costs) != len(theirs.costs) or len(ours.costs) < 2:
        return None
    ratios = [mine / other for mine, other in zip(ours.costs, theirs.costs, strict=True)]
    return stdev(ratios) / sqrt(len(ratios))


def measure(
    options: Options,
    workload: Workload,
    sizing: str | Configuration,
    load: Mapping[str, object],
    *,
    warm_up: float,
    seconds: float,
    may_give_up: bool = False,
) -> Trial:
    """With `may_give_up`, it ends as soon as it has missed the objective for too long to hold."""

    def is_lost(status: Any) -> bool:
        return may_give_up and missed_seconds(status) > (1 - TARGET_HELD) * seconds

    if isinstance(sizing, Configuration):
        chosen = sizing.settings()
    else:
        chosen = {**workload.start, "optimizer.policy": sizing}
    settings = {**workload.parameters, **LIMITS, **load, **chosen}
    with isobar_live.start(options, workload.file, settings, served=workload.served) as job:
        meter = FootprintMeter(job.pid)
        first, last = job.watch([meter], warm_up=warm_up, seconds=seconds, give_up=is_lost)
    if isinstance(sizing, Configuration):
        sizing.require(last["shape"])
    start = first["elapsed_seconds"]
    return Trial(
        sizing,
        meter.footprint(),
        executors=mean_over_time(last, start, executors),
        workers=mean_over_time(last, start, lambda shape: shape["workers"]),
        held=held_between(first, last) if warm_up else last["objective_held"],
        rate=(last["rows_in"] - first["rows_in"]) / (last["elapsed_seconds"] - start),
    )


def missed_seconds(status: Any) -> float:
    return float((1 - status["objective_held"]) * status["elapsed_seconds"])


def held_between(first: Any, last: Any) -> float:
    missed = missed_seconds(last) - missed_seconds(first)
    seconds = float(last["elapsed_seconds"] - first["elapsed_seconds"])
    return min(1, max(0, 1 - missed / seconds))


def executors(shape: Any) -> int:
    """A fused component has no executor of its own."""
    fused = shape.get("fused", ())
    return sum(count for name, count in shape["executors"].items() if name not in fused)


def mean_over_time(status: Any, start: float, count: Callable[[Any], int]) -> float:
    """The mean count of the job's shapes, from `start` seconds to the time of the status."""
    end = status["elapsed_seconds"]
    moves = [
        (move["at_s"], move["from"]) for move in status["reconfigurations"] if move["at_s"] > start
    ]
    total = 0.0
    since = start
    for until, shape in [*moves, (end, status["shape"])]:
        total += (until - since) * count(shape)
        since = until
    return float(total / (end - start))
