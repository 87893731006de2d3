"""The `idle` benchmark: what a windowed job costs while its input is open and silent."""

import subprocess
import time
from dataclasses import dataclass

from isobar_bench.engines import isobar
from isobar_bench.harness import process
from isobar_bench.harness.display import megabytes, progress, target_table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.harness.procfs import resident_bytes, ticked_cpu_seconds
from isobar_bench.inputs import sql

TARGET_CPU_SHARE = 0.01
TARGET_RSS_BYTES = 60_000_000
START_UP_SECONDS = 2
MEASURED_SECONDS = 10
EXIT_SECONDS = 10


@dataclass(frozen=True)
class IdleCost:
    """The job's share of a core after start-up, and its resident bytes at the end."""

    cpu_share: float
    resident_bytes: int


def run(options: Options) -> None:
    progress(f"idle: watching a silent job for {MEASURED_SECONDS} s")
    cost = watch(isobar.prepare(options, sql.load("idle")))
    cpu_target = verdict(f"{TARGET_CPU_SHARE:.0%}", cost.cpu_share <= TARGET_CPU_SHARE)
    memory_target = verdict(megabytes(TARGET_RSS_BYTES), cost.resident_bytes <= TARGET_RSS_BYTES)
    target_table(
        f"A windowed job with silent input, over {MEASURED_SECONDS} s",
        [
            ["Share of one core", f"{cost.cpu_share:.1%}", cpu_target],
            ["Resident memory", megabytes(cost.resident_bytes), memory_target],
        ],
    )


def watch(job: isobar.Job) -> IdleCost:
    log = job.folder / "log"
    with log.open("wb") as output:
        child = subprocess.Popen(
            job.command, env=job.environment, stdin=subprocess.PIPE, stdout=output, stderr=output
        )

    def let_run(seconds: float) -> None:
        try:
            status = child.wait(seconds)
        except subprocess.TimeoutExpired:
            return
        problem = f"isobar exited with status {status} while its input was open"
        raise process.failure(problem, log.read_bytes())

    try:
        let_run(START_UP_SECONDS)
        started = time.monotonic()
        cpu_before = ticked_cpu_seconds(child.pid)
        let_run(MEASURED_SECONDS)
        share = (ticked_cpu_seconds(child.pid) - cpu_before) / (time.monotonic() - started)
        resident = resident_bytes(child.pid)
        child.communicate(timeout=EXIT_SECONDS)
    except subprocess.TimeoutExpired as timeout:
        raise process.failure("isobar did not end with its input", log.read_bytes()) from timeout
    finally:
        child.kill()
        child.wait()
    if child.returncode != 0:
        raise process.failure(f"isobar exited with status {child.returncode}", log.read_bytes())
    return IdleCost(share, resident)
