"""Compares query results as multisets of rows."""

import json
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from itertools import islice
from pathlib import Path

from isobar_bench.harness.errors import BenchError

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
    surpluses = {"rows only from isobar": isobar - flink, "rows only from Flink": flink - isobar}
    require_none(f"the engines disagree on {query}", surpluses)


def require_truth(engine: str, answer: Answer, truth: Answer) -> None:
    surpluses = {"wrong rows": answer - truth, "missing rows": truth - answer}
    require_none(f"{engine} gave a wrong answer", surpluses)


def require_none(problem: str, surpluses: dict[str, Answer]) -> None:
    if not any(surpluses.values()):
        return
    lines = [problem]
    for kind, rows in surpluses.items():
        lines.append(f"  {kind}: {rows.total():,}")
        lines.extend(f"    {dict(row)}" for row in islice(rows, EXAMPLES_SHOWN))
    raise BenchError("\n".join(lines))
