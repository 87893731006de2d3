"""The `accuracy` benchmark: the experiments of the GATES paper, on one core."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from statistics import fmean, median

from isobar_bench.accuracy.host import HostMonitor
from isobar_bench.accuracy.miners import CLUSTREAM, ITEMSETS, Miner, unpack
from isobar_bench.accuracy.overload import (
    AccuracyParameter,
    Experiment,
    Reading,
    Settings,
    Sweep,
    has_settled,
    watch,
)
from isobar_bench.harness import plot
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs import sql, topologies, traces

# Multiples of the rate that full accuracy can carry, and shares of the range that are given up.
LOADS = [1.2, 1.6, 2.2, 3.0]
STARTS: dict[str, list[float]] = {"utilisation": [0, 1 / 3, 2 / 3, 1], "linear": [0]}
SWEEP = [0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1]
CHANGING_LOADS = [1.4, 2.6, 0.7]
# Bytes a second, and the time up to which each lasts. A link that has widened is found out slowly.
LINK_PHASES = [(3_000_000, 10), (300_000, 30), (600_000, 60), (3_000_000, 100)]
PHASE_SECONDS = 20
# The watch of a phase stops this early, so that its last reading is not of the next.
PHASE_MARGIN_SECONDS = 0.3
PHASE_HEADER = ("Median of the second half", "Its range", "Objective met", "Host slowdown")
COPIES = 1000
REPEAT_SECONDS = 600
TARGET_SPREAD = 0.1
TARGET_STEPS = 5
TARGET_SECONDS = 10
# As a share of the parameter's range.
TARGET_GAP = 0.15
SAMPLING = AccuracyParameter("SQL", "sampling rate", most_accurate=1.0, least_accurate=0.01)


def change_times(readings: Sequence[Reading]) -> list[float]:
    return [now.seconds for before, now in pairwise(readings) if now.value != before.value]


def line(readings: Iterable[Reading], *, is_baseline: bool = False) -> plot.Line:
    return plot.Line([(reading.seconds, reading.value) for reading in readings], is_baseline)


def run(options: Options) -> None:
    host = HostMonitor(REPEAT_SECONDS)
    panels = []
    last_panels = []
    experiments = [mining(options, miner, host) for miner in (CLUSTREAM, ITEMSETS)]
    for experiment in experiments:
        sweep = run_sweep(experiment)
        panels += converge(experiment, sweep, LOADS)
        last_panels.append(follow_rate(experiment, sweep))
    sampled = sampling(options, host)
    panels += converge(sampled, run_sweep(sampled), LOADS[-1:])
    print(host)
    plot.write(options.plots / "accuracy.svg", [*panels, *last_panels, follow_link(experiments[0])])


def mining(options: Options, miner: Miner, host: HostMonitor) -> Experiment:
    file = unpack(options, miner.data)
    folder = options.scratch / miner.job_name
    folder.mkdir()
    for copy in range(COPIES):
        (folder / f"{copy:04}").hardlink_to(file)

    def job(value: float) -> tuple[Path, Settings]:
        own = {"input": folder, "shards": 1, f"initial-{miner.name}": value}
        return miner.topology, miner.settings | own

    return Experiment(options, miner, job, host)


def sampling(options: Options, host: HostMonitor) -> Experiment:
    def job(value: float) -> tuple[Path, Settings]:
        file = options.scratch / "sampled.sql"
        file.write_text(sql.load("sampled", least=SAMPLING.least_accurate, initial=value))
        return file, {}

    return Experiment(options, SAMPLING, job, host)


def run_sweep(experiment: Experiment) -> Sweep:
    progress(f"accuracy: sweeping {experiment.parameter.job_name}")
    sweep = experiment.sweep(SWEEP)
    rows = [[f"{value:.3g}", f"{rate:,.0f}"] for value, rate in sweep]
    table(
        f"What {experiment.parameter.job_name} carries",
        (experiment.parameter.name, "Rows a second"),
        rows,
    )
    return sweep


def best_value(sweep: Sweep, rate: float) -> float:
    """The most accurate value that carries the rate, with a row's cost linear between two."""
    for (value, throughput), (next_value, next_throughput) in pairwise(sweep):
        if throughput >= rate:
            return value
        if next_throughput >= rate:
            share = (1 / throughput - 1 / rate) / (1 / throughput - 1 / next_throughput)
            return value + share * (next_value - value)
    return sweep[-1].value


def converge(experiment: Experiment, sweep: Sweep, loads: Sequence[float]) -> list[plot.Panel]:
    parameter = experiment.parameter
    rows = []
    panels = []
    for load in loads:
        rate = round(load * sweep[0].throughput)
        lines = []
        for policy, starts in STARTS.items():
            progress(f"accuracy: {parameter.job_name} at {rate:,} rows a second, by {policy}")
            runs = experiment.settle({"source.rate": rate, "accuracy.policy": policy}, starts)
            lines += [line(readings, is_baseline=policy == "linear") for readings in runs]
            ideal = best_value(sweep, rate)
            rows.append([f"{load:g}", policy, f"{ideal:.3g}", *convergence_cells(parameter, runs)])
            if load == LOADS[-1] and policy == "utilisation":
                print(gap_verdict(parameter, runs, ideal))
        title = f"{parameter.job_name}, {load:g} times the load"
        panels.append(plot.Panel(title, parameter.limits, lines))
    header = [
        "Load",
        "Policy",
        "Sweep",
        "Ends at",
        "Spread",
        "Steps",
        "Seconds",
        "Settled",
        "Target",
    ]
    table(f"{parameter.job_name}: where {parameter.name} settles, from each start", header, rows)
    return panels


