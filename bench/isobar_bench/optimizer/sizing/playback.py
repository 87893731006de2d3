"""Plays a load to a workload, and notes twice a second what the job holds and how it fares."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from math import inf
from typing import Any

from isobar_bench.harness.occupancy import OccupancyMeter
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables
from isobar_bench.optimizer.paced.cluster_job import ClusterJob, sleep_until, submit
from isobar_bench.optimizer.sizing.controllers import Reading
from isobar_bench.optimizer.sizing.policies import Attempt
from isobar_bench.optimizer.sizing.workloads import Workload

TICK_SECONDS = 0.5


@dataclass(frozen=True)
class Tick:
    """A line of the timeline. `machines` are counted from outside, and `workers` are reported."""

    seconds: float
    rate_due: int
    machines: int
    latency_ms: float | None
    backlog_rows: int
    rate_read: int
    workers: int
    missed_seconds: float


class Playback:
    """`report` is the latest. Moves go through `mover`, so that the ticks go on meanwhile."""

    def __init__(self, running: ClusterJob, attempt: Attempt, mover: ThreadPoolExecutor) -> None:
        self._running = running
        self._controller = attempt.controller
        self._mover = mover
        self._origin = running.await_start()
        self._move: Future[None] | None = None
        if attempt.workers is not None:
            self._move = mover.submit(running.resize, attempt.workers)
        self.meter = OccupancyMeter(running.cluster.groups, running.cluster.daemon_pids())
        self.report: Any = running.status()
        self.ticks: list[Tick] = []

    @property
    def machine_seconds(self) -> float:
        return TICK_SECONDS * sum(tick.machines for tick in self.ticks)

    @property
    def missed_seconds(self) -> float:
        return float(self.report["usage"]["missed_seconds"])

    def play_until(self, seconds: float, *, most_missed: float = inf) -> bool:
        """Gives up, and says False, once the objective was missed for over `most_missed` s."""
        while (due := (len(self.ticks) + 1) * TICK_SECONDS) <= seconds:
            sleep_until(self._origin + due)
            self.report = self._running.status()
            self.ticks.append(self._tick(due))
            if self.missed_seconds > most_missed:
                return False
            self._steer()
        return True

    def _tick(self, seconds: float) -> Tick:
        return Tick(
            seconds,
            rate_due=round(self.report["due_per_second"]),
            machines=len(self.meter.in_use()),
            latency_ms=self.report["interval_latency_ms"],
            backlog_rows=self.report["backlog_rows"],
            rate_read=round(self.report["rows_per_second"]),
            workers=self.report["shape"]["workers"],
            missed_seconds=round(self.missed_seconds, 2),
        )

    def _steer(self) -> None:
        if self._move is not None:
            if not self._move.done():
                return
            self._move.result()
        if self._controller is not None:
            reading = Reading(time.monotonic(), self.report, self.meter.cpu_seconds())
            if (workers := self._controller.decide(reading)) is not None:
                self._move = self._mover.submit(self._running.resize, workers)


@contextmanager
def start(
    options: Options, workload: Workload, name: str, attempt: Attempt, rates: Mapping[float, float]
) -> Iterator[Playback]:
    """The timeline is kept beside the report, even if the job fails."""
    settings = {**attempt.settings, **workload.job.pace(options, rates)}
    with (
        submit(options, workload.cluster, name, workload.job, settings) as running,
        ThreadPoolExecutor(max_workers=1) as mover,
    ):
        playback = Playback(running, attempt, mover)
        try:
            yield playback
        finally:
            if playback.ticks:
                options.reports.mkdir(parents=True, exist_ok=True)
                tables.write(options.reports / f"{name}.csv", list(map(asdict, playback.ticks)))
