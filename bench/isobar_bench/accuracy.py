"""The `accuracy` benchmark: the experiments of the GATES paper, on one core."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

from isobar_bench import live, plot, tables
from isobar_bench.display import progress, table, verdict
from isobar_bench.host import Host, pinned
from isobar_bench.miners import CLUSTREAM, ITEMSETS, Miner, unpack
from isobar_bench.options import Options

# Multiples of the rate that full accuracy can carry, and shares of the range that are given up.
LOADS = [1.2, 1.6, 2.2, 3.0]
STARTS: dict[str, list[float]] = {"utilisation": [0, 1 / 3, 2 / 3, 1], "linear": [0]}
SWEEP = [0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1]
CHANGING_LOADS = [1.4, 2.6, 0.7]
# Bytes a second, and the time up to which each lasts. A link that has widened is found out slowly.
LINK_PHASES = [(3_000_000, 10), (300_000, 30), (600_000, 60), (3_000_000, 100)]
QUIET_SECONDS, MOST_SECONDS, PHASE_SECONDS, POLL_SECONDS = 4, 16, 20, 0.25
FOLLOWED = ("Median of the second half", "Its range", "Objective met", "Host slowdown")
# Work that comes in bursts leaves a backlog that comes and goes, by this share of the rows.
PILING = 0.03
COPIES = 1000
REPEAT_SECONDS = 600
THROTTLED = Path(__file__).parents[1] / "topologies" / "throttled.yaml"


@dataclass(frozen=True)
class Reading:
    seconds: float
    value: float
    rows: int
    backlog: int
    objective_met: bool
    slowdown: float


@dataclass(frozen=True)
class Bench:
    options: Options
    miner: Miner
    input: Path
    host: Host

    @contextmanager
    def start(self, settings: dict[str, object]) -> Iterator[live.LiveJob]:
        common = {"input": self.input, "shards": 1, "resources.max-cores": 1}
        settings = self.miner.settings | common | settings
        with live.start(self.options, self.miner.topology, settings, served=False) as job:
            job.watch([], warm_up=0, seconds=0)
            yield job

    @contextmanager
    def start_on_one_core(self, settings: dict[str, object]) -> Iterator[live.LiveJob]:
        with ExitStack() as stack:
            with pinned(self.host.fastest_core()):
                job = stack.enter_context(self.start(settings))
            yield job

    def capacity(self, share: float) -> float:
        """Rows a second, with the parameter held."""
        readings = self.play(self.miner.starting_at(share) | {"accuracy.policy": "off"}, 4)
        first, *_, last = (it for it in readings if it.seconds >= 1)
        return (last.rows - first.rows) / (last.seconds - first.seconds)

    def play(
        self, settings: dict[str, object], until: float, *, until_settled: bool = False
    ) -> list[Reading]:
        """Again if the host slows down meanwhile, since the best value then moves."""

        def is_over(readings: Sequence[Reading]) -> bool:
            return self.host.will_repeat() or (until_settled and has_settled(readings))

        def once() -> list[Reading]:
            with self.start_on_one_core(settings) as job:
                return watch(job, self.host, until, is_over)

        return self.host.undisturbed(once)


def watch(
    job: live.LiveJob,
    host: Host,
    until: float,
    is_over: Callable[[Sequence[Reading]], bool] = lambda _: False,
) -> list[Reading]:
    """Up to a time on the job's clock."""
    readings: list[Reading] = []
    while not readings or readings[-1].seconds < until:
        time.sleep(POLL_SECONDS)
        host.sample()
        status = job.status()
        seconds, backlog = status["elapsed_seconds"], status["backlog_rows"]
        # A miner prints seldom, so its backlog is asked too.
        allowed = status["due_per_second"] * status["objective"]["latency_ms"] / 1000
        is_met = status["objective_met"] and backlog <= allowed
        readings += [
            Reading(seconds, it["value"], status["rows_in"], backlog, is_met, host.slowdowns()[-1])
            for it in status["accuracy"]
        ]
        if is_over(readings):
            break
    return readings


def has_settled(readings: Sequence[Reading]) -> bool:
    """Whether the value has stood for a while, with the objective met and no backlog growing."""
    recent = [it for it in readings if it.seconds >= readings[-1].seconds - QUIET_SECONDS]
    is_calm = all(it.objective_met and it.value == recent[0].value for it in recent)
    taken, piled = recent[-1].rows - recent[0].rows, recent[-1].backlog - recent[0].backlog
    return is_calm and piled <= PILING * taken and len(recent) < len(readings)


def moves(readings: Sequence[Reading]) -> list[float]:
    return [now.seconds for before, now in pairwise(readings) if now.value != before.value]


def line(readings: Sequence[Reading], *, is_baseline: bool = False) -> plot.Line:
    return plot.Line([(it.seconds, it.value) for it in readings], is_baseline)


