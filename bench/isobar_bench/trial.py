"""One measured run of a workload: what it used, what it reserved, and how it kept its objective."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from isobar_bench import live
from isobar_bench.configuration import Configuration
from isobar_bench.footprint import Footprint, Meter
from isobar_bench.host import Host
from isobar_bench.options import Options
from isobar_bench.workloads import Workload

CORES = 2
MEMORY_BYTES = 2**30
OBJECTIVE = "500 ms"
TARGET_HELD = 0.99
LIMITS = {"resources.max-cores": CORES, "resources.max-memory": "1gb", "slo.latency": OBJECTIVE}


@dataclass(frozen=True)
class Trial:
    """`sizing` is a policy's name or a fixed configuration. Counts are means over time.

    `slowdown` is how many times longer than usual the host took over a fixed loop meanwhile.
    """

    sizing: str | Configuration
    used: Footprint
    executors: float
    workers: float
    held: float
    rate: float
    slowdown: float = 1

    @property
    def cost(self) -> float:
        """Σ U(n), with CPU and memory weighted alike."""
        return 0.5 * self.used.cores / CORES + 0.5 * self.used.pss_bytes / MEMORY_BYTES

    @property
    def holds(self) -> bool:
        return self.held >= TARGET_HELD


@dataclass(frozen=True)
class Rig:
    options: Options
    host: Host


def measure(
    rig: Rig,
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

    def once() -> tuple[Meter, Any, Any]:
        with live.start(rig.options, workload.file, settings, served=workload.served) as job:
            meter = Meter(job.pid)
            ends = job.watch([meter, rig.host], warm_up=warm_up, seconds=seconds, give_up=is_lost)
        return meter, *ends

    meter, first, last = rig.host.undisturbed(once)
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
        slowdown=fmean(rig.host.slowdowns()),
    )


def missed_seconds(status: Any) -> float:
    return float((1 - status["objective_held"]) * status["elapsed_seconds"])


def held_between(first: Any, last: Any) -> float:
    missed = missed_seconds(last) - missed_seconds(first)
    seconds = float(last["elapsed_seconds"] - first["elapsed_seconds"])
    return min(1, max(0, 1 - missed / seconds))


def executors(shape: Any) -> int:
    """A fused component has no executor of its own."""
    return sum(n for name, n in shape["executors"].items() if name not in shape.get("fused", ()))


def mean_over_time(status: Any, start: float, count: Callable[[Any], int]) -> float:
    """The mean count of the job's shapes, from `start` seconds to the time of the status."""
    end = status["elapsed_seconds"]
    moves = [(it["at_s"], it["from"]) for it in status["reconfigurations"] if it["at_s"] > start]
    total, since = 0.0, start
    for until, shape in [*moves, (end, status["shape"])]:
        total += (until - since) * count(shape)
        since = until
    return float(total / (end - start))
