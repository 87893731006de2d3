"""The `breadth` benchmarks: one feature at a time beside DuckDB, at two sizes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from decimal import Decimal
from statistics import geometric_mean

from isobar_bench.harness import answers
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import features
from isobar_bench.inputs.features import Feature
from isobar_bench.peers.stores import Stores
from isobar_bench.peers.trial import Cost, Trial

TARGET_MEAN = 1.5
TARGET_WORST = 5.0
TARGET_GROWTH = 1.5
# Answers are compared on this many rows, and floats to this many digits.
ANSWERED_ROWS = 20_000
FLOAT_DIGITS = 9


def run(options: Options) -> None:
    compare(options, features.load("breadth"))


def run_held_out(options: Options) -> None:
    compare(options, features.load("breadth-held-out"))


def compare(options: Options, all_features: list[Feature]) -> None:
    chosen = [each for each in all_features if each.name in (options.features or [each.name])]
    if not chosen:
        raise BenchError(f"no feature is named {', '.join(options.features)}")
    rows = []
    ratios = []
    growths = []
    with ExitStack() as servers:
        stores = Stores(options, servers)
        for feature in chosen:
            progress(f"breadth: {feature.name}")
            beside = ["", "", ""]
            if feature.has_peer:
                with prepared(options, stores, feature, ANSWERED_ROWS) as answered:
                    require_same_answer(feature, answered)
            with prepared(options, stores, feature, options.rows // 10) as small:
                at_a_tenth = least_cost(options, small)
            with prepared(options, stores, feature, options.rows) as large:
                ours = least_cost(options, large)
                if feature.has_peer:
                    theirs = min(large.duckdb_seconds() for _ in range(options.runs))
                    ratios.append(ours.cpu_seconds / theirs)
                    beside = [f"{theirs:.3f}", f"{ratios[-1]:.2f}x", f"{large.final_rows():,}"]
            growths.append(ours.seconds_a_row / at_a_tenth.seconds_a_row)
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


@contextmanager
def prepared(options: Options, stores: Stores, feature: Feature, rows: int) -> Iterator[Trial]:
    with ExitStack() as endings:
        yield Trial(options, stores, feature, rows, endings)


def least_cost(options: Options, trial: Trial) -> Cost:
    costs = (trial.isobar_cost() for _ in range(options.runs))
    return min(costs, key=lambda cost: cost.cpu_seconds)


def require_same_answer(feature: Feature, trial: Trial) -> None:
    answer, truth = (
        Counter(tuple((str(at), comparable(value)) for at, value in enumerate(row)) for row in rows)
        for rows in (trial.isobar_rows(), trial.duckdb_rows())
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
