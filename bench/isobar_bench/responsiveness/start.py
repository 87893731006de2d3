"""The `start` benchmark: the time from starting the process to its first row."""

import subprocess
import time
from statistics import median

from isobar_bench.engines import isobar
from isobar_bench.harness.display import milliseconds, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import flights, sql

TARGET_SECONDS = 0.1
STARTS = 9


def run(options: Options) -> None:
    data = flights.cached_file(options.cache, options.rows)
    rows = []
    for query in options.queries:
        script = sql.bare_select(query, data)
        times = [first_row_seconds(isobar.prepare(options, script)) for _ in range(STARTS)]
        target = verdict(milliseconds(TARGET_SECONDS), median(times) < TARGET_SECONDS)
        rows.append([query, milliseconds(median(times)), milliseconds(max(times)), target])
    table(f"To the first row, in {STARTS} starts", ["Query", "Median", "Worst", "Target"], rows)


def first_row_seconds(job: isobar.Job) -> float:
    command = [*job.command, "--format", "jsonl", "--changelog"]
    started = time.monotonic()
    with subprocess.Popen(
        command, env=job.environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        row = child.stdout and child.stdout.readline()
        seconds = time.monotonic() - started
        child.kill()
    if not row:
        raise BenchError("the job printed no row")
    return seconds
