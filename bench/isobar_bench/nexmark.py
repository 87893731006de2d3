"""The `nexmark` benchmark: the queries in `topologies/nexmark`, over one file, on both engines."""

import re
from pathlib import Path
from statistics import geometric_mean

from isobar_bench import answers, isobar, plot, scripts
from isobar_bench.display import megabytes, progress, table, verdict
from isobar_bench.flink import Flink, Heap, Tuning
from isobar_bench.options import Options

FOLDER = Path(__file__).parents[2] / "topologies" / "nexmark"
QUERIES = tuple(f"q{number}" for number in range(24))
HEADER = (
    "Query",
    "isobar events/CPU s",
    "Flink events/CPU s",
    "Ratio",
    "isobar memory",
    "Flink memory",
    "Rows agreed",
)
TARGET_MEAN, TARGET_LEAST, TARGET_MEMORY = 8, 3, 5
# Flink's memory is that of its leanest set-up among those which are this near its least CPU.
NEAR = 1.25
EVENTS_A_SECOND = 10_000
# Flink is slow to hand results back, so answers are compared over fewer events. These come at a
# tenth of the rate, to span as many windows.
ANSWERED_EVENTS = 100_000
# Flink has no OVER window on an updating result.
NOT_ON_FLINK = {"q6"}
# Its windows follow the wall clock.
NOT_REPEATABLE = {"q12"}
# Their aggregates have no window, so Flink is tried with mini-batches too.
BATCHABLE = {"q4", "q15", "q16", "q17"}
LABELS_IN_Q13 = 10_000


def run(options: Options) -> None:
    flink = Flink(options.scratch)
    timed, answered = event_files(options)
    rows, ratios, hungry = [], {}, []
    for query in options.nexmark_queries:
        script = over_file(query, timed, options.scratch)
        read = options.events + (LABELS_IN_Q13 if query == "q13" else 0)
        ours = isobar.least_cpu(options, discarding(script), rows=read)
        row = [query, f"{options.events / ours.cpu_seconds:,.0f}", "", ""]
        row += [megabytes(ours.peak_rss_bytes), "", ""]
        if query not in NOT_ON_FLINK:
            timings = [
                flink.time(for_flink(script), it, warmups=options.warmups, runs=options.runs)
                for it in tunings(query)
            ]
            theirs = min(timings, key=lambda timing: timing.cpu_seconds)
            ratios[query] = theirs.cpu_seconds / ours.cpu_seconds
            row[2:4] = f"{options.events / theirs.cpu_seconds:,.0f}", f"{ratios[query]:.1f}x"
            near = (it for it in timings if it.cpu_seconds <= NEAR * theirs.cpu_seconds)
            memory = min(timing.peak_rss_bytes for timing in near)
            row[5] = megabytes(memory)
            hungry += [query] if ours.peak_rss_bytes * TARGET_MEMORY > memory else []
        if query not in NOT_ON_FLINK | NOT_REPEATABLE:
            row[6] = f"{agreed_rows(options, flink, query, answered):,}"
        progress("  ".join(row))
        rows.append(row)
    title = f"Nexmark on isobar and Flink {flink.version}: {options.events:,} events"
    table(f"{title}, best of {options.runs}", HEADER, rows)
    if ratios:
        mean, least = geometric_mean(ratios.values()), min(ratios.values())
        print(verdict(f"Geometric mean {mean:.1f}x, target {TARGET_MEAN}x", mean >= TARGET_MEAN))
        print(verdict(f"Least {least:.1f}x, target {TARGET_LEAST}x", least >= TARGET_LEAST))
        print(verdict(f"A fifth of the memory, in all but {hungry}", not hungry))
        title = "Events per CPU second, as a multiple of Flink's"
        plot.bars(options.plots / "nexmark.svg", title, ratios, TARGET_MEAN)


def tunings(query: str) -> list[Tuning]:
    batching = (False, True) if query in BATCHABLE else (False,)
    return [Tuning(heap, mini_batch) for mini_batch in batching for heap in Heap]


def event_files(options: Options) -> tuple[Path, Path]:
    """The one that is timed, and the one that answers are compared over."""
    return (
        events_file(options, options.events, EVENTS_A_SECOND),
        events_file(options, ANSWERED_EVENTS, EVENTS_A_SECOND // 10),
    )


def events_file(options: Options, events: int, rate: int) -> Path:
    script = scripts.load("nexmark-events", events=events, rate=rate)
    return isobar.generate(options, script, "jsonl")


def over_file(query: str, events: Path, scratch: Path) -> str:
    def quoted(path: Path) -> str:
        return f"'{scripts.escape(path)}'"

    source = f"WITH ('connector' = 'filesystem', 'path' = {quoted(events)}, 'format' = 'json')"
    script = (FOLDER / f"{query}.sql").read_text(encoding="utf-8")
    script = re.sub(r"WITH \('connector' = 'nexmark'.*\)", lambda _: source, script)
    return script.replace("'nexmark-bids'", quoted(scratch / "bids"))


def discarding(script: str) -> str:
    """With the result of its last statement going to a blackhole, unless that writes files."""
    before, _, last = script.rstrip().rpartition(";\n")
    if "INSERT INTO" in last:
        return script
    return f"{before};\nCREATE TABLE sink WITH ('connector' = 'blackhole') AS {last}"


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
