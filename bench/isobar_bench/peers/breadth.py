"""The `breadth` benchmarks: one feature at a time beside DuckDB, at two sizes."""

import shutil
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from statistics import geometric_mean

from isobar_bench.engines import duckdb, isobar
from isobar_bench.harness import answers
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import features, sql, wide_flights
from isobar_bench.inputs.features import Feature

TARGET_MEAN = 1.5
TARGET_WORST = 5.0
TARGET_GROWTH = 1.5
# Answers are compared on this many rows, and floats to this many digits.
ANSWERED_ROWS = 20_000
FLOAT_DIGITS = 9


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    rows_in: int
    rows_out: int

    @property
    def seconds_a_row(self) -> float:
        return self.cpu_seconds / max(1, self.rows_in + self.rows_out)


def run(options: Options) -> None:
    compare(options, features.load("breadth"))


def run_held_out(options: Options) -> None:
    compare(options, features.load("breadth-held-out"))


def compare(options: Options, all_features: list[Feature]) -> None:
    chosen = [each for each in all_features if each.name in (options.features or [each.name])]
    if not chosen:
        raise BenchError(f"no feature is named {', '.join(options.features)}")
    answered, small, large = (
        wide_flights.cached_folder(options.cache, rows)
        for rows in (ANSWERED_ROWS, options.rows // 10, options.rows)
    )
    rows = []
    ratios = []
    growths = []
    for feature in chosen:
        progress(f"breadth: {feature.name}")
        ours = on_isobar(options, feature, large)
        growths.append(ours.seconds_a_row / on_isobar(options, feature, small).seconds_a_row)
        beside = ["", "", ""]
        if feature.has_peer:
            require_same_answer(options, feature, answered)
            theirs, final_rows = on_duckdb(options, feature, large)
            ratios.append(ours.cpu_seconds / theirs)
            beside = [f"{theirs:.3f}", f"{ratios[-1]:.2f}x", f"{final_rows:,}"]
        cost = [f"{ours.cpu_seconds:.3f}", *beside, f"{ours.rows_out:,}", f"{growths[-1]:.2f}x"]
        rows.append([feature.name, *cost])
    table(
        f"CPU seconds over {options.rows:,} flights, best of {options.runs}",
        ["Feature", "isobar", "DuckDB", "Ratio", "Final rows", "Emitted", "Growth"],
        rows,
    )
    if ratios:
        mean = geometric_mean(ratios)
        print(verdict(f"Geometric mean {mean:.2f}x, target {TARGET_MEAN}x", mean <= TARGET_MEAN))
        worst = max(ratios)
        print(verdict(f"Worst {worst:.2f}x, target {TARGET_WORST}x", worst <= TARGET_WORST))
    growth = f"The CPU a row at ten times the size is at most {max(growths):.2f}x"
    print(verdict(f"{growth}, target {TARGET_GROWTH}x", max(growths) <= TARGET_GROWTH))


def on_isobar(options: Options, feature: Feature, folder: Path) -> Cost:
    written = options.scratch / "written"
    files = {"connector": "filesystem", "path": written, "format": feature.sink}
    sink = sql.table_options(files if feature.sink else {"connector": "blackhole"})
    script = f"{wide_flights.for_isobar(folder)}CREATE TABLE sink WITH ({sink}) AS {feature.sql}"
    costs = []
    for _ in range(options.runs):
        outcome = isobar.run(options, script, rows=None)
        shutil.rmtree(written, ignore_errors=True)
        report = outcome.report
        costs.append(Cost(outcome.usage.cpu_seconds, report["rows_in"], report["rows_out"]))
    return min(costs, key=lambda cost: cost.cpu_seconds)


def on_duckdb(options: Options, feature: Feature, folder: Path) -> tuple[float, int]:
    """Its least CPU seconds, and the rows of its answer."""
    views = wide_flights.for_duckdb(folder)
    query = feature.duckdb or feature.sql
    timed = f"EXPLAIN ANALYZE {query}"
    if feature.sink:
        written = sql.escape(options.scratch / "copied")
        timed = f"COPY ({query}) TO '{written}' (FORMAT {feature.sink})"
    seconds = min(duckdb.statement_cpu_seconds(views, timed) for _ in range(options.runs))
    ((count,),) = duckdb.fetch(f"{views}SELECT COUNT(*) FROM ({query})")
    return seconds, count


def require_same_answer(options: Options, feature: Feature, folder: Path) -> None:
    printed = isobar.print_rows(options, wide_flights.for_isobar(folder) + feature.sql)
    ours = (row.values() for row in isobar.read_rows(printed))
    theirs = duckdb.fetch(wide_flights.for_duckdb(folder) + (feature.duckdb or feature.sql))
    answer, truth = (
        Counter(tuple((str(at), comparable(value)) for at, value in enumerate(row)) for row in rows)
        for rows in (ours, theirs)
    )
    if not truth:
        raise BenchError(f"{feature.name} gives no rows, so checks nothing")
    answers.require_truth(f"isobar, on {feature.name},", answer, truth)


def comparable(value: object) -> object:
    """A value of DuckDB's, or one that isobar printed as JSON, in a form that both have."""
    match value:
        case float() | Decimal():
            return float(f"{float(value):.{FLOAT_DIGITS}g}")
        case datetime():
            return value.isoformat(" ", "milliseconds")
        case date():
            return value.isoformat()
        case list():
            return tuple(map(comparable, value))
        case dict():
            return tuple(map(comparable, value.values()))
        case _:
            return value
