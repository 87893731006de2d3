"""The `recovery` benchmark: how long the output stops when a job's worker is killed."""

import time
from statistics import median

from isobar_bench.cluster.isobar_job import IsobarJob
from isobar_bench.cluster.probes import CHECKPOINT_SECONDS, ROWS_PER_SECOND, Probes
from isobar_bench.cluster.timeline import Period, Timeline
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.display import megabytes, progress, table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.harness.recorder import OutputRecorder

TARGET_SECONDS = 5
# Late in the interval, when there is much to replay.
KILL_AFTER_SECONDS = 0.8 * CHECKPOINT_SECONDS


def run(options: Options) -> None:
    probes = Probes.holding(min(options.state_megabytes))
    recorder = OutputRecorder()
    outages = []
    with Daemons(options.scratch) as daemons:
        job = IsobarJob(options.isobar, probes, daemons, recorder)
        state_bytes = job.fill()
        filled_at = time.monotonic()
        for kill in range(1, options.runs + 1):
            progress(f"recovery: kill {kill} of {options.runs}")
            daemons.let_run(KILL_AFTER_SECONDS)
            killed_at = time.monotonic()
            job.kill_worker()
            job.await_recovery(restarts=kill)
            # A checkpoint follows a recovery at once; the next kill is timed from a periodic one.
            daemons.let_run(CHECKPOINT_SECONDS / 2)
            job.await_checkpoint()
            outages.append(Period(killed_at, time.monotonic()))
    timeline = Timeline(probes.arrivals(recorder.lines(), filled_at=filled_at), ROWS_PER_SECOND)
    seconds = [timeline.resumption(outage) - outage.start for outage in outages]
    times = [f"{median(seconds):.2f} s", f"{max(seconds):.2f} s"]
    target = verdict(f"{TARGET_SECONDS} s", max(seconds) <= TARGET_SECONDS)
    table(
        f"From kill -9 of the worker to new output, at {ROWS_PER_SECOND:,} rows a second",
        ["Keys", "State", "Kills", "Median", "Worst", "Target"],
        [[f"{probes.keys:,}", megabytes(state_bytes), str(len(seconds)), *times, target]],
    )
