"""The `latency` benchmark: latency against offered load, through checkpoints and rescales."""

import re
import time
from statistics import quantiles

from isobar_bench.engines import isobar, isobar_live
from isobar_bench.harness import plot
from isobar_bench.harness.daemons import LOOPBACK, Daemons
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.harness.recorder import OutputRecorder
from isobar_bench.inputs import sql

OBJECTIVE_MS = 10
SETTINGS = {"slo.latency": f"{OBJECTIVE_MS} ms", "execution.checkpointing.interval": "1 s"}
TARGET_LOAD = 0.5
LOADS = (0.1, 0.25, 0.5, 0.75, 0.9)
WARM_UP_SECONDS = 3
PHASE_SECONDS = 3
EXECUTORS = (2, 1, 2, None)
UNPACED_ROWS = 20_000_000
PRINTED = re.compile(rb"\+[IU]\[(\d+)\]")


def run(options: Options) -> None:
    unpaced = sql.load("latency", rate=10**9, last=UNPACED_ROWS - 1)
    runs = (isobar.run(options, unpaced, rows=UNPACED_ROWS) for _ in range(options.runs))
    max_throughput = UNPACED_ROWS / min(outcome.usage.wall_seconds for outcome in runs)
    rows = []
    medians = []
    tails = []
    for load in LOADS:
        progress(f"latency: at {load:.0%} of {max_throughput:,.0f} rows a second")
        delays = delays_ms(options, round(load * max_throughput))
        percentiles = quantiles(delays, n=100)
        median = percentiles[49]
        p99 = percentiles[98]
        medians.append((load * 100, median))
        tails.append((load * 100, p99))
        target = verdict(f"{OBJECTIVE_MS} ms", p99 < OBJECTIVE_MS) if load == TARGET_LOAD else ""
        figures = (f"{delay:,.1f} ms" for delay in (median, p99, max(delays)))
        rows.append([f"{load:.0%}", f"{load * max_throughput:,.0f}", *figures, target])
    table(
        f"Latency, where the greatest throughput is {max_throughput:,.0f} rows a second",
        ["Load", "Rows a second", "Median", "p99", "Worst", "Target"],
        rows,
    )
    lines = [plot.Line(tails), plot.Line(medians, is_baseline=True)]
    top = min(10 * OBJECTIVE_MS, (max(p99 for _, p99 in tails) // 10 + 1) * 10)
    panel = plot.Panel("p99, and median dashed, in ms by load", (0, top), lines, "%", stepped=False)
    plot.write(options.plots / "latency.svg", [panel])


def delays_ms(options: Options, rate: int) -> list[float]:
    """From when each printed row was due until it came here, with the quickest taken as zero."""
    job = isobar.prepare(options, sql.load("latency", rate=rate, last=10**12))
    recorder = OutputRecorder()
    command = [*job.command, "--state-dir", "state", "--listen", f"{LOOPBACK}:0"]
    command += isobar.flags(SETTINGS)
    with Daemons(job.folder) as daemons:
        with recorder.pipe() as output:
            running = isobar_live.LiveJob(daemons, command, job.file.stem, stdout=output)
        daemons.let_run(WARM_UP_SECONDS)
        began = time.monotonic()
        for executors in EXECUTORS:
            daemons.let_run(PHASE_SECONDS)
            running.rescale({"group-1": executors})
    found = ((arrival, PRINTED.fullmatch(line)) for arrival, line in recorder.lines())
    stamped = [(arrival, arrival - int(row[1]) / rate) for arrival, row in found if row]
    if not stamped or stamped[-1][0] < began:
        raise BenchError("the job printed nothing after its warm-up")
    start = min(offset for _, offset in stamped)
    return [(offset - start) * 1000 for arrival, offset in stamped if arrival >= began]
