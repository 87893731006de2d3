"""Runs a job on one core under more load than it can bear, and reads its accuracy parameter."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from isobar_bench.accuracy.host import HostMonitor, pinned
from isobar_bench.engines import isobar_live
from isobar_bench.harness.options import Options

QUIET_SECONDS = 4
MAX_SECONDS = 16
SWEEP_SECONDS = 4
POLL_SECONDS = 0.25
# Work that comes in bursts leaves a backlog that comes and goes, by this share of the rows.
MAX_BACKLOG_GROWTH = 0.03

Settings = Mapping[str, object]


class SweepPoint(NamedTuple):
    """A value of the parameter, and the rows a second that the job carries with it."""

    value: float
    throughput: float


# The most accurate value is first.
Sweep = Sequence[SweepPoint]


@dataclass(frozen=True)
class AccuracyParameter:
    """A job's accuracy parameter."""

    job_name: str
    name: str
    most_accurate: float
    least_accurate: float

    @property
    def limits(self) -> tuple[float, float]:
        ends = self.most_accurate, self.least_accurate
        return min(ends), max(ends)

    @property
    def width(self) -> float:
        return abs(self.most_accurate - self.least_accurate)

    def value_at(self, share: float) -> float:
        """The value that gives up this share of the range."""
        value = self.most_accurate + share * (self.least_accurate - self.most_accurate)
        return round(value) if isinstance(self.most_accurate, int) else float(f"{value:.3g}")


@dataclass(frozen=True)
class Reading:
    seconds: float
    value: float
    rows: int
    backlog: int
    objective_met: bool
    slowdown: float


@dataclass(frozen=True)
class Experiment:
    """`job` gives the file and the settings with which the parameter starts at a value."""

    options: Options
    parameter: AccuracyParameter
    job: Callable[[float], tuple[Path, Settings]]
    host: HostMonitor

    @contextmanager
    def start(self, settings: Settings, share: float = 0) -> Iterator[isobar_live.LiveJob]:
        file, own = self.job(self.parameter.value_at(share))
        settings = {**own, "resources.max-cores": 1, **settings}
        with ExitStack() as stack:
            with pinned(self.host.fastest_core()):
                job = stack.enter_context(
                    isobar_live.start(self.options, file, settings, served=False)
                )
                job.watch([], warm_up=0, seconds=0)
            yield job

    def sweep(self, shares: Sequence[float]) -> Sweep:
        hold = partial(self._run, {"accuracy.policy": "off"}, until=SWEEP_SECONDS)
        runs = self.host.at_same_speed([partial(hold, share) for share in shares])
        return [SweepPoint(readings[-1].value, throughput(readings)) for readings in runs]

    def settle(self, settings: Settings, starts: Sequence[float]) -> list[list[Reading]]:
        """A run from each start. The best value is the same only while the host's speed is."""
        runs = [partial(self._run, settings, start, MAX_SECONDS, has_settled) for start in starts]
        return self.host.at_same_speed(runs)

    def _run(
        self,
        settings: Settings,
        share: float,
        until: float,
        is_done: Callable[[Sequence[Reading]], bool] = lambda _: False,
    ) -> list[Reading]:
        with self.start(settings, share) as job:
            return watch(
                job, self.host, until, lambda readings: self.host.will_repeat() or is_done(readings)
            )


def watch(
    job: isobar_live.LiveJob,
    host: HostMonitor,
    until: float,
    is_over: Callable[[Sequence[Reading]], bool] = lambda _: False,
) -> list[Reading]:
    """Up to a time on the job's clock."""
    readings: list[Reading] = []
    while not readings or readings[-1].seconds < until:
        time.sleep(POLL_SECONDS)
        slowdown = host.sample()
        status = job.status()
        seconds = status["elapsed_seconds"]
        backlog = status["backlog_rows"]
        # A miner prints seldom, so its backlog is asked too.
        allowed = status["due_per_second"] * status["objective"]["latency_ms"] / 1000
        is_met = status["objective_met"] and backlog <= allowed
        readings += [
            Reading(seconds, parameter["value"], status["rows_in"], backlog, is_met, slowdown)
            for parameter in status["accuracy"]
        ]
        if is_over(readings):
            break
    return readings


def throughput(readings: Sequence[Reading]) -> float:
    """Rows a second, after the first second."""
    warm = [reading for reading in readings if reading.seconds >= 1]
    first = warm[0]
    last = warm[-1]
    return (last.rows - first.rows) / (last.seconds - first.seconds)


def has_settled(readings: Sequence[Reading]) -> bool:
    """Whether the value has stood for a while, with the objective met and no backlog growing."""
    recent = [
        reading for reading in readings if reading.seconds >= readings[-1].seconds - QUIET_SECONDS
    ]
    is_calm = all(reading.objective_met and reading.value == recent[0].value for reading in recent)
    taken = recent[-1].rows - recent[0].rows
    backlog_growth = recent[-1].backlog - recent[0].backlog
    return is_calm and backlog_growth <= MAX_BACKLOG_GROWTH * taken and len(recent) < len(readings)
