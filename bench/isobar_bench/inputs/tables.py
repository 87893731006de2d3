"""The CSV tables under `--data`, and the copies that benchmarks make of them."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from isobar_bench.harness.errors import BenchError, SkippedError
from isobar_bench.harness.options import Options

Row = dict[str, str]


def folder(options: Options, name: str) -> Path:
    if options.data is None:
        raise SkippedError(f"it needs --data DIR, where DIR has a folder {name}")
    if not (options.data / name).is_dir():
        raise BenchError(f"{options.data} has no folder {name}")
    return options.data / name


def read(path: Path) -> list[Row]:
    try:
        with path.open(encoding="utf-8", newline="") as lines:
            rows = list(csv.DictReader(lines))
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from error
    if not rows:
        raise BenchError(f"{path} has no rows")
    return rows


def write(path: Path, rows: Sequence[Mapping[str, object]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as output:
        writer = csv.DictWriter(output, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def references(folder: Path) -> dict[tuple[str, str, str], float]:
    """The errors of other libraries' models, by table, target and model."""
    rows = read(folder / "reference.csv")
    return {(row["table"], row["target"], row["model"]): float(row["rae"]) for row in rows}


def names(folder: Path) -> list[str]:
    return sorted({table for table, _, _ in references(folder)})
