"""Measures the rows a second that a job takes on each number of machines, by overloading it."""

import time
from collections.abc import Iterable
from statistics import linear_regression

from isobar_bench.engines.isobar_cluster import Cluster
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.optimizer.paced.cluster_job import ClusterJob, submit
from isobar_bench.optimizer.paced.jobs import PacedJob

OVERLOAD = {"optimizer.policy": "off", "source.rate": 50_000_000}
# Overload fills every batch, and a subprocess would need minutes for one of the default size.
BOLT_BATCHING = {"batch.rows": 8}
# For the queues to fill, during which the sources read faster than the job works.
SETTLING_SECONDS = 1
POLL_SECONDS = 0.125

Capacities = dict[int, float]
"""Rows a second over all sources, by the number of machines."""


def measure(
    options: Options,
    cluster: Cluster,
    name: str,
    job: PacedJob,
    sizes: Iterable[int],
    seconds: float,
) -> Capacities:
    """Each size is timed for `seconds` in a job of its own, as an overloaded job moves slowly."""
    settings = {**OVERLOAD, **(BOLT_BATCHING if job.bolts_per_worker else {})}
    capacities = {}
    for workers in sizes:
        sized = {**settings, "topology.workers": workers}
        with submit(options, cluster, f"{name}-capacity-{workers}", job, sized) as running:
            running.await_start()
            running.resize(workers)
            time.sleep(SETTLING_SECONDS)
            capacities[workers] = throughput(running, seconds)
    return capacities


def throughput(running: ClusterJob, seconds: float) -> float:
    """The slope of the rows read, which whole batches distort less than they do a difference."""
    rows_by_time = {}
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        report = running.status()
        rows_by_time[report["usage"]["seconds"]] = report["rows_in"]
        time.sleep(POLL_SECONDS)
    if len(set(rows_by_time.values())) < 2:
        raise BenchError(f"{running.name} read no rows for {seconds} s")
    return linear_regression(list(rows_by_time), list(rows_by_time.values())).slope
