"""Generated input files, which are kept between runs."""

from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from isobar_bench.harness.display import progress


def cached(path: Path, what: str, lines: Callable[[], Iterable[str]]) -> Path:
    """A text file of those lines."""

    def write(partial: Path) -> None:
        with partial.open("w", encoding="utf-8") as output:
            output.writelines(lines())

    return cached_path(path, what, write)


def cached_path(path: Path, what: str, write: Callable[[Path], None]) -> Path:
    """Writes the file or folder unless it is there. It appears whole or not at all."""
    if not path.exists():
        progress(f"Writing {what} to {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, suffix=".partial") as folder:
            partial = Path(folder) / path.name
            write(partial)
            partial.replace(path)
    return path
