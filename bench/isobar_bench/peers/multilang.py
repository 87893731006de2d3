"""The `multilang` benchmark: the word count of `storm`, with one Python script splitting on both.

Both engines track each line until it is acked, and both are charged for the subprocess.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from isobar_bench.engines import isobar
from isobar_bench.engines.storm import VERSION, Heap, Storm, Timing
from isobar_bench.harness import answers, process
from isobar_bench.harness.display import progress, table
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import text, topologies
from isobar_bench.inputs.topologies import BOLT_SETTINGS

# A line costs over ten times as much as in `storm`, so the input is shorter.
LINES_DIVISOR = 10

HEADER = ("Engine", "Lines/CPU s", "CPU beside isobar", "Subprocess CPU s", "Engine CPU s")


@dataclass(frozen=True)
class Cost:
    """`cpu_seconds` includes the subprocess's."""

    cpu_seconds: float
    subprocess_cpu_seconds: float


def run(options: Options) -> None:
    storm = Storm(options.cache, options.scratch)
    lines = max(1, options.lines // LINES_DIVISOR)
    data = text.cached_file(options.cache, lines)
    truth = text.true_counts(data)
    our_costs = (time_on_isobar(options, data, truth) for _ in range(options.runs))
    ours = min(our_costs, key=lambda cost: cost.cpu_seconds)
    progress(f"multilang: isobar: {ours.cpu_seconds:.2f} CPU s")
    timings = [time_on_storm(options, storm, data, truth, heap) for heap in Heap]
    theirs = min(timings, key=lambda timing: timing.cpu_seconds)

    def row(engine: str, cost: Cost | Timing) -> list[str]:
        return [
            engine,
            f"{lines / cost.cpu_seconds:,.0f}",
            f"{cost.cpu_seconds / ours.cpu_seconds:.1f}x",
            f"{cost.subprocess_cpu_seconds:.2f}",
            f"{cost.cpu_seconds - cost.subprocess_cpu_seconds:.2f}",
        ]

    table(
        f"isobar and Storm {VERSION} counting the words that a Python bolt finds"
        f" in {lines:,} lines, best of {options.runs}",
        HEADER,
        [row("isobar with checkpoints", ours), row(f"Storm with acks, {theirs.heap}", theirs)],
    )


def time_on_isobar(options: Options, data: Path, truth: answers.Answer) -> Cost:
    """isobar reaps the subprocess, so the usage that it leaves includes the subprocess's."""
    cpu_file = Path(mkdtemp(dir=options.scratch), "cpu")
    settings = {"input": data, "cpu_file": cpu_file, "execution.checkpointing.interval": "1s"}
    job = isobar.prepare_topology(
        options, topologies.MULTILANG_WORD_COUNT, settings | BOLT_SETTINGS
    )
    output = job.folder / "counts.jsonl"
    command = [*job.command, "--format", "jsonl", "--state-dir", mkdtemp(dir=job.folder)]
    usage = process.measure(command, environment=job.environment, stdout=output)
    answers.require_truth("isobar", answers.read(output), truth)
    if not cpu_file.exists():
        raise BenchError("isobar's subprocess did not end by itself, and left no CPU time")
    subprocess_seconds = float(cpu_file.read_text())
    if usage.cpu_seconds <= subprocess_seconds:
        raise BenchError("isobar did not reap its subprocess, whose CPU is therefore not counted")
    return Cost(usage.cpu_seconds, subprocess_seconds)


def time_on_storm(
    options: Options, storm: Storm, data: Path, truth: answers.Answer, heap: Heap
) -> Timing:
    # Storm's passes share one subprocess, so the worker reads its CPU from outside.
    splitter = [
        str(BOLT_SETTINGS["python"]),
        "-I",
        str(BOLT_SETTINGS["bolts"]),
        "split",
        os.devnull,
    ]
    timing = storm.time(
        data, truth, heap, acks=True, warmups=options.warmups, runs=options.runs, splitter=splitter
    )
    progress(f"multilang: Storm, {heap}: {timing.cpu_seconds:.2f} CPU s")
    return timing
