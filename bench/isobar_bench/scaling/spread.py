"""The `spread` benchmark: what rows wait while a job goes from one machine to four and back."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from isobar_bench.engines.isobar_cluster import Cluster
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.scaling import workloads
from isobar_bench.scaling.cluster_run import fixed_workers, run_job, small_machines
from isobar_bench.scaling.workloads import BY_NAME, FileJob, Medium

MACHINES = 4
LOAD = 0.5
TARGET_MS = 250
# A window's latency is seen only when one closes, and a filter's for every row.
CASES = [BY_NAME["window"], replace(BY_NAME["filter"], medium=Medium.BLACKHOLE)]
HEADER = ("Case", "Rows/s", "Machines", "Took", "Moves", "Longest pause", "Worst p99", "Target")


@dataclass
class Phase:
    """It begins once the share `start` of the rows is read, and lasts until the next one."""

    label: str
    start: float
    workers: int
    request: Future[Any] | None = None
    began: float = 0
    earlier_moves: int = 0
    seconds_to_arrive: float | None = None
    latencies_ms: list[float] = field(default_factory=list)
    pauses_ms: list[float] = field(default_factory=list)

    def observe(self, report: Any) -> None:
        if report["interval_latency_ms"] is not None:
            self.latencies_ms.append(report["interval_latency_ms"])
        moves = report["reconfigurations"][self.earlier_moves :]
        self.pauses_ms = [move["pause_ms"] for move in moves]
        has_arrived = report["shape"]["workers"] == len(report["workers"]) == self.workers
        if has_arrived and self.seconds_to_arrive is None:
            self.seconds_to_arrive = time.monotonic() - self.began

    def cells(self) -> list[str]:
        pause = max(self.pauses_ms, default=0)
        latency = f"{max(self.latencies_ms):,.0f} ms" if self.latencies_ms else "none seen"
        return [
            self.label,
            f"{self.seconds_to_arrive:.1f} s",
            str(len(self.pauses_ms)),
            f"{pause:,.0f} ms",
            latency,
            verdict(f"a pause of {TARGET_MS} ms", pause <= TARGET_MS),
        ]


def run(options: Options) -> None:
    chosen = workloads.chosen(options, CASES)
    rows = []
    with small_machines(options, MACHINES) as cluster:
        for workload in chosen:
            job = FileJob(options, workload)
            progress(f"spread: {workload.name} at full speed on one machine")
            unpaced = run_job(options, cluster, f"{workload.name}-unpaced", job, fixed_workers(1))
            rate = round(LOAD * unpaced.rows_per_second)
            progress(f"spread: {workload.name} at {rate:,} rows a second")
            for phase in move(options, cluster, job, rate):
                rows.append([workload.name, f"{rate:,}", *phase.cells()])
    table(
        f"From one quarter-core machine to {MACHINES} and back, at {LOAD:.0%} of what one takes",
        HEADER,
        rows,
    )


def move(options: Options, cluster: Cluster, job: FileJob, rate: int) -> list[Phase]:
    """Runs the job through its phases, and gives all but the warm-up."""
    name = f"{job.workload.name}-paced"
    phases = [
        Phase("warm-up", start=0, workers=1),
        Phase("1, steady", start=0.15, workers=1),
        Phase(f"1 to {MACHINES}", start=0.35, workers=MACHINES),
        Phase(f"{MACHINES} to 1", start=0.65, workers=1),
    ]
    # The command returns only when the move is done, and the reports meanwhile matter most.
    with ThreadPoolExecutor(max_workers=1) as client:

        def watch(report: Any) -> None:
            share = report["rows_in"] / job.workload.rows
            phase = [phase for phase in phases if phase.start <= share][-1]
            if phase.request is None:
                phase.began = time.monotonic()
                phase.earlier_moves = len(report["reconfigurations"])
                workers = f"--workers={phase.workers}"
                phase.request = client.submit(cluster.run_client, "rescale", name, workers)
            phase.observe(report)

        run_job(options, cluster, name, job, {"source.rate": rate}, watch)
    for phase in phases[1:]:
        if phase.request is not None:
            phase.request.result()
        if phase.seconds_to_arrive is None:
            raise BenchError(f"{name} did not complete '{phase.label}' in time; raise --scale")
    return phases[1:]
