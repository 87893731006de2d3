"""Results go to standard output as Markdown tables; progress goes to standard error."""

import sys
from collections.abc import Sequence
from typing import Protocol


class Cost(Protocol):
    @property
    def cpu_seconds(self) -> float: ...

    @property
    def peak_rss_bytes(self) -> int: ...


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in [header, ["-" * width for width in widths], *rows]:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def target_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """Each row has a measure, its value and a `verdict`."""
    table(title, ["Measure", "Value", "Target"], rows)


def megabytes(size_bytes: int, decimals: int = 0) -> str:
    return f"{size_bytes / 1e6:,.{decimals}f} MB"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def summary(cost: Cost) -> str:
    return f"{cost.cpu_seconds:.2f} CPU s, {megabytes(cost.peak_rss_bytes)}"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"
