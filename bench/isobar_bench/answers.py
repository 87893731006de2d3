"""Compares query results as multisets of rows."""

import json
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from itertools import islice
from pathlib import Path

from isobar_bench.errors import BenchError

Row = tuple[tuple[str, object], ...]
Answer = Counter[Row]

EXAMPLES_SHOWN = 3


def parse(lines: Iterable[str]) -> Answer:
    """Reads JSON lines. The order of rows and of columns is dropped; numbers compare by value."""
    answer: Answer = Counter()
    for number, line in enumerate(lines, start=1):
        try:
            row = json.loads(line, parse_float=Decimal)
        except json.JSONDecodeError:
            row = None
        if not isinstance(row, dict):
            raise BenchError(f"line {number} of a result is not a JSON object: {line!r}")
        answer[tuple(sorted(row.items()))] += 1
    return answer


def read(path: Path) -> Answer:
    with path.open(encoding="utf-8") as lines:
        return parse(lines)


def require_agreement(query: str, *, isobar: Answer, flink: Answer) -> None:
    if not isobar and not flink:
        raise BenchError(f"{query} gave no rows on either engine, so checks nothing; raise --rows")
    if isobar == flink:
        return
    lines = [f"the engines disagree on {query}"]
    for engine, surplus in [("isobar", isobar - flink), ("Flink", flink - isobar)]:
        lines.append(f"  rows only from {engine}: {surplus.total():,}")
        lines.extend(f"    {dict(row)}" for row in islice(surplus, EXAMPLES_SHOWN))
    raise BenchError("\n".join(lines))


def require_truth(engine: str, answer: Answer, truth: Answer) -> None:
    if answer == truth:
        return
    lines = [f"{engine} gave a wrong answer"]
    for kind, rows in [("wrong", answer - truth), ("missing", truth - answer)]:
        lines.append(f"  {kind} rows: {rows.total():,}")
        lines.extend(f"    {dict(row)}" for row in islice(rows, EXAMPLES_SHOWN))
    raise BenchError("\n".join(lines))
