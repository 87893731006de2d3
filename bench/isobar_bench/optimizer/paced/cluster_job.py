"""Runs a paced job on the small machines until the benchmark is done with it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.engines.isobar_cluster import Cluster
from isobar_bench.harness.daemons import TIMEOUT_SECONDS
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.optimizer.paced.jobs import PacedJob
from isobar_bench.scaling.cluster_run import NO_SAMPLES, POLL_SECONDS
from isobar_bench.scaling.workloads import keep_report

MACHINES = 6
OBJECTIVE = {"slo.latency": "2s"}


@dataclass(frozen=True)
class ClusterJob:
    cluster: Cluster
    name: str
    job: PacedJob

    def status(self) -> Any:
        report = self.cluster.status(self.name)
        if report["state"] in ("failed", "finished") or report["restarts"]:
            raise BenchError(f"{self.name} stopped: {report['error'] or report['failures']}")
        return report

    def resize(self, workers: int) -> None:
        """Returns when the move is done. The subprocesses follow the workers."""
        self.cluster.rescale(self.name, workers, self.job.executors(workers))

    def await_start(self) -> float:
        """Gives the time, by `time.monotonic`, at which the job's clock and its pace began."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (report := self.status())["state"] != "running" or not report["usage"]["seconds"]:
            if time.monotonic() > deadline:
                raise BenchError(f"{self.name} is still {report['state']}")
            time.sleep(POLL_SECONDS)
        return time.monotonic() - float(report["elapsed_seconds"])


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


@contextmanager
def submit(
    options: Options, cluster: Cluster, name: str, job: PacedJob, settings: Mapping[str, object]
) -> Iterator[ClusterJob]:
    """At the end of the `with` block, its report is kept and it is killed."""
    flags = isobar.flags({**NO_SAMPLES, **OBJECTIVE, **job.parameters, **settings})
    cluster.run_client("submit", str(job.file(options)), f"--name={name}", *flags)
    try:
        yield ClusterJob(cluster, name, job)
    finally:
        keep_report(options, name, cluster.status(name))
    cluster.kill(name)
    cluster.await_free_slots()
