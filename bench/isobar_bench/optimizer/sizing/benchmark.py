"""The `sizing` benchmark: `learned`, `rates` and fixed configurations on the real engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median_low

from isobar_bench.harness.display import progress
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables, traces
from isobar_bench.inputs.traces import Trace
from isobar_bench.optimizer.configuration import Configuration
from isobar_bench.optimizer.sizing import trial
from isobar_bench.optimizer.sizing.report import (
    SteadyResult,
    TraceResult,
    ranked,
    show_replays,
    show_steady,
)
from isobar_bench.optimizer.sizing.trial import OBJECTIVE, Trial, pooled
from isobar_bench.optimizer.sizing.workloads import WORKLOADS, Workload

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
TRACES_PER_WORKLOAD = 8
# A checkpoint would fall into some of the short runs and not into others.
NO_CHECKPOINTS = {"execution.checkpointing.interval": "1 h"}


@dataclass
class TimeBudget:
    """What is left for fixed configurations that fail on a trace."""

    seconds: float


def run(options: Options) -> None:
    folder = tables.folder(options, "load-traces")
    excerpts = [
        traces.compress(folder, name, options.seconds, options.scratch) for name in traces.EXCERPTS
    ]
    left_out = len(WORKLOADS.keys() - set(options.workloads))
    budget = TimeBudget((SPARE_TRACES + left_out * TRACES_PER_WORKLOAD) * options.seconds)
    for name in options.workloads:
        workload = WORKLOADS[name]
        rate = workload.rate or rate_for_a_core(options, workload)
        low = steady(options, workload, round(LOW_SHARE * rate))
        high = steady(options, workload, rate)
        title = f"{workload.title}, with a p99 objective of {OBJECTIVE}"
        show_steady(title, [low, high])
        replays = {trace.name: replay(options, workload, trace, high, budget) for trace in excerpts}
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


def steady(options: Options, workload: Workload, rate: int) -> SteadyResult:
    run_trial = partial(at_rate, options, workload, rate)
    grid = ranked([run_trial(SCREENING_SECONDS, candidate) for candidate in workload.grid(rate)])
    return compare_finalists(
        rate, grid, partial(run_trial, STEADY_SECONDS), STEADY_ROUNDS * workload.repeats
    )


def compare_finalists(
    rate: int, grid: Sequence[Trial], run_trial: Callable[[str | Configuration], Trial], rounds: int
) -> SteadyResult:
    """If no finalist holds any more, the next of the grid meet `learned` afresh."""
    failed: list[Trial] = []
    while True:
        sizings = ["learned", *(trial.sizing for trial in grid[:FINALISTS])]
        grid = grid[FINALISTS:]
        learned, *finalists = in_turns(sizings, run_trial, rounds)
        if any(trial.holds for trial in finalists) or not any(trial.holds for trial in grid):
            return SteadyResult(rate, learned, [*finalists, *failed], list(grid))
        failed += finalists


def at_rate(
    options: Options, workload: Workload, rate: int, seconds: float, sizing: str | Configuration
) -> Trial:
    progress(f"sizing: {workload.file.name} at {rate:,} rows a second, {sizing}")
    load = {"source.rate": rate, **NO_CHECKPOINTS}
    warm_up = WARM_UP_SECONDS if isinstance(sizing, Configuration) else LEARNING_SECONDS
    return trial.measure(options, workload, sizing, load, warm_up=warm_up, seconds=seconds)


def replay(
    options: Options, workload: Workload, trace: Trace, high: SteadyResult, budget: TimeBudget
) -> TraceResult:
    measure = partial(trial.measure, options, workload, warm_up=0, seconds=options.seconds)

    def run_trial(sizing: str | Configuration, may_give_up: bool = False) -> Trial:
        progress(f"sizing: {workload.file.name} on {trace.name}, {sizing}")
        return measure(sizing, trace.settings(high.rate), may_give_up=may_give_up)

    fixed = first_that_holds(
        [trial.sizing for trial in high.grid], run_trial, budget, options.seconds
    )
    learned, rates = in_turns(["learned", "rates"], run_trial, TRACE_ROUNDS * workload.repeats)
    return TraceResult(learned, rates, fixed)


def in_turns(
    sizings: Sequence[str | Configuration],
    run_trial: Callable[[str | Configuration], Trial],
    rounds: int,
) -> list[Trial]:
    """Every other round runs backwards, so that a drift favours none."""
    runs: list[list[Trial]] = [[] for _ in sizings]
    turns = list(zip(sizings, runs, strict=True))
    for _ in range(rounds):
        for sizing, own in turns:
            own.append(run_trial(sizing))
        turns.reverse()
    return [pooled(trials) for trials in runs]


def first_that_holds(
    candidates: Sequence[str | Configuration],
    run_trial: Callable[[str | Configuration, bool], Trial],
    budget: TimeBudget,
    seconds: float,
) -> Trial:
    """Or else the last that there was time for, which is run to its end."""
    while len(candidates) > 1 and budget.seconds >= seconds:
        result = run_trial(candidates[0], True)
        if result.holds:
            return result
        progress(f"sizing: it held the objective for {result.held:.1%} of the time")
        budget.seconds -= result.used.seconds
        candidates = candidates[1:]
    return run_trial(candidates[0], False)
