"""Generated input files, which are kept between runs."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from isobar_bench.harness.display import progress


def cached(path: Path, what: str, lines: Callable[[], Iterable[str]]) -> Path:
    """Writes the file unless it is there. It appears whole or not at all."""
    if not path.exists():
        progress(f"Writing {what} to {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        try:
            with partial.open("w", encoding="utf-8") as output:
                output.writelines(lines())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path
