"""The four jobs that `sizing` and `step` score, each with its measured capacities."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from isobar_bench.engines.isobar_cluster import Cluster
from isobar_bench.harness.display import progress
from isobar_bench.harness.options import Options
from isobar_bench.optimizer.paced import capacity
from isobar_bench.optimizer.paced.capacity import Capacities
from isobar_bench.optimizer.paced.cluster_job import MACHINES
from isobar_bench.optimizer.paced.jobs import PacedJob, bolt_job, digest, generator, sql_job
from isobar_bench.optimizer.sizing import service
from isobar_bench.scaling.cluster_run import small_machines

CAPACITY_SECONDS = 4
# The service saturates at this multiple of the peak.
SERVICE_LIMIT = 1.1
# Enough that a machine's CPU is the limit, and not the waiting.
CALLERS_PER_WORKER = 4
# One key has a tenth of the rows, and the others are even.
SKEWED_KEY = "CASE WHEN amount < 100000 THEN 0 ELSE k END"
# A quarter of the rows are kept, each for ever, and each finds one partner.
JOIN_SIDE = f"SELECT k, amount FROM {{}} WHERE {digest('CAST(k AS STRING)', 8)} < '4'"

SQL_JOBS = {
    "keys": sql_job(
        f"SELECT k, COUNT(*) AS seen, MAX({digest('tag', 4)}) AS greatest FROM events GROUP BY k",
        generator("events", keys=10_000),
    ),
    "join": sql_job(
        f"""SELECT o.k, o.amount - p.amount AS owed
        FROM ({JOIN_SIDE.format("orders")}) o
        JOIN ({JOIN_SIDE.format("payments")}) p ON o.k = p.k""",
        generator("orders", keys=None),
        generator("payments", keys=None),
    ),
    # Each row's work needs its key's running total, so no sender can do it or merge rows.
    "skew": sql_job(
        f"""SELECT account, {digest("CAST(recent AS STRING)", 8)} AS seal FROM (
          SELECT account, SUM(amount) OVER
            (PARTITION BY account ORDER BY ts ROWS BETWEEN 3 PRECEDING AND CURRENT ROW) AS recent
          FROM (SELECT {SKEWED_KEY} AS account, amount, ts FROM events))""",
        generator("events", keys=5_000, timed=True),
    ),
}
WORKLOADS = (*SQL_JOBS, "service")


@dataclass(frozen=True)
class Workload:
    """A job on a cluster of its own. `peak` is the highest rate that a trace brings it."""

    name: str
    job: PacedJob
    cluster: Cluster
    capacities: Capacities
    peak: float


@contextmanager
def prepare(options: Options, name: str) -> Iterator[Workload]:
    with ExitStack() as stack:
        mock = None if name in SQL_JOBS else stack.enter_context(service.start())
        job = bolt_job("call", mock.port, CALLERS_PER_WORKER) if mock else SQL_JOBS[name]
        cluster = stack.enter_context(small_machines(options, MACHINES))
        sizes = range(1, MACHINES + 1)
        capacities = capacity.measure(options, cluster, name, job, sizes, CAPACITY_SECONDS)
        peak = (capacities[4] + capacities[5]) / 2
        if mock:
            mock.limit = SERVICE_LIMIT * peak
            capacities = {size: min(rate, mock.limit) for size, rate in capacities.items()}
        listed = " / ".join(f"{rate:,.0f}" for rate in capacities.values())
        progress(f"{name} takes {listed} rows a second on 1 to {MACHINES} machines")
        if capacities[5] <= capacities[4]:
            progress(f"warning: {name} gained nothing from a fifth machine; is the host busy?")
        yield Workload(name, job, cluster, capacities, peak)
