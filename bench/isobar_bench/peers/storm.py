"""The `storm` benchmark: a word count of the same file on both engines."""

from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from isobar_bench.engines import isobar
from isobar_bench.engines.storm import VERSION, Heap, Storm, Timing
from isobar_bench.harness import answers, process
from isobar_bench.harness.display import megabytes, progress, summary, table, target_table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.harness.process import Usage
from isobar_bench.inputs import text, topologies

TARGET_SPEED_RATIO = 40
TARGET_MEMORY_RATIO = 5

HEADER = (
    "Engine",
    "Lines/CPU s",
    "CPU beside isobar",
    "Peak memory",
    "Memory beside isobar",
    "Fastest set-up",
)


def run(options: Options) -> None:
    storm = Storm(options.cache, options.scratch)
    data = text.cached_file(options.cache, options.lines)
    truth = text.true_counts(data)
    ours = best_on_isobar(options, topologies.WORD_COUNT, data, truth, merge="true")
    unmerged = best_on_isobar(options, topologies.WORD_COUNT, data, truth, merge="false")
    rust_example = replace(options, isobar=options.isobar.with_name("words"))
    by_the_row = best_on_isobar(rust_example, Path("word-count"), data, truth)
    progress(f"word count: isobar: {summary(ours)}")
    acked = best_on_storm(options, storm, data, truth, acks=True)
    unacked = best_on_storm(options, storm, data, truth, acks=False)

    def row(engine: str, cost: Usage | Timing) -> list[str]:
        return [
            engine,
            f"{options.lines / cost.cpu_seconds:,.0f}",
            f"{cost.cpu_seconds / ours.cpu_seconds:.1f}x",
            megabytes(cost.peak_rss_bytes),
            f"{cost.peak_rss_bytes / ours.peak_rss_bytes:.1f}x",
            str(cost.heap) if isinstance(cost, Timing) else "",
        ]

    table(
        f"isobar and Storm {VERSION} counting {len(truth):,} distinct words"
        f" in {options.lines:,} lines, best of {options.runs}",
        HEADER,
        [
            row("isobar with checkpoints", ours),
            row("isobar, merge=false", unmerged),
            row("isobar, Rust bolts by the row", by_the_row),
            row(storm_name(acks=True), acked),
            row(storm_name(acks=False), unacked),
        ],
    )
    speed = acked.cpu_seconds / ours.cpu_seconds
    memory = acked.peak_rss_bytes / ours.peak_rss_bytes
    speed_target = verdict(f"{TARGET_SPEED_RATIO}x", speed >= TARGET_SPEED_RATIO)
    memory_target = verdict(f"{1 / TARGET_MEMORY_RATIO:.0%}", memory >= TARGET_MEMORY_RATIO)
    target_table(
        "isobar with checkpoints, relative to Storm's worker with acks",
        [
            ["Lines per CPU second", f"{speed:.1f}x", speed_target],
            ["Peak memory", f"{1 / memory:.1%}", memory_target],
        ],
    )


def best_on_isobar(
    options: Options, topology: Path, data: Path, truth: answers.Answer, **variables: str
) -> Usage:
    settings = {"input": data, "execution.checkpointing.interval": "1s", **variables}
    usages = (time_on_isobar(options, topology, settings, truth) for _ in range(options.runs))
    return min(usages, key=lambda usage: usage.cpu_seconds)


def time_on_isobar(
    options: Options, topology: Path, settings: dict[str, object], truth: answers.Answer
) -> Usage:
    job = isobar.prepare_topology(options, topology, settings)
    output = job.folder / "counts.jsonl"
    command = [*job.command, "--format", "jsonl", "--state-dir", mkdtemp(dir=job.folder)]
    usage = process.measure(command, environment=job.environment, stdout=output)
    answers.require_truth("isobar", answers.read(output), truth)
    return usage


def best_on_storm(
    options: Options, storm: Storm, data: Path, truth: answers.Answer, *, acks: bool
) -> Timing:
    """Storm is credited with its least CPU and its least memory, even if no one heap has both."""
    timings = []
    for heap in Heap:
        timing = storm.time(
            data, truth, heap, acks=acks, warmups=options.warmups, runs=options.runs
        )
        progress(f"word count: {storm_name(acks=acks)}, {heap}: {summary(timing)}")
        timings.append(timing)
    fastest = min(timings, key=lambda timing: timing.cpu_seconds)
    least_memory = min(timing.peak_rss_bytes for timing in timings)
    return Timing(fastest.heap, fastest.cpu_seconds, least_memory)


def storm_name(*, acks: bool) -> str:
    return "Storm with acks" if acks else "Storm without acks"
