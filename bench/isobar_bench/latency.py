"""The `latency` benchmark: latency against offered load, through checkpoints and rescales."""

import re
import time
from statistics import quantiles

from isobar_bench import isobar, live, plot, scripts
from isobar_bench.daemons import LOOPBACK, Daemons
from isobar_bench.display import progress, table, verdict
from isobar_bench.errors import BenchError
from isobar_bench.options import Options
from isobar_bench.tap import Tap

OBJECTIVE_MS = 10
SETTINGS = {"slo.latency": f"{OBJECTIVE_MS} ms", "execution.checkpointing.interval": "1 s"}
LOADS = (0.1, 0.25, 0.5, 0.75, 0.9)
WARM_UP_SECONDS, PHASE_SECONDS = 3, 3
EXECUTORS = (2, 1, 2, None)
UNPACED_ROWS = 20_000_000
PRINTED = re.compile(rb"\+[IU]\[(\d+)\]")


def run(options: Options) -> None:
    unpaced = scripts.load("latency", rate=10**9, last=UNPACED_ROWS - 1)
    runs = (isobar.run(options, unpaced, rows=UNPACED_ROWS) for _ in range(options.runs))
    greatest = UNPACED_ROWS / min(it.usage.wall_seconds for it in runs)
    rows, medians, tails = [], [], []
    for load in LOADS:
        progress(f"latency: at {load:.0%} of {greatest:,.0f} rows a second")
        delays = delays_ms(options, round(load * greatest))
        median, *_, p99 = quantiles(delays, n=100)[49:]
        medians.append((load * 100, median))
        tails.append((load * 100, p99))
        target = verdict(f"{OBJECTIVE_MS} ms", p99 < OBJECTIVE_MS) if load == 0.5 else ""
        figures = (f"{it:,.1f} ms" for it in (median, p99, max(delays)))
        rows.append([f"{load:.0%}", f"{load * greatest:,.0f}", *figures, target])
    table(
        f"Latency, where the greatest throughput is {greatest:,.0f} rows a second",
        ["Load", "Rows a second", "Median", "p99", "Worst", "Target"],
        rows,
    )
    lines = [plot.Line(tails), plot.Line(medians, is_baseline=True)]
    top = min(10 * OBJECTIVE_MS, (max(it for _, it in tails) // 10 + 1) * 10)
    panel = plot.Panel("p99, and median dashed, in ms by load", (0, top), lines, "%", stepped=False)
    plot.write(options.plots / "latency.svg", [panel])


def delays_ms(options: Options, rate: int) -> list[float]:
    """From when each printed row was due until it came here, with the quickest taken as zero."""
    job, tap = isobar.prepare(options, scripts.load("latency", rate=rate, last=10**12)), Tap()
    command = [*job.command, "--state-dir", "state", "--listen", f"{LOOPBACK}:0"]
    command += isobar.flags(SETTINGS)
    with Daemons(job.folder) as daemons:
        with tap.pipe() as output:
            running = live.LiveJob(daemons, command, job.script.stem, stdout=output)
        daemons.let_run(WARM_UP_SECONDS)
        began = time.monotonic()
        for executors in EXECUTORS:
            daemons.let_run(PHASE_SECONDS)
            running.rescale({"group-1": executors})
    found = ((arrival, PRINTED.fullmatch(line)) for arrival, line in tap.lines())
    stamped = [(arrival, arrival - int(row[1]) / rate) for arrival, row in found if row]
    if not stamped or stamped[-1][0] < began:
        raise BenchError("the job printed nothing after its warm-up")
    start = min(offset for _, offset in stamped)
    return [(offset - start) * 1000 for arrival, offset in stamped if arrival >= began]
