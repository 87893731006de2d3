"""The `storm` benchmark: a word count of the same file on both engines."""

from pathlib import Path
from tempfile import mkdtemp

from isobar_bench import answers, isobar, process, text
from isobar_bench.display import megabytes, progress, summary, table, verdict
from isobar_bench.options import Options
from isobar_bench.process import Usage
from isobar_bench.storm import VERSION, Heap, Storm, Timing

TOPOLOGY = Path(__file__).resolve().parents[2] / "topologies" / "word-count.yaml"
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
    ours, unmerged = (
        min(
            (time_on_isobar(options, data, truth, merge=merge) for _ in range(options.runs)),
            key=lambda usage: usage.cpu_seconds,
        )
        for merge in (True, False)
    )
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
            heap_name(cost.heap) if isinstance(cost, Timing) else "",
        ]

    table(
        f"isobar and Storm {VERSION} counting {len(truth):,} distinct words"
        f" in {options.lines:,} lines, best of {options.runs}",
        HEADER,
        [
            row("isobar with checkpoints", ours),
            row("isobar, merge=false", unmerged),
            row(storm_name(acks=True), acked),
            row(storm_name(acks=False), unacked),
        ],
    )
    speed = acked.cpu_seconds / ours.cpu_seconds
    memory = acked.peak_rss_bytes / ours.peak_rss_bytes
    speed_target = verdict(f"{TARGET_SPEED_RATIO}x", speed >= TARGET_SPEED_RATIO)
    memory_target = verdict(f"{1 / TARGET_MEMORY_RATIO:.0%}", memory >= TARGET_MEMORY_RATIO)
    table(
        "isobar with checkpoints, relative to Storm's worker with acks",
        ["Measure", "Value", "Target"],
        [
            ["Lines per CPU second", f"{speed:.1f}x", speed_target],
            ["Peak memory", f"{1 / memory:.1%}", memory_target],
        ],
    )


def time_on_isobar(options: Options, data: Path, truth: answers.Answer, *, merge: bool) -> Usage:
    folder = Path(mkdtemp(dir=options.scratch))
    output = folder / "counts.jsonl"
    command = [str(options.isobar), "run", str(TOPOLOGY), "--set", f"input={data}"]
    command += ["--format", "jsonl", "--state-dir", mkdtemp(dir=folder)]
    command += ["--set", "execution.checkpointing.interval=1s", "--set", f"merge={merge}".lower()]
    usage = process.measure(command, environment=isobar.environment(folder), stdout=output)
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
        progress(f"word count: {storm_name(acks=acks)}, {heap_name(heap)}: {summary(timing)}")
        timings.append(timing)
    fastest = min(timings, key=lambda timing: timing.cpu_seconds)
    least_memory = min(timing.peak_rss_bytes for timing in timings)
    return Timing(fastest.heap, fastest.cpu_seconds, least_memory)


def storm_name(*, acks: bool) -> str:
    return "Storm with acks" if acks else "Storm without acks"


def heap_name(heap: Heap) -> str:
    return f"{heap.name.lower()} heap"
