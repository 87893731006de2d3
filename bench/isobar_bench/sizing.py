"""The `sizing` benchmark: `learned`, `rates` and fixed configurations on the real engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median_low

from isobar_bench import tables, traces, trial
from isobar_bench.configuration import Configuration
from isobar_bench.display import progress
from isobar_bench.errors import BenchError
from isobar_bench.options import Options
from isobar_bench.savings import Replay, Steady, ranked, show_replays, show_steady
from isobar_bench.traces import Trace
from isobar_bench.trial import OBJECTIVE, Trial, pooled
from isobar_bench.workloads import WORKLOADS, Workload

LOW_SHARE = 0.2
PROBE_RATE = 500_000
PROBES = 5
HIGH_CORES = 0.9
WARM_UP_SECONDS = 1.5
# A worker with tasks is given back only after it has been spare for 15 s.
LEARNING_SECONDS = 20
SCREENING_SECONDS = 4
STEADY_SECONDS = 8
# A shared host's speed wanders, so what is compared takes turns, and the means count.
FINALISTS = 2
STEADY_ROUNDS = 3
TRACE_ROUNDS = 2
# The benchmark's time for fixed configurations that fail on a trace, in lengths of a trace,
# and what each workload that is left out adds to it.
SPARE_TRACES = 2
TRACES_A_WORKLOAD = 8
# A checkpoint would fall into some of the short runs and not into others.
NO_CHECKPOINTS = {"execution.checkpointing.interval": "1 h"}


@dataclass
class Spare:
    seconds: float


def run(options: Options) -> None:
    folder = tables.folder(options, "load-traces")
    stretches = [
        traces.compress(folder, name, options.seconds, options.scratch) for name in traces.STRETCHES
    ]
    left_out = len(WORKLOADS.keys() - set(options.workloads))
    spare = Spare((SPARE_TRACES + left_out * TRACES_A_WORKLOAD) * options.seconds)
    for name in options.workloads:
        workload = WORKLOADS[name]
        rate = workload.rate or rate_for_a_core(options, workload)
        low, high = (steady(options, workload, it) for it in (round(LOW_SHARE * rate), rate))
        title = f"{workload.title}, with a p99 objective of {OBJECTIVE}"
        show_steady(title, [low, high])
        replays = {it.name: replay(options, workload, it, high, spare) for it in stretches}
        show_replays(f"{title} and {rate:,} rows in the busiest of {options.seconds} s", replays)


def rate_for_a_core(options: Options, workload: Workload) -> int:
    """The first probes come near the answer, where fixed costs no longer distort it."""

    def estimate(rate: int) -> int:
        probe = at_rate(options, workload, rate, STEADY_SECONDS, workload.grid(rate)[0])
        if not probe.rate:
            raise BenchError(f"{workload.file.name} read no rows")
        return round(float(f"{HIGH_CORES * probe.rate / probe.used.cores:.2g}"))

    near = estimate(estimate(PROBE_RATE))
    return median_low(estimate(near) for _ in range(PROBES))


def steady(options: Options, workload: Workload, rate: int) -> Steady:
    play = partial(at_rate, options, workload, rate)
    grid = ranked([play(SCREENING_SECONDS, it) for it in workload.grid(rate)])
    return finals(rate, grid, partial(play, STEADY_SECONDS), STEADY_ROUNDS * workload.repeats)


def finals(
    rate: int, grid: Sequence[Trial], play: Callable[[str | Configuration], Trial], rounds: int
) -> Steady:
    """If no finalist holds any more, the next of the grid meet `learned` afresh."""
    failed: list[Trial] = []
    while True:
        sizings, grid = ["learned", *(it.sizing for it in grid[:FINALISTS])], grid[FINALISTS:]
        learned, *finalists = in_turns(sizings, play, rounds)
        if any(it.holds for it in finalists) or not any(it.holds for it in grid):
            return Steady(rate, learned, [*finalists, *failed], list(grid))
        failed += finalists


def at_rate(
    options: Options, workload: Workload, rate: int, seconds: float, sizing: str | Configuration
) -> Trial:
    progress(f"sizing: {workload.file.name} at {rate:,} rows a second, {sizing}")
    load = {"source.rate": rate, **NO_CHECKPOINTS}
    warm_up = WARM_UP_SECONDS if isinstance(sizing, Configuration) else LEARNING_SECONDS
    return trial.measure(options, workload, sizing, load, warm_up=warm_up, seconds=seconds)


def replay(
    options: Options, workload: Workload, trace: Trace, high: Steady, spare: Spare
) -> Replay:
    measure = partial(trial.measure, options, workload, warm_up=0, seconds=options.seconds)

    def play(sizing: str | Configuration, may_give_up: bool = False) -> Trial:
        progress(f"sizing: {workload.file.name} on {trace.name}, {sizing}")
        return measure(sizing, trace.settings(high.rate), may_give_up=may_give_up)

    fixed = first_that_holds([it.sizing for it in high.grid], play, spare, options.seconds)
    learned, rates = in_turns(["learned", "rates"], play, TRACE_ROUNDS * workload.repeats)
    return Replay(learned, rates, fixed)


def in_turns(
    sizings: Sequence[str | Configuration],
    play: Callable[[str | Configuration], Trial],
    rounds: int,
) -> list[Trial]:
    """Every other round runs backwards, so that a drift favours none."""
    runs: list[list[Trial]] = [[] for _ in sizings]
    turns = list(zip(sizings, runs, strict=True))
    for _ in range(rounds):
        for sizing, own in turns:
            own.append(play(sizing))
        turns.reverse()
    return [pooled(it) for it in runs]


def first_that_holds(
    candidates: Sequence[str | Configuration],
    play: Callable[[str | Configuration, bool], Trial],
    spare: Spare,
    seconds: float,
) -> Trial:
    """Or else the last that there was time for, which is played to its end."""
    while len(candidates) > 1 and spare.seconds >= seconds:
        played = play(candidates[0], True)
        if played.holds:
            return played
        progress(f"sizing: it held the objective for {played.held:.1%} of the time")
        spare.seconds -= played.used.seconds
        candidates = candidates[1:]
    return play(candidates[0], False)