def run(options: Options) -> None:
    benches, panels, last_panels = [], [], []
    host = Host(REPEAT_SECONDS)
    for miner in (CLUSTREAM, ITEMSETS):
        file, folder = unpack(options, miner.data), options.scratch / miner.name
        folder.mkdir()
        for copy in range(COPIES):
            (folder / f"{copy:04}").hardlink_to(file)
        benches.append(bench := Bench(options, miner, folder, host))
        progress(f"accuracy: sweeping {miner.name}")
        sweep = [(miner.value_at(share), bench.capacity(share)) for share in SWEEP]
        rows = [[f"{value:.3g}", f"{rate:,.0f}"] for value, rate in sweep]
        table(f"What {miner.name} carries", (miner.parameter, "Rows a second"), rows)
        panels += converge(bench, sweep)
        last_panels.append(follow_rate(bench, sweep))
    print(host)
    plot.write(options.plots / "accuracy.svg", [*panels, *last_panels, follow_link(benches[0])])


def best(sweep: Sequence[tuple[float, float]], rate: float) -> float:
    """The most accurate value that carries the rate, with a row's cost linear between two."""
    for (value, carried), (next_value, next_carried) in pairwise(sweep):
        if carried >= rate:
            return value
        if next_carried >= rate:
            share = (1 / carried - 1 / rate) / (1 / carried - 1 / next_carried)
            return value + share * (next_value - value)
    return sweep[-1][0]


def converge(bench: Bench, sweep: Sequence[tuple[float, float]]) -> list[plot.Panel]:
    miner, rows, panels = bench.miner, [], []
    for load in LOADS:
        rate, lines = round(load * sweep[0][1]), []
        for policy, starts in STARTS.items():
            progress(f"accuracy: {miner.name} at {rate:,} rows a second, by {policy}")
            settings = {"source.rate": rate, "accuracy.policy": policy}
            runs = [
                bench.play(miner.starting_at(share) | settings, MOST_SECONDS, until_settled=True)
                for share in starts
            ]
            lines += [line(it, is_baseline=policy == "linear") for it in runs]
            rows.append([f"{load:g}", policy, f"{best(sweep, rate):.3g}", *judge(miner, runs)])
            if (load, policy) == (LOADS[-1], "utilisation"):
                print(near_the_best(miner, runs, best(sweep, rate)))
        panels.append(plot.Panel(f"{miner.name}, {load:g} times the load", miner.limits, lines))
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
    table(f"{miner.name}: where {miner.parameter} settles, from each start", header, rows)
    return panels


def near_the_best(miner: Miner, runs: Sequence[Sequence[Reading]], ideal: float) -> str:
    gap = max(abs(it[-1].value - ideal) for it in runs)
    found = f"{gap / miner.width:.0%} of the range, and {gap / ideal:.0%} of the value"
    settled = sum(map(has_settled, runs))
    claim = f"{miner.name} at {LOADS[-1]:g}x holds its objective in {settled} of {len(runs)} runs"
    return verdict(
        f"{claim}, off the sweep by at most {found}; target 15% of the range",
        settled == len(runs) and gap <= 0.15 * miner.width,
    )


def judge(miner: Miner, runs: Sequence[Sequence[Reading]]) -> list[str]:
    ends = [it[-1].value for it in runs]
    spread, steps = (max(ends) - min(ends)) / miner.width, fmean(len(moves(it)) for it in runs)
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


def follow_rate(bench: Bench, sweep: Sequence[tuple[float, float]]) -> plot.Panel:
    miner, rates = bench.miner, [round(load * sweep[0][1]) for load in CHANGING_LOADS]
    points = [{"timestamp": at * PHASE_SECONDS, "value": rate} for at, rate in enumerate(rates)]
    trace = tables.write(bench.options.scratch / "trace.csv", points)
    load = {"source.rate-trace": trace, "source.trace-peak": max(rates)}
    with bench.start_on_one_core(load) as job:
        ends = [(at + 1) * PHASE_SECONDS - 0.3 for at in range(len(rates))]
        phases = [watch(job, bench.host, end) for end in ends]
    rows = [
        [f"{load:g}", f"{best(sweep, rate):.3g}", *followed(it)]
        for load, rate, it in zip(CHANGING_LOADS, rates, phases, strict=True)
    ]
    table(f"{miner.name}: a changing rate", ("Load", "Sweep", *FOLLOWED), rows)
    title = f"{miner.name}, loads of {', '.join(map(str, CHANGING_LOADS))}"
    return plot.Panel(title, miner.limits, [line([it for phase in phases for it in phase])])


def follow_link(bench: Bench) -> plot.Panel:
    bench = replace(bench, miner=replace(bench.miner, topology=THROTTLED))
    file, draft = (bench.options.scratch / name for name in ("bandwidth", "bandwidth.new"))
    bandwidths = [bandwidth for bandwidth, _ in LINK_PHASES]
    file.write_text(str(bandwidths[0]))
    phases = []
    settings = {"source.rate": 200_000, "python": sys.executable, "bandwidth": file}
    with bench.start_on_one_core(settings) as job:
        for bandwidth, end in LINK_PHASES:
            draft.write_text(str(bandwidth))
            draft.replace(file)
            phases.append(watch(job, bench.host, end))
    rows = [
        [f"{bandwidth:,}", *followed(it)] for bandwidth, it in zip(bandwidths, phases, strict=True)
    ]
    table("CluStream: a throttled link", ("Bytes a second", *FOLLOWED), rows)
    title = f"CluStream, links of {', '.join(f'{it / 1e6:g}' for it in bandwidths)} MB/s"
    return plot.Panel(title, bench.miner.limits, [line([it for phase in phases for it in phase])])