def gap_verdict(
    parameter: AccuracyParameter, runs: Sequence[Sequence[Reading]], ideal: float
) -> str:
    gap = max(abs(readings[-1].value - ideal) for readings in runs)
    found = f"{gap / parameter.width:.0%} of the range, and {gap / ideal:.0%} of the value"
    settled = sum(map(has_settled, runs))
    case = f"{parameter.job_name} at {LOADS[-1]:g}x"
    claim = f"{case} holds its objective in {settled} of {len(runs)} runs"
    return verdict(
        f"{claim}, off the sweep by at most {found}; target {TARGET_GAP:.0%} of the range",
        settled == len(runs) and gap <= TARGET_GAP * parameter.width,
    )


def convergence_cells(parameter: AccuracyParameter, runs: Sequence[Sequence[Reading]]) -> list[str]:
    ends = [readings[-1].value for readings in runs]
    spread = (max(ends) - min(ends)) / parameter.width
    steps = fmean(len(change_times(readings)) for readings in runs)
    seconds = fmean(max([0, *change_times(readings)]) for readings in runs)
    settled = sum(map(has_settled, runs))
    is_met = (
        settled == len(runs)
        and spread <= TARGET_SPREAD
        and steps <= TARGET_STEPS
        and seconds < TARGET_SECONDS
    )
    return [
        ", ".join(f"{end:.3g}" for end in ends),
        f"{spread:.0%}",
        f"{steps:.1f}",
        f"{seconds:.1f}",
        f"{settled} of {len(runs)}",
        verdict(f"{TARGET_SPREAD:.0%}, {TARGET_STEPS} steps, {TARGET_SECONDS} s", is_met),
    ]


def phase_cells(phase: Sequence[Reading]) -> list[str]:
    late = phase[len(phase) // 2 :]
    values = [reading.value for reading in late]
    return [
        f"{median(values):.3g}",
        f"{min(values):.3g} to {max(values):.3g}",
        f"{fmean(reading.objective_met for reading in late):.0%}",
        f"{fmean(reading.slowdown for reading in late):.2f}x",
    ]


def follow_rate(experiment: Experiment, sweep: Sweep) -> plot.Panel:
    parameter = experiment.parameter
    rates = [round(load * sweep[0].throughput) for load in CHANGING_LOADS]
    points = {str(phase * PHASE_SECONDS): rate for phase, rate in enumerate(rates)}
    trace = traces.write(experiment.options.scratch / "trace.csv", points)
    with experiment.start(traces.settings(trace, peak=max(rates))) as job:
        ends = [(phase + 1) * PHASE_SECONDS - PHASE_MARGIN_SECONDS for phase in range(len(rates))]
        phases = [watch(job, experiment.host, end) for end in ends]
    rows = [
        [f"{load:g}", f"{best_value(sweep, rate):.3g}", *phase_cells(phase)]
        for load, rate, phase in zip(CHANGING_LOADS, rates, phases, strict=True)
    ]
    table(f"{parameter.job_name}: a changing rate", ("Load", "Sweep", *PHASE_HEADER), rows)
    title = f"{parameter.job_name}, loads of {', '.join(map(str, CHANGING_LOADS))}"
    return plot.Panel(title, parameter.limits, [line(chain(*phases))])


def follow_link(experiment: Experiment) -> plot.Panel:
    unthrottled = experiment.job
    experiment = replace(
        experiment, job=lambda value: (topologies.THROTTLED, unthrottled(value)[1])
    )
    file = experiment.options.scratch / "bandwidth"
    draft = file.with_suffix(".new")
    bandwidths = [bandwidth for bandwidth, _ in LINK_PHASES]
    file.write_text(str(bandwidths[0]))
    phases = []
    settings = {"source.rate": 200_000, **topologies.BOLT_SETTINGS, "bandwidth": file}
    with experiment.start(settings) as job:
        for bandwidth, end in LINK_PHASES:
            draft.write_text(str(bandwidth))
            draft.replace(file)
            phases.append(watch(job, experiment.host, end))
    rows = [
        [f"{bandwidth:,}", *phase_cells(phase)]
        for bandwidth, phase in zip(bandwidths, phases, strict=True)
    ]
    table("CluStream: a throttled link", ("Bytes a second", *PHASE_HEADER), rows)
    links = ", ".join(f"{bandwidth / 1e6:g}" for bandwidth in bandwidths)
    title = f"CluStream, links of {links} MB/s"
    return plot.Panel(title, experiment.parameter.limits, [line(chain(*phases))])
