"""The `workers` benchmark: the CPU that a shuffle takes between two processes, and within one."""

from typing import Any

from isobar_bench import flights, isobar, live, scripts
from isobar_bench.display import progress, table, verdict
from isobar_bench.errors import BenchError
from isobar_bench.options import Options

TARGET = 1.3
# A filter alone has no shuffle.
SHUFFLING = ("tumble", "hop", "distinct")


def run(options: Options) -> None:
    data, rows = options.scratch / "flights.csv", []
    data.write_bytes(flights.cached_file(options.cache, options.rows).read_bytes())
    for query in (it for it in options.queries if it in SHUFFLING):
        progress(f"workers: {query}")
        script = scripts.timed(query, data)
        pairs = [[finish(options, script, it) for it in (1, 2)] for _ in range(options.runs)]
        one, two = (min(it["cpu_seconds"] for it in runs) for runs in zip(*pairs, strict=True))
        target = verdict(f"{TARGET}x", two / one <= TARGET)
        rows.append([query, f"{one:.2f}", f"{two:.2f}", f"{two / one:.2f}x", target])
    table(
        f"The workers' CPU seconds on {options.rows:,} rows, best of {options.runs}",
        ["Query", "One worker", "Two workers", "Ratio", "Target"],
        rows,
    )


def finish(options: Options, script: str, workers: int) -> Any:
    file = isobar.prepare(options, script).script
    settings = {"topology.workers": workers, "parallelism.default": 2, "optimizer.policy": "off"}
    with live.start(options, file, settings, served=True) as job:
        report = job.wait_to_finish()
    busy = {task["worker"] for task in isobar.tasks(report)}
    if report["rows_in"] != options.rows or len(busy) != workers:
        raise BenchError(f"the job read {report['rows_in']:,} rows on the workers {busy}")
    return report
