"""The `sizing` benchmark: the machines that each policy holds under real load traces."""

from collections.abc import Sequence
from math import inf

from isobar_bench.harness.display import progress
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables, traces
from isobar_bench.optimizer.sizing import playback, report, scores, workloads
from isobar_bench.optimizer.sizing.policies import POLICIES, attempts
from isobar_bench.optimizer.sizing.scores import TARGET_HELD, Score
from isobar_bench.optimizer.sizing.workloads import Workload


def run(options: Options) -> None:
    folder = tables.folder(options, "load-traces")
    if options.seconds < 2:
        raise BenchError("a trace needs --seconds of at least 2")
    for name in options.workloads:
        with workloads.prepare(options, name) as workload:
            for trace in dict.fromkeys(options.traces):
                rates = traces.rates(folder, trace, options.seconds, workload.peak)
                results = {
                    policy: best_run(options, workload, trace, policy, rates)
                    for policy in dict.fromkeys(options.policies or POLICIES)
                }
                title = f"{name} on {trace}: {len(rates)} s, up to {max(rates):,} rows a second"
                report.show(title, results, scores.oracle(workload.capacities, rates))


def best_run(
    options: Options, workload: Workload, trace: str, policy: str, rates: Sequence[int]
) -> Score:
    """That of the first settings that hold, or else of the last, which are never given up."""
    choices = attempts(policy, workload.job, max(scores.oracle(workload.capacities, rates)))
    load = {float(second): rate for second, rate in enumerate(rates)}
    tried = []
    for number, attempt in enumerate(choices, start=1):
        name = f"{workload.name}-{trace}-{policy}" + (f"-{number}" if attempt.label else "")
        most_missed = inf if attempt is choices[-1] else (1 - TARGET_HELD) * len(rates)
        with playback.start(options, workload, name, attempt, load) as played:
            is_whole = played.play_until(len(rates), most_missed=most_missed)
        tried.append(attempt.label)
        label = f"{name} ({attempt.label})" if attempt.label else name
        score = Score(
            tried,
            held=scores.held(played.report),
            missed_seconds=played.missed_seconds,
            machine_seconds=played.machine_seconds,
            moves=scores.moves(played.report),
            capacity_errors=scores.capacity_errors(played.report, workload.capacities),
        )
        if not is_whole:
            progress(f"sizing: {label}: given up after {played.ticks[-1].seconds:g} s")
            continue
        progress(
            f"sizing: {label}: held {score.held:.1%}, {score.machine_seconds:.0f} machine-seconds, "
            f"{score.moves} moves, capacity error {report.describe_error(score) or 'unknown'}"
        )
        if score.holds:
            break
    return score
