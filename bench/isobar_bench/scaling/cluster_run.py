"""Starts clusters of small machines, and times and checks a job on a cluster."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from isobar_bench.engines import isobar
from isobar_bench.engines.isobar_cluster import Cluster
from isobar_bench.harness import cgroups
from isobar_bench.harness.daemons import TIMEOUT_SECONDS, Daemons
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.harness.recorder import OutputRecorder
from isobar_bench.scaling.workloads import keep_report

# It bounds the error of a timing, and lets no measuring interval of 250 ms pass unseen.
POLL_SECONDS = 0.04
# The jobs share a cluster, and none may gain from what an earlier one learned.
NO_SAMPLES = {"optimizer.samples": "none"}


class Job(Protocol):
    def script(self) -> str: ...

    def check(self, report: Mapping[str, Any]) -> None: ...


@dataclass(frozen=True)
class Run:
    """`seconds` go from when the job was first seen running until it was seen finished."""

    seconds: float
    report: Any

    @property
    def rows_per_second(self) -> float:
        return float(self.report["rows_in"]) / self.seconds


@contextmanager
def start_cluster(options: Options, **layout: Any) -> Iterator[Cluster]:
    """One whose jobs may read the cached inputs. `layout` is passed on to `Cluster`."""
    options.cache.mkdir(parents=True, exist_ok=True)
    paths = [options.cache, options.scratch]
    with TemporaryDirectory(dir=options.scratch) as folder, Daemons(Path(folder)) as daemons:
        yield Cluster(options.isobar, daemons, OutputRecorder(), allowed_paths=paths, **layout)


@contextmanager
def small_machines(options: Options, count: int) -> Iterator[Cluster]:
    """Each machine is a supervisor with one slot and a quarter of a core."""
    with (
        cgroups.quarter_cores(count) as groups,
        start_cluster(options, supervisors=count, groups=groups) as cluster,
    ):
        yield cluster


def fixed_workers(count: int) -> dict[str, object]:
    """`topology.workers` alone is only where the optimizer starts."""
    keys = ("topology.workers", "resources.min-workers", "resources.max-workers")
    return dict.fromkeys(keys, count)


def run_job(
    options: Options,
    cluster: Cluster,
    name: str,
    job: Job,
    settings: Mapping[str, object],
    watch: Callable[[Any], None] = lambda _: None,
) -> Run:
    """`watch` sees each report of the running job. The last is kept, even if the job fails."""
    file = isobar.prepare(options, job.script()).file
    flags = isobar.flags({**NO_SAMPLES, **settings})
    cluster.run_client("submit", str(file), f"--name={name}", *flags)
    deadline = time.monotonic() + TIMEOUT_SECONDS * max(1, options.scale)
    started = None
    report = cluster.status(name)
    try:
        while report["state"] != "finished":
            if report["state"] == "failed" or report["restarts"]:
                raise BenchError(f"{name} failed: {report['error'] or report['failures']}")
            if time.monotonic() > deadline:
                raise BenchError(f"{name} is still {report['state']}, and has taken too long")
            if report["state"] == "running":
                started = started or time.monotonic()
                watch(report)
            time.sleep(POLL_SECONDS)
            report = cluster.status(name)
        finished = time.monotonic()
    finally:
        keep_report(options, name, report)
    if started is None:
        raise BenchError(f"{name} ended too soon to be timed; raise --scale")
    job.check(report)
    cluster.await_free_slots()
    return Run(finished - started, report)
