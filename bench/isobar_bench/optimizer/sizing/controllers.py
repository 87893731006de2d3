"""The autoscalers that the optimizer is compared with. Each says how many workers it wants."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import Any

from isobar_bench.harness import cgroups
from isobar_bench.optimizer.paced.cluster_job import MACHINES

# A decision rests on at least this much time, all of it since the last move.
PERIOD_SECONDS = 1
# As the engine's own `slo.catch-up`.
DRAIN_SECONDS = 2
# Kubernetes' default: it ignores a ratio to the target that is this near to 1.
TOLERANCE = 0.1


@dataclass(frozen=True)
class Reading:
    """The job's report, and the CPU that its machines have spent on it so far."""

    seconds: float
    report: Any
    cpu_seconds: float


@dataclass(frozen=True)
class Tuning:
    """It shrinks only to the most that it has wanted in the last `hold_seconds`."""

    utilisation: float
    hold_seconds: float

    def __str__(self) -> str:
        return f"{self.utilisation:.0%} for {self.hold_seconds:g} s"


Rule = Callable[[Reading, Reading, float], float]
"""The workers needed, from two readings at one size and the utilisation to aim at."""


def ds2(before: Reading, after: Reading, utilisation: float) -> float:
    """An operator needs its busy time a row times the demand, and the neediest sets the workers.

    Operators share their machine, which is busy for at least their CPU time over its quota.
    """
    workers: int = after.report["shape"]["workers"]
    rows = after.report["rows_in"] - before.report["rows_in"]
    if rows <= 0:
        return workers
    demand = after.report["due_per_second"] + after.report["backlog_rows"] / DRAIN_SECONDS
    busy_seconds = 0.0
    cpu_seconds = 0.0
    for then, now in zip(before.report["components"], after.report["components"], strict=True):
        executors_per_worker = max(1, now["executors"] / workers)
        spent = now["busy_seconds"] - then["busy_seconds"]
        busy_seconds = max(busy_seconds, spent / executors_per_worker)
        cpu_seconds += now["cpu_seconds"] - then["cpu_seconds"]
    seconds_per_row = max(busy_seconds, cpu_seconds / cgroups.CORES) / rows
    return float(seconds_per_row * demand / utilisation)


def threshold(before: Reading, after: Reading, utilisation: float) -> float:
    """Kubernetes' horizontal pod autoscaler, on the CPU of the machines in use."""
    workers: int = after.report["shape"]["workers"]
    cores = (after.cpu_seconds - before.cpu_seconds) / (after.seconds - before.seconds)
    ratio = cores / (workers * cgroups.CORES) / utilisation
    return workers if abs(ratio - 1) <= TOLERANCE else workers * ratio


class Controller:
    """Applies a rule each period: it grows at once, and shrinks after the tuning's wait."""

    def __init__(self, rule: Rule, tuning: Tuning) -> None:
        self._rule = rule
        self._tuning = tuning
        self._before: Reading | None = None
        self._wanted: deque[tuple[float, int]] = deque()

    def decide(self, reading: Reading) -> int | None:
        """The workers to move to, if any. Give it no reading during a move."""
        if self._before is None:
            self._before = reading
        if round(reading.seconds - self._before.seconds, 1) < PERIOD_SECONDS:
            return None
        needed = self._rule(self._before, reading, self._tuning.utilisation)
        wanted = min(MACHINES, max(1, ceil(needed)))
        self._wanted.append((reading.seconds, wanted))
        while self._wanted[0][0] < reading.seconds - self._tuning.hold_seconds:
            self._wanted.popleft()
        workers = reading.report["shape"]["workers"]
        if wanted < workers:
            wanted = min(workers, max(count for _, count in self._wanted))
        self._before = reading if wanted == workers else None
        return None if wanted == workers else wanted
