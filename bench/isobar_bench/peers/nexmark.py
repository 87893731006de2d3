"""The `nexmark` benchmark: the queries in `topologies/nexmark`, over one file, on both engines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from isobar_bench.engines import isobar
from isobar_bench.engines.flink import Flink, Heap, Timing, Tuning
from isobar_bench.harness import answers, plot
from isobar_bench.harness.display import Cost, megabytes, progress, table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs.nexmark import EventFiles, discarding, event_files, over_file

HEADER = (
    "Query",
    "isobar events/CPU s",
    "Flink events/CPU s",
    "Ratio",
    "isobar memory",
    "Flink memory",
    "Rows agreed",
)
TARGET_MEAN_RATIO = 8
TARGET_LEAST_RATIO = 3
TARGET_MEMORY_RATIO = 5
# Flink's memory is that of its leanest set-up among those which are this near its least CPU.
NEAR_FASTEST = 1.25
# Flink has no OVER window on an updating result.
NOT_ON_FLINK = {"q6"}
# Its windows follow the wall clock.
NOT_REPEATABLE = {"q12"}
# Their aggregates have no window, so Flink is tried with mini-batches too.
BATCHABLE = {"q4", "q15", "q16", "q17"}
LABELS_IN_Q13 = 10_000


@dataclass(frozen=True)
class Result:
    """`theirs` is None if Flink cannot run the query, and `agreed_rows` if none are compared."""

    query: str
    ours: Cost
    theirs: Cost | None
    agreed_rows: int | None

    def cells(self, events: int) -> list[str]:
        ours = self.ours
        theirs = self.theirs
        return [
            self.query,
            f"{events / ours.cpu_seconds:,.0f}",
            f"{events / theirs.cpu_seconds:,.0f}" if theirs else "",
            f"{theirs.cpu_seconds / ours.cpu_seconds:.1f}x" if theirs else "",
            megabytes(ours.peak_rss_bytes),
            megabytes(theirs.peak_rss_bytes) if theirs else "",
            "" if self.agreed_rows is None else f"{self.agreed_rows:,}",
        ]


def run(options: Options) -> None:
    flink = Flink(options.scratch)
    events = event_files(options)
    results = []
    for query in options.nexmark_queries:
        result = compare(options, flink, query, events)
        progress("  ".join(result.cells(options.events)))
        results.append(result)
    title = f"Nexmark on isobar and Flink {flink.version}: {options.events:,} events"
    rows = [result.cells(options.events) for result in results]
    table(f"{title}, best of {options.runs}", HEADER, rows)
    show_targets(options, results)


def compare(options: Options, flink: Flink, query: str, events: EventFiles) -> Result:
    script = over_file(query, events.timed, options.scratch)
    rows_read = options.events + (LABELS_IN_Q13 if query == "q13" else 0)
    ours = isobar.least_cpu(options, discarding(script), rows=rows_read)
    if query in NOT_ON_FLINK:
        return Result(query, ours, theirs=None, agreed_rows=None)
    theirs = best_on_flink(options, flink, query, script)
    if query in NOT_REPEATABLE:
        return Result(query, ours, theirs, agreed_rows=None)
    return Result(query, ours, theirs, agreed_rows(options, flink, query, events.answered))


def best_on_flink(options: Options, flink: Flink, query: str, script: str) -> Timing:
    timings = [
        flink.time(for_flink(script), tuning, warmups=options.warmups, runs=options.runs)
        for tuning in tunings(query)
    ]
    fastest = min(timings, key=lambda timing: timing.cpu_seconds)
    cpu_limit = NEAR_FASTEST * fastest.cpu_seconds
    memory = min(timing.peak_rss_bytes for timing in timings if timing.cpu_seconds <= cpu_limit)
    return Timing(fastest.tuning, fastest.cpu_seconds, memory)


def show_targets(options: Options, results: Sequence[Result]) -> None:
    ratios = {}
    over_memory = []
    for result in results:
        if result.theirs is None:
            continue
        ratios[result.query] = result.theirs.cpu_seconds / result.ours.cpu_seconds
        if result.ours.peak_rss_bytes * TARGET_MEMORY_RATIO > result.theirs.peak_rss_bytes:
            over_memory.append(result.query)
    if not ratios:
        return
    mean = geometric_mean(ratios.values())
    mean_target = f"Geometric mean {mean:.1f}x, target {TARGET_MEAN_RATIO}x"
    print(verdict(mean_target, mean >= TARGET_MEAN_RATIO))
    least = min(ratios.values())
    print(verdict(f"Least {least:.1f}x, target {TARGET_LEAST_RATIO}x", least >= TARGET_LEAST_RATIO))
    print(verdict(f"A fifth of the memory, in all but {over_memory}", not over_memory))
    title = "Events per CPU second, as a multiple of Flink's"
    plot.bars(options.plots / "nexmark.svg", title, ratios, TARGET_MEAN_RATIO)


def tunings(query: str) -> list[Tuning]:
    batching = (False, True) if query in BATCHABLE else (False,)
    return [Tuning(heap, mini_batch) for mini_batch in batching for heap in Heap]


def for_flink(script: str) -> str:
    """Flink can look nothing up in a generated table, so it gets the same result by a join."""
    script = re.sub(r"FOR SYSTEM_TIME AS OF \S+", "", script)
    return f"CREATE FUNCTION COUNT_CHAR AS 'CountChar';\n{script}"


def agreed_rows(options: Options, flink: Flink, query: str, events: Path) -> int:
    select = re.sub(r"INSERT INTO \w+", "", over_file(query, events, options.scratch))
    answer = isobar.answer(options, select)
    theirs = flink.answer(for_flink(select), Tuning(Heap.LARGE))
    answers.require_agreement(query, isobar=answer, flink=theirs)
    return answer.total()
