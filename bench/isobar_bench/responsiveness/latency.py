"""The `latency` benchmark: latency against offered load, with checkpoints and the optimizer on."""

import re
import time
from statistics import median, quantiles

from isobar_bench.engines import isobar, isobar_live
from isobar_bench.harness.daemons import LOOPBACK, Daemons
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.harness.recorder import OutputRecorder
from isobar_bench.inputs import sql

OBJECTIVE_MS = 10
SETTINGS = {"slo.latency": f"{OBJECTIVE_MS} ms", "execution.checkpointing.interval": "1 s"}
TARGET_LOAD = 0.5
LOADS = (0.25, 0.5, 0.75)
WARM_UP_SECONDS = 3
MEASURED_SECONDS = 8
UNPACED_ROWS = 50_000_000
PRINTED = re.compile(rb"\+[IU]\[(\d+)\]")
# As in the query.
SAMPLED_EVERY = 997


def run(options: Options) -> None:
    unpaced = sql.load("latency", rate=10**9, last=UNPACED_ROWS - 1)
    runs = (isobar.run(options, unpaced, rows=UNPACED_ROWS) for _ in range(options.runs))
    max_throughput = UNPACED_ROWS / min(outcome.usage.wall_seconds for outcome in runs)
    rows = []
    for load in LOADS:
        rate = round(load * max_throughput)
        progress(f"latency: at {rate:,} rows a second")
        percentiles = [quantiles(delays_ms(options, rate), n=100) for _ in range(options.runs)]
        tails = [each[98] for each in percentiles]
        p99 = median(tails)
        target = verdict(f"{OBJECTIVE_MS} ms", p99 < OBJECTIVE_MS) if load == TARGET_LOAD else ""
        figures = (median(each[49] for each in percentiles), p99, max(tails))
        rows.append([f"{load:.0%}", f"{rate:,}", *(f"{ms:,.1f} ms" for ms in figures), target])
    table(
        f"Latency as the median of {options.runs} runs,"
        f" where the greatest throughput is {max_throughput:,.0f} rows a second",
        ["Load", "Rows a second", "Median", "p99", "Worst run's p99", "Target"],
        rows,
    )


def delays_ms(options: Options, rate: int) -> list[float]:
    """From when each sampled row was due until a result covers it, with the quickest as zero.

    A row whose update was merged into a later one counts until a later row is printed.
    """
    delays = []
    covered = 0
    began, printed = printed_rows(options, rate)
    for arrival, row in printed:
        if arrival >= began:
            delays += [arrival - each / rate for each in range(row, covered, -SAMPLED_EVERY)]
        covered = max(covered, row)
    if not delays:
        raise BenchError("the job printed nothing after its warm-up")
    start = min(arrival - row / rate for arrival, row in printed)
    return [(delay - start) * 1000 for delay in delays]


def printed_rows(options: Options, rate: int) -> tuple[float, list[tuple[float, int]]]:
    """When the warm-up ended, and each printed row with the time when it came here."""
    job = isobar.prepare(options, sql.load("latency", rate=rate, last=10**12))
    recorder = OutputRecorder()
    command = [*job.command, "--state-dir", "state", "--listen", f"{LOOPBACK}:0"]
    command += isobar.flags(SETTINGS)
    with Daemons(job.folder) as daemons:
        with recorder.pipe() as output:
            isobar_live.LiveJob(daemons, command, job.file.stem, stdout=output)
        daemons.let_run(WARM_UP_SECONDS)
        began = time.monotonic()
        daemons.let_run(MEASURED_SECONDS)
    found = ((arrival, PRINTED.fullmatch(line)) for arrival, line in recorder.lines())
    return began, [(arrival, int(row[1])) for arrival, row in found if row]
