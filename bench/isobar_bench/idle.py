"""The `idle` benchmark: what a windowed job costs while its input is open and silent."""

import subprocess
import time

from isobar_bench import isobar, process, scripts
from isobar_bench.display import megabytes, progress, table, verdict
from isobar_bench.options import Options
from isobar_bench.procfs import resident_bytes, ticked_cpu_seconds

TARGET_CPU_SHARE = 0.01
TARGET_RSS_BYTES = 60_000_000
START_UP_SECONDS = 2
MEASURED_SECONDS = 10
EXIT_SECONDS = 10


def run(options: Options) -> None:
    progress(f"idle: watching a silent job for {MEASURED_SECONDS} s")
    share, resident = watch(isobar.prepare(options, scripts.load("idle")))
    cpu_target = verdict(f"{TARGET_CPU_SHARE:.0%}", share <= TARGET_CPU_SHARE)
    memory_target = verdict(megabytes(TARGET_RSS_BYTES), resident <= TARGET_RSS_BYTES)
    table(
        f"A windowed job with silent input, over {MEASURED_SECONDS} s",
        ["Measure", "Value", "Target"],
        [
            ["Share of one core", f"{share:.1%}", cpu_target],
            ["Resident memory", megabytes(resident), memory_target],
        ],
    )


def watch(job: isobar.Job) -> tuple[float, int]:
    """The job's share of a core after start-up, and its resident bytes at the end."""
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
        started, cpu_before = time.monotonic(), ticked_cpu_seconds(child.pid)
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
    return share, resident
