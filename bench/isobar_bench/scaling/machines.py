"""The `machines` benchmark: rows a second on more and more machines of a quarter of a core."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from isobar_bench.engines.isobar_cluster import Cluster
from isobar_bench.harness import cgroups
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.harness.procfs import own_cpu_seconds
from isobar_bench.scaling import workloads
from isobar_bench.scaling.cluster_run import fixed_workers, run_job, small_machines
from isobar_bench.scaling.kafka_job import KafkaJob
from isobar_bench.scaling.workloads import WORKLOADS, FileJob, Medium, Workload

COUNTS = [1, 2, 4, 6]
TARGET_MACHINES = 4
HEADER = ("Case", "Machines", "Time", "Rows/s", "Ratio", "CPU s", "Broker's cores", "Target")


@dataclass(frozen=True)
class Result:
    seconds: float
    cpu_seconds: float
    broker_cores: float | None = None


def run(options: Options) -> None:
    chosen = workloads.chosen(options, list(WORKLOADS))
    # If it must be skipped, that is better known before the inputs are written.
    with cgroups.quarter_cores(1):
        pass
    results: dict[str, dict[int, Result]] = {workload.name: {} for workload in chosen}
    with Daemons(options.scratch) as daemons:
        jobs: list[FileJob | KafkaJob] = [
            KafkaJob(options, workload, daemons)
            if workload.medium is Medium.KAFKA
            else FileJob(options, workload)
            for workload in chosen
        ]
        for count in options.machines:
            with small_machines(options, count) as cluster:
                for job in jobs:
                    results[job.workload.name][count] = measure(options, cluster, job, count)
    table(
        "Throughput on machines of a quarter of a core, and the CPU of the workers",
        HEADER,
        [row for workload in chosen for row in table_rows(workload, results[workload.name])],
    )


def measure(options: Options, cluster: Cluster, job: FileJob | KafkaJob, count: int) -> Result:
    name = f"{job.workload.name}-{count}"
    broker = CpuMeter(job.broker_pid) if isinstance(job, KafkaJob) else None
    watchers = [broker.sample] if broker else []
    timed = run_job(options, cluster, name, job, fixed_workers(count), *watchers)
    progress(f"machines: {name}: {timed.seconds:.1f} s, {timed.rows_per_second:,.0f} rows/s")
    return Result(timed.seconds, timed.report["cpu_seconds"], broker.cores if broker else None)


class CpuMeter:
    """The cores that a process used from the first sample to the last, which are cheap to take."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._first: tuple[float, float] | None = None
        self.cores: float | None = None

    def sample(self, _report: object) -> None:
        now = time.monotonic()
        cpu_seconds = own_cpu_seconds(self._pid)
        if self._first is None:
            self._first = (now, cpu_seconds)
        else:
            began, cpu_before = self._first
            self.cores = (cpu_seconds - cpu_before) / (now - began)


def table_rows(workload: Workload, results: Mapping[int, Result]) -> list[list[str]]:
    rows = []
    for count, result in results.items():
        ratio = results[1].seconds / result.seconds if 1 in results else None
        target = ""
        if ratio and workload.target and count == TARGET_MACHINES:
            target = verdict(f"{workload.target}x", ratio >= workload.target)
        rows.append(
            [
                workload.name,
                str(count),
                f"{result.seconds:.1f} s",
                f"{workload.rows / result.seconds:,.0f}",
                "" if ratio is None else f"{ratio:.2f}x",
                f"{result.cpu_seconds:.2f}",
                "" if result.broker_cores is None else f"{result.broker_cores:.2f}",
                target,
            ]
        )
    return rows
