"""The `kubernetes` benchmark: the replicas that nimbus holds through two days of a daily trace.

The job, the small machines and the oracle are those of `sizing`.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.display import progress, table, target_table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables, traces
from isobar_bench.kubernetes import cluster as chart_cluster
from isobar_bench.kubernetes.api_server import ApiServer, require_programs
from isobar_bench.kubernetes.cluster import ChartCluster
from isobar_bench.kubernetes.release import SUPERVISORS, Release
from isobar_bench.kubernetes.scores import Tick, score
from isobar_bench.optimizer.paced.cluster_job import MACHINES, OBJECTIVE, sleep_until
from isobar_bench.optimizer.sizing import scores, workloads
from isobar_bench.optimizer.sizing.playback import TICK_SECONDS
from isobar_bench.optimizer.sizing.report import change
from isobar_bench.optimizer.sizing.workloads import Workload
from isobar_bench.scaling.cluster_run import NO_SAMPLES
from isobar_bench.scaling.workloads import keep_report

# The two with a daily cycle.
TRACES = ("nyc-taxi", "worldcup98")
TARGET_HELD = 0.98
TARGET_SAVING = 0.30
HEADER = ("Time", "Held", "Replicas", "Replica-seconds", "Against the peak", "Against the oracle")


def run(options: Options) -> None:
    folder = tables.folder(options, "load-traces")
    require_programs()
    with workloads.prepare(options, options.workloads[0]) as workload:
        for trace in TRACES:
            rates = traces.rates(folder, trace, 2 * options.day_seconds, workload.peak)
            measure(options, workload, trace, rates)


def measure(options: Options, workload: Workload, trace: str, rates: Sequence[int]) -> None:
    with start_cluster(options, workload, trace) as cluster:
        progress(f"kubernetes: playing {trace} for {len(rates)} s")
        ticks = list(play(options, cluster, workload, rates))
        report = cluster.api.status(workload.name)
    name = f"{workload.name}-{trace}"
    keep_report(options, name, report)
    tables.write(options.reports / f"{name}.csv", list(map(asdict, ticks)))
    title = (
        f"{workload.name} on {trace}: days of {options.day_seconds} s, up to {max(rates):,} rows "
        f"a second, pods that take {options.pod_seconds} s to come"
    )
    show(title, ticks, scores.oracle(workload.capacities, rates), report)


@contextmanager
def start_cluster(options: Options, workload: Workload, name: str) -> Iterator[ChartCluster]:
    """On the machines and services of the cluster that measured the workload, which is now idle."""
    values = {
        "zookeeper": f"{workload.cluster.zookeeper}/{name}",
        "stateStore": workload.cluster.store,
        "allowPaths": [str(options.scratch)],
        "allowPrograms": [sys.executable],
        "nimbus.replicas": 1,
        "supervisor.slots": 1,
        "supervisor.autoscaling.maxReplicas": MACHINES,
    }
    folder = options.scratch / name
    folder.mkdir()
    with Daemons(folder) as daemons:
        release = Release(ApiServer(daemons), "bench")
        machines = workload.cluster.groups
        with chart_cluster.start(release, values, options.isobar, folder, machines) as cluster:
            cluster.kubelet.start_seconds = options.pod_seconds
            yield cluster


def play(
    options: Options, cluster: ChartCluster, workload: Workload, rates: Sequence[int]
) -> Iterator[Tick]:
    job = workload.job
    pace = job.pace(options, {float(second): rate for second, rate in enumerate(rates)})
    settings = {**NO_SAMPLES, **OBJECTIVE, **job.parameters, **pace}
    cluster.submit(workload.name, job.file(options), settings)

    def measured_report() -> Any:
        report = cluster.api.status(workload.name)
        return report["usage"]["seconds"] and report

    started = cluster.daemons.wait_for("the job to start", measured_report)
    origin = time.monotonic() - started["elapsed_seconds"]
    for number in range(round(len(rates) / TICK_SECONDS) + 1):
        sleep_until(origin + number * TICK_SECONDS)
        report = cluster.api.status(workload.name)
        yield Tick(
            seconds=number * TICK_SECONDS,
            rate_due=round(report["due_per_second"] or 0),
            replicas=len(cluster.kubelet.pods(SUPERVISORS)),
            workers=report["shape"]["workers"],
            latency_ms=report["interval_latency_ms"],
            measured_seconds=round(report["usage"]["seconds"], 2),
            missed_seconds=round(report["usage"]["missed_seconds"], 2),
        )


def show(title: str, ticks: Sequence[Tick], oracle: Sequence[int], report: Any) -> None:
    """`oracle` has the fewest machines for each second."""
    peak = max(oracle)
    midnight = len(ticks) // 2
    second_day = score(ticks[midnight:])
    periods = {
        "First day": (score(ticks[: midnight + 1]), oracle[: len(oracle) // 2]),
        "Second day": (second_day, oracle[len(oracle) // 2 :]),
        "Both": (score(ticks), oracle),
    }
    rows = [
        [
            name,
            f"{period.held:.1%}",
            f"{period.fewest_replicas} to {period.most_replicas}",
            f"{period.replica_seconds:.0f}",
            change(period.replica_seconds, peak * period.seconds),
            change(period.replica_seconds, sum(fewest)),
        ]
        for name, (period, fewest) in periods.items()
    ]
    table(f"{title} (the peak needs {peak} replicas)", HEADER, rows)

    at_peak = peak * second_day.seconds
    saves = second_day.replica_seconds <= (1 - TARGET_SAVING) * at_peak
    holds = second_day.held >= TARGET_HELD
    recoveries = report["restarts"]
    goals = [
        ["Objective held", f"{second_day.held:.1%}", verdict(f"{TARGET_HELD:.0%}", holds)],
        [
            "Replica-seconds, against the peak",
            change(second_day.replica_seconds, at_peak),
            verdict(f"{TARGET_SAVING:.0%} fewer, while it holds", saves and holds),
        ],
        ["Recoveries, on either day", str(recoveries), verdict("none", recoveries == 0)],
    ]
    target_table("The goals for the second day", goals)
