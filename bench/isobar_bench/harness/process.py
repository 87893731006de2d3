"""Runs a command to its end and measures the whole process from outside."""

import os
import shlex
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from isobar_bench.harness.errors import BenchError

LAUNCHER = Path(__file__).with_name("launcher.py")
LOG_LINES_SHOWN = 60
NO_INPUT = Path(os.devnull)


@dataclass(frozen=True)
class Usage:
    wall_seconds: float
    cpu_seconds: float
    peak_rss_bytes: int


def measure(
    command: Sequence[str],
    *,
    cpus: Collection[int] | None = None,
    environment: Mapping[str, str] | None = None,
    stdin: Path = NO_INPUT,
    stdout: Path = Path(os.devnull),
) -> Usage:
    """Runs `command`, confined to `cpus` if they are given. It must exit with status 0."""
    cpu_list = ",".join(map(str, cpus or os.sched_getaffinity(0)))
    with NamedTemporaryFile("r") as usage, stdin.open("rb") as source, stdout.open("wb") as output:
        finished = subprocess.run(
            [sys.executable, "-I", "-S", str(LAUNCHER), usage.name, cpu_list, *command],
            env=environment,
            stdin=source,
            stdout=output,
            stderr=subprocess.PIPE,
            check=False,
        )
        if finished.returncode != 0:
            problem = f"{shlex.join(command)} exited with status {finished.returncode}"
            raise failure(problem, finished.stderr)
        wall, cpu, peak = usage.read().split()
    return Usage(float(wall), float(cpu), int(peak))


def failure(problem: str, log: bytes) -> BenchError:
    tail = log.decode(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
    return BenchError("\n  ".join([problem, *tail]))
