"""Runs a job on one core under more load than it can bear, and reads its accuracy parameter."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from isobar_bench import live
from isobar_bench.host import Host, pinned
from isobar_bench.options import Options

QUIET_SECONDS, MOST_SECONDS, SWEEP_SECONDS, POLL_SECONDS = 4, 16, 4, 0.25
# Work that comes in bursts leaves a backlog that comes and goes, by this share of the rows.
PILING = 0.03

Settings = Mapping[str, object]
# Values of the parameter, most accurate first, and the rows a second that each carries.
Sweep = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Dial:
    """A job's accuracy parameter."""

    name: str
    parameter: str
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
class Bench:
    """`job` gives the file and the settings with which the parameter starts at a value."""

    options: Options
    dial: Dial
    job: Callable[[float], tuple[Path, Settings]]
    host: Host

    @contextmanager
    def start(self, settings: Settings, share: float = 0) -> Iterator[live.LiveJob]:
        file, own = self.job(self.dial.value_at(share))
        settings = {**own, "resources.max-cores": 1, **settings}
        with ExitStack() as stack:
            with pinned(self.host.fastest_core()):
                job = stack.enter_context(live.start(self.options, file, settings, served=False))
                job.watch([], warm_up=0, seconds=0)
            yield job

    def sweep(self, shares: Sequence[float]) -> Sweep:
        hold = partial(self._play, {"accuracy.policy": "off"}, until=SWEEP_SECONDS)
        runs = self.host.alike([partial(hold, it) for it in shares])
        return [(it[-1].value, carried(it)) for it in runs]

    def settle(self, settings: Settings, starts: Sequence[float]) -> list[list[Reading]]:
        """A run from each start. The best value is the same only while the host's speed is."""
        runs = [partial(self._play, settings, it, MOST_SECONDS, has_settled) for it in starts]
        return self.host.alike(runs)

    def _play(
        self,
        settings: Settings,
        share: float,
        until: float,
        is_done: Callable[[Sequence[Reading]], bool] = lambda _: False,
    ) -> list[Reading]:
        with self.start(settings, share) as job:
            return watch(job, self.host, until, lambda it: self.host.will_repeat() or is_done(it))


def watch(
    job: live.LiveJob,
    host: Host,
    until: float,
    is_over: Callable[[Sequence[Reading]], bool] = lambda _: False,
) -> list[Reading]:
    """Up to a time on the job's clock."""
    readings: list[Reading] = []
    while not readings or readings[-1].seconds < until:
        time.sleep(POLL_SECONDS)
        slowdown, status = host.sample(), job.status()
        seconds, backlog = status["elapsed_seconds"], status["backlog_rows"]
        # A miner prints seldom, so its backlog is asked too.
        allowed = status["due_per_second"] * status["objective"]["latency_ms"] / 1000
        is_met = status["objective_met"] and backlog <= allowed
        readings += [
            Reading(seconds, it["value"], status["rows_in"], backlog, is_met, slowdown)
            for it in status["accuracy"]
        ]
        if is_over(readings):
            break
    return readings


def carried(readings: Sequence[Reading]) -> float:
    """Rows a second, after the first second."""
    first, *_, last = (it for it in readings if it.seconds >= 1)
    return (last.rows - first.rows) / (last.seconds - first.seconds)


def has_settled(readings: Sequence[Reading]) -> bool:
    """Whether the value has stood for a while, with the objective met and no backlog growing."""
    recent = [it for it in readings if it.seconds >= readings[-1].seconds - QUIET_SECONDS]
    is_calm = all(it.objective_met and it.value == recent[0].value for it in recent)
    taken, piled = recent[-1].rows - recent[0].rows, recent[-1].backlog - recent[0].backlog
    return is_calm and piled <= PILING * taken and len(recent) < len(readings)
