"""The `duckdb` benchmark: the same final answers from a batch engine, and a scan of the input."""

from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from isobar_bench.engines import duckdb, isobar
from isobar_bench.harness import answers, plot, process
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs import flights, nexmark, sql

TARGET = 1.0
# These write files, follow a clock, or break ties by arrival, which a batch does not have.
NO_BATCH_ANSWER = {"q6", "q10", "q12", "q13", "q18", "q19"}


@dataclass(frozen=True)
class Case:
    """A query's scripts: `timed` on isobar, `select` on DuckDB, and `answered` on both."""

    name: str
    input: Path
    rows: int
    timed: str
    select: str
    answered: str


@dataclass(frozen=True)
class CpuSeconds:
    isobar: float
    duckdb: float
    scan: float


def run(options: Options) -> None:
    rows = []
    ratios = {}
    for case in cases(options):
        progress(f"duckdb: {case.name}")
        truth = duckdb.answer(case.answered)
        answers.require_truth(
            f"isobar, on {case.name},", isobar.answer(options, case.answered), truth
        )
        rounds = [measure(options, case) for _ in range(options.runs)]
        ours = min(seconds.isobar for seconds in rounds)
        theirs = min(seconds.duckdb for seconds in rounds)
        scan = min(seconds.scan for seconds in rounds)
        ratios[case.name] = ours / theirs
        cells = (f"{seconds:.2f}" for seconds in (ours, theirs, scan))
        rows.append([case.name, *cells, f"{ours / theirs:.2f}x", f"{truth.total():,}"])
    table(
        f"CPU seconds of isobar and DuckDB {duckdb.VERSION}, best of {options.runs}",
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
        select = sql.bare_select(query, data)
        found.append(Case(query, data, options.rows, sql.timed(query, data), select, select))
    events = nexmark.event_files(options)
    for query in options.nexmark_queries:
        if query in NO_BATCH_ANSWER:
            continue
        select = nexmark.over_file(query, events.timed, options.scratch)
        answered = nexmark.over_file(query, events.answered, options.scratch)
        timed = nexmark.discarding(select)
        found.append(Case(query, events.timed, options.events, timed, select, answered))
    return found


def measure(options: Options, case: Case) -> CpuSeconds:
    return CpuSeconds(
        isobar=isobar.run(options, case.timed, rows=case.rows).usage.cpu_seconds,
        duckdb=min(duckdb.cpu_seconds(case.select, load_once=once) for once in (False, True)),
        scan=process.measure(["wc", "-l", str(case.input)]).cpu_seconds,
    )
