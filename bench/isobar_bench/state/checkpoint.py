"""The `checkpoint` benchmark: the throughput that a job loses to its checkpoints."""

import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from isobar_bench.engines import isobar
from isobar_bench.harness.daemons import TIMEOUT_SECONDS, Daemons
from isobar_bench.harness.display import megabytes, progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import sql

TARGET_LOSS = 0.1
INTERVAL_SECONDS = 10
PERIODIC_CHECKPOINTS = 3
# Stopping takes a checkpoint too, so the job stops just before the next is due.
RUN_SECONDS = (PERIODIC_CHECKPOINTS + 1) * INTERVAL_SECONDS - 1
HEADER = ("Run", "State", "Checkpoints", "Rows a second", "Range", "Lost", "Target")


@dataclass(frozen=True)
class Run:
    rows_per_second: float
    state_bytes: int
    checkpoints: int


def run(options: Options) -> None:
    plain = []
    durable = []
    for number in range(1, options.runs + 1):
        progress(f"checkpoint: pair {number} of {options.runs}")
        plain.append(measure(options, durable=False))
        durable.append(measure(options, durable=True))
    if (fewest := min(result.checkpoints for result in durable)) < PERIODIC_CHECKPOINTS:
        raise BenchError(f"a run of {RUN_SECONDS} s took only {fewest} checkpoints")
    loss = 1 - median_rate(durable) / median_rate(plain)
    target = verdict(f"{TARGET_LOSS:.0%}", loss < TARGET_LOSS)
    table(
        f"A job at full speed over {options.checkpoint_keys:,} keys for {RUN_SECONDS} s, "
        f"median of {options.runs}",
        HEADER,
        [
            ["Without --state-dir", *cells(plain), "", ""],
            ["With --state-dir", *cells(durable), f"{loss:.1%}", target],
        ],
    )


def median_rate(runs: list[Run]) -> float:
    return median(result.rows_per_second for result in runs)


def cells(runs: list[Run]) -> list[str]:
    rates = [result.rows_per_second for result in runs]
    return [
        megabytes(min(result.state_bytes for result in runs)),
        str(min(result.checkpoints for result in runs)),
        f"{median_rate(runs):,.0f}",
        f"{min(rates):,.0f} to {max(rates):,.0f}",
    ]


def measure(options: Options, *, durable: bool) -> Run:
    job = isobar.prepare(options, sql.load("checkpoint", keys=options.checkpoint_keys))
    report_file = job.folder / "report.json"
    command = [*job.command, "--report", str(report_file)]
    state_dir = job.folder / "state"
    checkpoints: set[str] = set()
    if durable:
        command += ["--state-dir", str(state_dir)]
        command += ["--set", f"execution.checkpointing.interval={INTERVAL_SECONDS} s"]
    with Daemons(job.folder) as daemons:
        started = time.monotonic()
        running = daemons.start("isobar", command, environment=job.environment)
        for _ in range(RUN_SECONDS):
            daemons.let_run(1)
            checkpoints |= checkpoint_numbers(state_dir)
        running.child.send_signal(signal.SIGINT)
        try:
            status = running.child.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired as timeout:
            raise running.failure("did not stop on SIGINT") from timeout
        seconds = time.monotonic() - started
        if status != 0:
            raise running.failure(f"exited with status {status}")
    report = isobar.read_report(report_file, state="stopped", restarts=0)
    checkpoints |= checkpoint_numbers(state_dir)
    shutil.rmtree(job.folder)
    return Run(report["rows_in"] / seconds, isobar.state_bytes(report), len(checkpoints))


def checkpoint_numbers(state_dir: Path) -> set[str]:
    """Those that have files now. The report's number is no count, since starts use numbers too."""
    return {file.name.partition("-")[0] for file in state_dir.glob("state/[0-9]*")}
