"""The `flink` benchmark: the same SQL over the same file on both engines."""

from pathlib import Path

from isobar_bench.engines import isobar
from isobar_bench.engines.flink import Flink, Heap, Timing, Tuning
from isobar_bench.harness import answers
from isobar_bench.harness.display import megabytes, progress, summary, table
from isobar_bench.harness.options import Options
from isobar_bench.inputs import flights, sql

HEADER = (
    "Query",
    "isobar rows/CPU s",
    "Flink rows/CPU s",
    "Ratio",
    "isobar memory",
    "Flink memory",
    "Flink's fastest set-up",
    "Rows agreed",
)


def run(options: Options) -> None:
    flink = Flink(options.scratch)
    data = flights.cached_file(options.cache, options.rows)
    table(
        f"isobar and Flink {flink.version} on {options.rows:,} rows, best of {options.runs}",
        HEADER,
        [compare(options, flink, query, data) for query in options.queries],
    )


def compare(options: Options, flink: Flink, query: str, data: Path) -> list[str]:
    timed = sql.timed(query, data)
    ours = isobar.least_cpu(options, timed, rows=options.rows)
    progress(f"{query}: isobar: {summary(ours)}")
    # Flink is credited with its least CPU and its least memory, even if no one set-up has both.
    timings = time_on_flink(options, flink, query, timed)
    theirs = min(timings, key=lambda timing: timing.cpu_seconds)

    progress(f"{query}: comparing answers")
    select = sql.bare_select(query, data)
    answer = isobar.answer(options, select)
    answers.require_agreement(query, isobar=answer, flink=flink.answer(select, theirs.tuning))
    return [
        query,
        f"{options.rows / ours.cpu_seconds:,.0f}",
        f"{options.rows / theirs.cpu_seconds:,.0f}",
        f"{theirs.cpu_seconds / ours.cpu_seconds:.1f}x",
        megabytes(ours.peak_rss_bytes),
        megabytes(min(timing.peak_rss_bytes for timing in timings)),
        str(theirs.tuning),
        f"{answer.total():,}",
    ]


def tunings(query: str) -> list[Tuning]:
    """The set-ups worth trying. A filter has nothing to batch, and windows buffer regardless."""
    unbatched = [Tuning(heap) for heap in Heap]
    if query == "distinct":
        return [*unbatched, Tuning(Heap.LARGE, mini_batch=True)]
    return unbatched


def time_on_flink(options: Options, flink: Flink, query: str, script: str) -> list[Timing]:
    timings = []
    for tuning in tunings(query):
        timing = flink.time(script, tuning, warmups=options.warmups, runs=options.runs)
        progress(f"{query}: Flink, {tuning}: {summary(timing)}")
        timings.append(timing)
    return timings
