import os
import sys
from pathlib import Path

import pytest

from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.process import measure

BALLAST_BYTES = 100_000_000


def test_peak_memory_is_the_commands_and_not_the_callers() -> None:
    ballast = b"x" * BALLAST_BYTES
    small = measure([sys.executable, "-c", "pass"])
    large = measure([sys.executable, "-c", f"b'x' * {BALLAST_BYTES}"])
    assert small.peak_rss_bytes < len(ballast) < large.peak_rss_bytes


def test_the_command_is_confined_to_its_cpus(tmp_path: Path) -> None:
    cpu = max(os.sched_getaffinity(0))
    show = [sys.executable, "-c", "import os; print(*os.sched_getaffinity(0))"]
    measure(show, cpus=[cpu], stdout=tmp_path / "cpus")
    assert (tmp_path / "cpus").read_text() == f"{cpu}\n"


def test_a_failure_shows_the_commands_log() -> None:
    with pytest.raises(BenchError, match=r"status 1\n  no such table"):
        measure([sys.executable, "-c", "raise SystemExit('no such table')"])
