"""The `waiting` benchmark: a bolt that waits 5 ms a tuple, under a load that rises and falls."""

from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.harness import process
from isobar_bench.harness.display import milliseconds, progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import topologies, traces
from isobar_bench.inputs.bolts import WAIT_SECONDS

RATES = [100, 400, 1600, 400, 100]
STEP_SECONDS = 15
SETTLING_SECONDS = 5
OBJECTIVE_SECONDS = 0.2
HEADER = ("Rows a second", "Executors", "p99", "Last row over", "p99 after 5 s", "Target")


def run(options: Options) -> None:
    progress(f"waiting: {len(RATES)} steps of {STEP_SECONDS} s")
    due = [
        step * STEP_SECONDS + (row + 1) / rate
        for step, rate in enumerate(RATES)
        for row in range(rate * STEP_SECONDS)
    ]
    report, done = measure(options, len(due))
    lags = [done[row] - time for row, time in enumerate(due)]
    # No row is done sooner than its 5 ms, so the quickest one shows when the job's clock began.
    origin = min(lags) - WAIT_SECONDS
    rows = []
    for step, rate in enumerate(RATES):
        start = step * STEP_SECONDS
        first = sum(RATES[:step]) * STEP_SECONDS
        latencies = [lag - origin for lag in lags[first : first + rate * STEP_SECONDS]]
        over = [row / rate for row, latency in enumerate(latencies) if latency > OBJECTIVE_SECONDS]
        settled = p99(latencies[rate * SETTLING_SECONDS :])
        rows.append(
            [
                f"{rate:,}",
                str(executors_at(report, start + STEP_SECONDS)),
                milliseconds(p99(latencies)),
                f"{over[-1]:.1f} s" if over else "none",
                milliseconds(settled),
                verdict(milliseconds(OBJECTIVE_SECONDS), settled <= OBJECTIVE_SECONDS),
            ]
        )
    table(f"A bolt that waits 5 ms a tuple, in steps of {STEP_SECONDS} s", HEADER, rows)


def measure(options: Options, rows: int) -> tuple[dict[str, Any], dict[int, float]]:
    """The job's report, and when the bolt was done with each row."""
    steps = {}
    for step, rate in enumerate(RATES):
        minute, second = divmod(step * STEP_SECONDS, 60)
        steps[f"2013-01-01 00:{minute:02}:{second:02}"] = rate
    trace = traces.write(options.scratch / "load.csv", steps)
    settings = {
        **topologies.BOLT_SETTINGS,
        "times": options.scratch,
        "last": rows - 1,
        "slo.latency": milliseconds(OBJECTIVE_SECONDS),
        **traces.settings(trace, peak=max(RATES)),
    }
    job = isobar.prepare_topology(options, topologies.WAITING, settings)
    report_file = job.folder / "report.json"
    command = [*job.command, "--report", str(report_file)]
    process.measure(command, environment=job.environment)
    lines = [
        line.split()
        for file in options.scratch.glob("*.times")
        for line in file.read_text().splitlines()
    ]
    if sorted(int(row) for row, _ in lines) != list(range(rows)):
        raise BenchError("the bolt did not get each row once")
    done = {int(row): float(time) for row, time in lines}
    return isobar.read_report(report_file, state="finished"), done


def p99(latencies: list[float]) -> float:
    return sorted(latencies)[len(latencies) * 99 // 100]


def executors_at(report: dict[str, Any], seconds: float) -> int:
    shapes = [move["to"] for move in report["reconfigurations"] if move["at_s"] < seconds]
    return int(shapes[-1]["executors"]["wait"]) if shapes else 1
