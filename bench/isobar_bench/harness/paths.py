"""Where the files are that the benchmarks read from the repository."""

from pathlib import Path

BENCH = Path(__file__).resolve().parents[2]
REPOSITORY = BENCH.parent
