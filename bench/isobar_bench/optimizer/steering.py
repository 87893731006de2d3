"""The `steering` benchmark: `learned` on real Flink, beside a model of Flink's autoscaler."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

from isobar_bench.cluster.flink_job import ADAPTIVE
from isobar_bench.engines import isobar
from isobar_bench.engines.flink import Flink, properties
from isobar_bench.harness import plot
from isobar_bench.harness.daemons import LOOPBACK, Daemons, free_port
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables, traces

# The policy was tuned on a simulation of the first, which therefore does not count in the verdict.
TRACES = ("nyc-taxi", "worldcup98", "aws-elb")
# Five minutes of a trace take one second, so its two days take this long.

SECONDS = 576
PEAK_ROWS = 400
WORK_MS = 20
MAX_SLOTS = 16
INITIAL_SLOTS = 3
BEHIND_SECONDS = 2
POLICIES: dict[str, dict[str, object]] = {
    "learned": {},
    # The autoscaler's defaults on the same clock: 70% ± 30%, a window of 15 min after 5 min of
    # stabilisation, 30 min to catch up, and an hour before shrinking.
    "autoscaler": {
        "optimizer.policy": "rates",
        "rates.grow-above": 1,
        "rates.shrink-below": 0.4,
        "rates.window": "3s",
        "optimizer.cooldown": "1s",
        "slo.catch-up": "6s",
        "rates.shrink-after": "12s",
    },
}


class Reading(NamedTuple):
    seconds: float
    slots: float
    starts: float
    behind: float


class Score(NamedTuple):
    slot_seconds: float
    restarts: float
    seconds_behind: float


def run(options: Options) -> None:
    readings = replay(options)
    rows = []
    panels = []
    scores: dict[str, list[Score]] = {policy: [] for policy in POLICIES}
    for trace in TRACES:
        lines = []
        for policy in POLICIES:
            job = readings[f"{trace}-{policy}"]
            job_score = score(job)
            scores[policy].append(job_score)
            rows.append([trace, policy, *(f"{figure:,.0f}" for figure in job_score)])
            points = [(now.seconds, now.slots) for now in job[::4]]
            lines.append(plot.Line(points, is_baseline=policy != "learned"))
        panels.append(plot.Panel(f"{trace}: slots, model dashed", (0, MAX_SLOTS), lines))
    header = ["Trace", "Policy", "Slot-seconds", "Restarts", "Seconds behind"]
    table(f"Two days of each trace in {SECONDS} s, on Flink", header, rows)
    ours = total(scores["learned"][1:])
    theirs = total(scores["autoscaler"][1:])
    slots = ours.slot_seconds / theirs.slot_seconds
    is_calmer = slots <= 1 and ours.restarts <= theirs.restarts / 2
    is_cheaper = slots <= 0.75 and ours.restarts <= theirs.restarts
    is_met = (is_calmer or is_cheaper) and ours.seconds_behind <= theirs.seconds_behind
    print(verdict("Half the restarts or a quarter fewer slots, and nothing else worse", is_met))
    plot.write(options.plots / "steering.svg", panels)


def score(job: Sequence[Reading]) -> Score:
    spans = [(now.seconds - before.seconds, before) for before, now in pairwise(job)]
    return Score(
        slot_seconds=sum(length * reading.slots for length, reading in spans),
        restarts=job[-1].starts - 1,
        seconds_behind=sum(length for length, reading in spans if reading.behind > BEHIND_SECONDS),
    )


def total(scores: Sequence[Score]) -> Score:
    return Score(*map(sum, zip(*scores, strict=True)))


def replay(options: Options) -> dict[str, list[Reading]]:
    """All the jobs run at once, in one cluster. They wait instead of computing."""
    folder = tables.folder(options, "load-traces")
    port = free_port()
    jobs = [
        f"{trace}-{policy}=" + ",".join(map(str, traces.rates(folder, trace, SECONDS, PEAK_ROWS)))
        for trace, policy in product(TRACES, POLICIES)
    ]
    own = {
        "rest.bind-port": str(port),
        "metrics.fetcher.update-interval": "100",
        "taskmanager.memory.segment-size": "4kb",
        "jobmanager.adaptive-scheduler.rescale-trigger.max-delay": "0 s",
    }
    settings = properties(ADAPTIVE | own)
    sizes = map(str, (len(jobs) * MAX_SLOTS, WORK_MS, INITIAL_SLOTS))
    with Daemons(options.scratch) as daemons:
        command = [*Flink(options.scratch).java(settings), "Replayed", *sizes, *jobs]
        log = daemons.start("flink", command).log
        daemons.wait_for("the jobs to run", lambda: parse(log.read_text()))
        for policy, chosen in POLICIES.items():
            steer = [str(options.isobar), "steer", "flink", f"{LOOPBACK}:{port}", "--apply"]
            steer += ["--allow-state-loss", "--interval=1s"]
            steer += [f"--set=steer.max-parallelism={MAX_SLOTS}"]
            steer += [f"--job={trace}-{policy}" for trace in TRACES]
            steer += isobar.flags(chosen)
            daemons.start(policy, steer, environment=isobar.environment(options.scratch))
        progress(f"steering: replaying for {SECONDS} s")
        daemons.let_run(SECONDS)
    return parse(log.read_text())


def parse(text: str) -> dict[str, list[Reading]]:
    readings = defaultdict(list)
    for name, *figures in (line.split() for line in text.splitlines()[:-1] if line):
        if name.rpartition("-")[2] in POLICIES:
            readings[name].append(Reading(*map(float, figures)))
    return readings
