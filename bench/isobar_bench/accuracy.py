"""The `accuracy` benchmark: the experiments of the GATES paper, on one core."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

from isobar_bench import plot, scripts, tables
from isobar_bench.display import progress, table, verdict
from isobar_bench.host import Host
from isobar_bench.miners import CLUSTREAM, ITEMSETS, Miner, unpack
from isobar_bench.options import Options
from isobar_bench.overload import Bench, Dial, Reading, Settings, Sweep, has_settled, watch

# Multiples of the rate that full accuracy can carry, and shares of the range that are given up.
LOADS = [1.2, 1.6, 2.2, 3.0]
STARTS: dict[str, list[float]] = {"utilisation": [0, 1 / 3, 2 / 3, 1], "linear": [0]}
SWEEP = [0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1]
CHANGING_LOADS = [1.4, 2.6, 0.7]
# Bytes a second, and the time up to which each lasts. A link that has widened is found out slowly.
LINK_PHASES = [(3_000_000, 10), (300_000, 30), (600_000, 60), (3_000_000, 100)]
PHASE_SECONDS = 20
FOLLOWED = ("Median of the second half", "Its range", "Objective met", "Host slowdown")
COPIES = 1000
REPEAT_SECONDS = 600
THROTTLED = Path(__file__).parents[1] / "topologies" / "throttled.yaml"
SAMPLING = Dial("SQL", "sampling rate", 1.0, 0.01)


def moves(readings: Sequence[Reading]) -> list[float]:
    return [now.seconds for before, now in pairwise(readings) if now.value != before.value]


def line(readings: Sequence[Reading], *, is_baseline: bool = False) -> plot.Line:
    return plot.Line([(it.seconds, it.value) for it in readings], is_baseline)


def run(options: Options) -> None:
    host, panels, last_panels = Host(REPEAT_SECONDS), [], []
    benches = [mining(options, miner, host) for miner in (CLUSTREAM, ITEMSETS)]
    for bench in benches:
        sweep = swept(bench)
        panels += converge(bench, sweep, LOADS)
        last_panels.append(follow_rate(bench, sweep))
    sampled = sampling(options, host)
    panels += converge(sampled, swept(sampled), LOADS[-1:])
    print(host)
    plot.write(options.plots / "accuracy.svg", [*panels, *last_panels, follow_link(benches[0])])


def mining(options: Options, miner: Miner, host: Host) -> Bench:
    file, folder = unpack(options, miner.data), options.scratch / miner.name
    folder.mkdir()
    for copy in range(COPIES):
        (folder / f"{copy:04}").hardlink_to(file)

    def job(value: float) -> tuple[Path, Settings]:
        own = {"input": folder, "shards": 1, f"initial-{miner.parameter}": value}
        return miner.topology, miner.settings | own

    return Bench(options, miner, job, host)


def sampling(options: Options, host: Host) -> Bench:
    def job(value: float) -> tuple[Path, Settings]:
        file = options.scratch / "sampled.sql"
        file.write_text(scripts.load("sampled", least=SAMPLING.least_accurate, initial=value))
        return file, {}

    return Bench(options, SAMPLING, job, host)


def swept(bench: Bench) -> Sweep:
    progress(f"accuracy: sweeping {bench.dial.name}")
    sweep = bench.sweep(SWEEP)
    rows = [[f"{value:.3g}", f"{rate:,.0f}"] for value, rate in sweep]
    table(f"What {bench.dial.name} carries", (bench.dial.parameter, "Rows a second"), rows)
    return sweep


def best(sweep: Sweep, rate: float) -> float:
    """The most accurate value that carries the rate, with a row's cost linear between two."""
    for (value, carried), (next_value, next_carried) in pairwise(sweep):
        if carried >= rate:
            return value
        if next_carried >= rate:
            share = (1 / carried - 1 / rate) / (1 / carried - 1 / next_carried)
            return value + share * (next_value - value)
    return sweep[-1][0]


def converge(bench: Bench, sweep: Sweep, loads: Sequence[float]) -> list[plot.Panel]:
    dial, rows, panels = bench.dial, [], []
    for load in loads:
        rate, lines = round(load * sweep[0][1]), []
        for policy, starts in STARTS.items():
            progress(f"accuracy: {dial.name} at {rate:,} rows a second, by {policy}")
            runs = bench.settle({"source.rate": rate, "accuracy.policy": policy}, starts)
            lines += [line(it, is_baseline=policy == "linear") for it in runs]
            rows.append([f"{load:g}", policy, f"{best(sweep, rate):.3g}", *judge(dial, runs)])
            if (load, policy) == (LOADS[-1], "utilisation"):
                print(near_the_best(dial, runs, best(sweep, rate)))
        panels.append(plot.Panel(f"{dial.name}, {load:g} times the load", dial.limits, lines))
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
    table(f"{dial.name}: where {dial.parameter} settles, from each start", header, rows)
    return panels


