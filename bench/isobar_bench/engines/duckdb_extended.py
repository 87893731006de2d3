"""Calls `duckdb`'s functions in a child process, on an older DuckDB that has extensions."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast
from zlib import crc32

from isobar_bench.harness import process
from isobar_bench.harness.paths import BENCH
from isobar_bench.inputs.cache import cached_path
from isobar_bench.inputs.sql import escape

REQUIREMENTS = BENCH / "requirements-extensions.txt"

T = TypeVar("T")


def installed(cache: Path) -> Path:
    def install(folder: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:"]
        process.measure([*pip, f"--target={folder}", f"--requirement={REQUIREMENTS}"])

    folder = cache / f"duckdb-extensions-{crc32(REQUIREMENTS.read_bytes()):08x}"
    return cached_path(folder, "DuckDB's extensions", install)


def load(cache: Path, extension: str) -> str:
    """The statement that loads it."""
    (file,) = installed(cache).rglob(f"{extension}.duckdb_extension")
    return f"SET autoinstall_known_extensions = false; LOAD '{escape(file)}';\n"


def call(cache: Path, function: Callable[..., T], *statements: str) -> T:
    finished = subprocess.run(
        [sys.executable, "-m", __name__],
        env={**os.environ, "PYTHONPATH": f"{installed(cache)}{os.pathsep}{BENCH}"},
        input=pickle.dumps((function, statements)),
        capture_output=True,
        check=False,
    )
    if finished.returncode != 0:
        raise process.failure("DuckDB failed", finished.stderr)
    return cast(T, pickle.loads(finished.stdout))


if __name__ == "__main__":
    called, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(called(*arguments), sys.stdout.buffer)
