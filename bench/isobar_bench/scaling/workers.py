"""The `workers` benchmark: the CPU that a shuffle takes between two processes, and within one."""

from math import inf

from isobar_bench.engines import isobar, isobar_live
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import flights, sql

TARGET = 1.3
# A filter alone has no shuffle.
SHUFFLING = ("tumble", "hop", "distinct")


def run(options: Options) -> None:
    data = options.scratch / "flights.csv"
    rows = []
    data.write_bytes(flights.cached_file(options.cache, options.rows).read_bytes())
    for query in options.queries:
        if query not in SHUFFLING:
            continue
        progress(f"workers: {query}")
        script = sql.timed(query, data)
        one = inf
        two = inf
        for _ in range(options.runs):
            one = min(one, cpu_seconds(options, script, workers=1))
            two = min(two, cpu_seconds(options, script, workers=2))
        target = verdict(f"{TARGET}x", two / one <= TARGET)
        rows.append([query, f"{one:.2f}", f"{two:.2f}", f"{two / one:.2f}x", target])
    table(
        f"The workers' CPU seconds on {options.rows:,} rows, best of {options.runs}",
        ["Query", "One worker", "Two workers", "Ratio", "Target"],
        rows,
    )


def cpu_seconds(options: Options, script: str, *, workers: int) -> float:
    file = isobar.prepare(options, script).file
    settings = {"topology.workers": workers, "parallelism.default": 2, "optimizer.policy": "off"}
    with isobar_live.start(options, file, settings, served=True) as job:
        report = job.wait_to_finish()
    busy = {task["worker"] for task in isobar.tasks(report)}
    if report["rows_in"] != options.rows or len(busy) != workers:
        raise BenchError(f"the job read {report['rows_in']:,} rows on the workers {busy}")
    return float(report["cpu_seconds"])