def near_the_best(dial: Dial, runs: Sequence[Sequence[Reading]], ideal: float) -> str:
    gap = max(abs(it[-1].value - ideal) for it in runs)
    found = f"{gap / dial.width:.0%} of the range, and {gap / ideal:.0%} of the value"
    settled = sum(map(has_settled, runs))
    claim = f"{dial.name} at {LOADS[-1]:g}x holds its objective in {settled} of {len(runs)} runs"
    return verdict(
        f"{claim}, off the sweep by at most {found}; target 15% of the range",
        settled == len(runs) and gap <= 0.15 * dial.width,
    )


def judge(dial: Dial, runs: Sequence[Sequence[Reading]]) -> list[str]:
    ends = [it[-1].value for it in runs]
    spread, steps = (max(ends) - min(ends)) / dial.width, fmean(len(moves(it)) for it in runs)
    seconds = fmean(max([0, *moves(it)]) for it in runs)
    settled = sum(map(has_settled, runs))
    is_met = settled == len(runs) and spread <= 0.1 and steps <= 5 and seconds < 10
    return [
        ", ".join(f"{it:.3g}" for it in ends),
        f"{spread:.0%}",
        f"{steps:.1f}",
        f"{seconds:.1f}",
        f"{settled} of {len(runs)}",
        verdict("10%, 5 steps, 10 s", is_met),
    ]


def followed(phase: Sequence[Reading]) -> list[str]:
    late = phase[len(phase) // 2 :]
    values = [it.value for it in late]
    return [
        f"{median(values):.3g}",
        f"{min(values):.3g} to {max(values):.3g}",
        f"{fmean(it.objective_met for it in late):.0%}",
        f"{fmean(it.slowdown for it in late):.2f}x",
    ]


def follow_rate(bench: Bench, sweep: Sweep) -> plot.Panel:
    dial, rates = bench.dial, [round(load * sweep[0][1]) for load in CHANGING_LOADS]
    points = [{"timestamp": at * PHASE_SECONDS, "value": rate} for at, rate in enumerate(rates)]
    trace = tables.write(bench.options.scratch / "trace.csv", points)
    load = {"source.rate-trace": trace, "source.trace-peak": max(rates)}
    with bench.start(load) as job:
        ends = [(at + 1) * PHASE_SECONDS - 0.3 for at in range(len(rates))]
        phases = [watch(job, bench.host, end) for end in ends]
    rows = [
        [f"{load:g}", f"{best(sweep, rate):.3g}", *followed(it)]
        for load, rate, it in zip(CHANGING_LOADS, rates, phases, strict=True)
    ]
    table(f"{dial.name}: a changing rate", ("Load", "Sweep", *FOLLOWED), rows)
    title = f"{dial.name}, loads of {', '.join(map(str, CHANGING_LOADS))}"
    return plot.Panel(title, dial.limits, [line([it for phase in phases for it in phase])])


def follow_link(bench: Bench) -> plot.Panel:
    unthrottled = bench.job
    bench = replace(bench, job=lambda value: (THROTTLED, unthrottled(value)[1]))
    file, draft = (bench.options.scratch / name for name in ("bandwidth", "bandwidth.new"))
    bandwidths = [bandwidth for bandwidth, _ in LINK_PHASES]
    file.write_text(str(bandwidths[0]))
    phases = []
    settings = {"source.rate": 200_000, "python": sys.executable, "bandwidth": file}
    with bench.start(settings) as job:
        for bandwidth, end in LINK_PHASES:
            draft.write_text(str(bandwidth))
            draft.replace(file)
            phases.append(watch(job, bench.host, end))
    rows = [
        [f"{bandwidth:,}", *followed(it)] for bandwidth, it in zip(bandwidths, phases, strict=True)
    ]
    table("CluStream: a throttled link", ("Bytes a second", *FOLLOWED), rows)
    title = f"CluStream, links of {', '.join(f'{it / 1e6:g}' for it in bandwidths)} MB/s"
    return plot.Panel(title, bench.dial.limits, [line([it for phase in phases for it in phase])])
