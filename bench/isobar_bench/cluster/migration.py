"""The `migration` benchmark: the worst latency while a job goes from one worker to two."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from isobar_bench.cluster.flink_job import FlinkJob
from isobar_bench.cluster.isobar_job import IsobarJob
from isobar_bench.cluster.probes import CHECKPOINT_SECONDS, ROWS_PER_SECOND, Probes
from isobar_bench.cluster.timeline import Period, Timeline
from isobar_bench.engines.flink import Flink
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.display import megabytes, milliseconds, progress, table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.harness.recorder import OutputRecorder

TARGET_SECONDS = 0.25
TARGET_RATIO = 20
SETTLE_SECONDS = 2
DRAIN_SECONDS = 4
# Long enough to take in a checkpoint.
WATCHED_SECONDS = CHECKPOINT_SECONDS
HEADER = ("Keys", "Engine", "State", "Steady", "Each move", "Counted", "Target")


class Job(Protocol):
    def fill(self) -> int: ...

    def resize(self, workers: int) -> None: ...


@dataclass(frozen=True)
class Result:
    """Latencies are the worst of their period, in seconds."""

    state_bytes: int
    steady: float
    moves: list[float]

    def cells(self) -> list[str]:
        moves = ", ".join(f"{move * 1000:,.0f}" for move in self.moves)
        return [megabytes(self.state_bytes), milliseconds(self.steady), f"{moves} ms"]


def run(options: Options) -> None:
    flink = Flink(options.scratch)
    rows = []
    for size in options.state_megabytes:
        probes = Probes.holding(size)
        progress(f"migration: isobar with {probes.keys:,} keys")
        ours = measure(options, probes, partial(IsobarJob, options.isobar), warmups=0)
        progress(f"migration: Flink with {probes.keys:,} keys")
        theirs = measure(options, probes, partial(FlinkJob, flink), warmups=options.warmups)
        rows += compare(probes.keys, ours, theirs)
    table(
        f"Worst latency in going from one worker to two, at {ROWS_PER_SECOND:,} rows a second: "
        f"isobar's worst move and Flink {flink.version}'s best",
        HEADER,
        rows,
    )


def compare(keys: int, ours: Result, theirs: Result) -> list[list[str]]:
    worst = max(ours.moves)
    best = min(theirs.moves)
    limit = verdict(milliseconds(TARGET_SECONDS), worst < TARGET_SECONDS)
    ratio = verdict(f"{TARGET_RATIO}x", best >= TARGET_RATIO * worst)
    counted = f"{milliseconds(best)} ({best / worst:.1f}x)"
    return [
        [f"{keys:,}", "isobar", *ours.cells(), milliseconds(worst), limit],
        [f"{keys:,}", "Flink", *theirs.cells(), counted, ratio],
    ]


def measure(
    options: Options,
    probes: Probes,
    start: Callable[[Probes, Daemons, OutputRecorder], Job],
    *,
    warmups: int,
) -> Result:
    recorder = OutputRecorder()
    with TemporaryDirectory(dir=options.scratch) as folder, Daemons(Path(folder)) as daemons:
        job = start(probes, daemons, recorder)
        state_bytes = job.fill()
        filled_at = time.monotonic()

        def watch(action: Callable[[], None]) -> Period:
            daemons.let_run(SETTLE_SECONDS)
            began = time.monotonic()
            action()
            daemons.let_run(WATCHED_SECONDS)
            return Period(began, time.monotonic())

        for _ in range(warmups):
            job.resize(2)
            job.resize(1)
        steady = watch(lambda: None)
        moves: list[Period] = []
        for _ in range(options.runs):
            progress(f"migration: move {len(moves) + 1} of {options.runs}")
            if moves:
                job.resize(1)
            moves.append(watch(lambda: job.resize(2)))
        daemons.let_run(DRAIN_SECONDS)
    timeline = Timeline(probes.arrivals(recorder.lines(), filled_at=filled_at), ROWS_PER_SECOND)
    latencies = [timeline.worst_latency(move) for move in moves]
    return Result(state_bytes, timeline.worst_latency(steady), latencies)
