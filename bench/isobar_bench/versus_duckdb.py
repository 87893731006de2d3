"""The `duckdb` benchmark: the same final answers from a batch engine, and a scan of the input."""

import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import geometric_mean

import duckdb

from isobar_bench import answers, batch_sql, flights, isobar, nexmark, plot, process, scripts
from isobar_bench.display import progress, table, verdict
from isobar_bench.options import Options

TARGET = 1.0
# These write files, follow a clock, or break ties by arrival, which a batch does not have.
NO_BATCH_ANSWER = {"q6", "q10", "q12", "q13", "q18", "q19"}


@dataclass(frozen=True)
class Case:
    name: str
    input: Path
    rows: int
    timed: str
    select: str
    answered: str


def run(options: Options) -> None:
    rows, ratios = [], {}
    for case in cases(options):
        progress(f"duckdb: {case.name}")
        truth = answer(case.answered)
        answers.require_truth(
            f"isobar, on {case.name},", isobar.answer(options, case.answered), truth
        )
        rounds = [one_round(options, case) for _ in range(options.runs)]
        ours, theirs, scan = map(min, zip(*rounds, strict=True))
        ratios[case.name] = ours / theirs
        seconds = (f"{it:.2f}" for it in (ours, theirs, scan))
        rows.append([case.name, *seconds, f"{ours / theirs:.2f}x", f"{truth.total():,}"])
    table(
        f"CPU seconds of isobar and DuckDB {duckdb.__version__}, best of {options.runs}",
        ["Query", "isobar", "DuckDB", "Scan", "Ratio", "Rows agreed"],
        rows,
    )
    mean = geometric_mean(ratios.values())
    print(verdict(f"Geometric mean {mean:.2f}x, target at most {TARGET}x", mean <= TARGET))
    plot.bars(
        options.plots / "duckdb.svg", "isobar's CPU, as a multiple of DuckDB's", ratios, TARGET
    )


def cases(options: Options) -> list[Case]:
    data = flights.cached_file(options.cache, options.rows)
    found = []
    for query in options.queries:
        select = scripts.bare_select(query, data)
        found.append(Case(query, data, options.rows, scripts.timed(query, data), select, select))
    events, fewer = nexmark.event_files(options)
    for query in (it for it in options.nexmark_queries if it not in NO_BATCH_ANSWER):
        select, answered = (nexmark.over_file(query, it, options.scratch) for it in (events, fewer))
        found.append(
            Case(query, events, options.events, nexmark.discarding(select), select, answered)
        )
    return found


def one_round(options: Options, case: Case) -> tuple[float, float, float]:
    return (
        isobar.run(options, case.timed, rows=case.rows).usage.cpu_seconds,
        min(cpu_seconds(case.select, load_once=it) for it in (False, True)),
        process.measure(["wc", "-l", str(case.input)]).cpu_seconds,
    )


def cpu_seconds(script: str, *, load_once: bool) -> float:
    """EXPLAIN ANALYZE runs the query and discards its rows, as a blackhole does."""
    *declarations, query = batch_sql.translate(script, load_once=load_once)
    with duckdb.connect(config={"threads": 1}) as database:
        started = time.process_time()
        database.execute(";".join([*declarations, f"EXPLAIN ANALYZE {query}"])).fetchall()
        return time.process_time() - started


def answer(script: str) -> answers.Answer:
    def spelt(value: object) -> object:
        return value.isoformat(" ", "milliseconds") if isinstance(value, datetime) else value

    with duckdb.connect() as database:
        result = database.execute(";".join(batch_sql.translate(script, load_once=False)))
        names = [column[0] for column in result.description]
        rows = (zip(names, map(spelt, row), strict=True) for row in result.fetchall())
        return Counter(tuple(sorted(row)) for row in rows)
