"""The `samples` benchmark: gathers the measurements that ship with the binary."""

import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from isobar_bench.engines import isobar
from isobar_bench.engines.isobar_cluster import Cluster
from isobar_bench.harness import process
from isobar_bench.harness.display import progress, table
from isobar_bench.harness.options import Options
from isobar_bench.optimizer.paced import capacity
from isobar_bench.optimizer.paced.cluster_job import MACHINES, sleep_until, submit
from isobar_bench.optimizer.paced.jobs import PacedJob
from isobar_bench.optimizer.samples import walk
from isobar_bench.optimizer.samples.jobs import JOBS
from isobar_bench.scaling.cluster_run import small_machines

CAPACITY_SECONDS = 2
SIZES = range(1, MACHINES + 1)
TIGHT = {"slo.latency": "300ms", "batch.linger": "40ms", "batch.rows": 1024}
HEADER = ("Walk", "Rows/s on one machine", "Points", "Met the objective", "Cut short by a move")
# A point that loses more than this to a late move may be too short to be a sample.
LATE_SECONDS = 0.5


def run(options: Options) -> None:
    folder = options.scratch / "samples"
    folder.mkdir()
    advise = {"optimizer.mode": "advise", "optimizer.samples": folder}
    rows = []
    with small_machines(options, MACHINES) as cluster:
        for number, (name, job) in enumerate(JOBS.items()):
            one_machine = capacity.measure(options, cluster, name, job, [1], CAPACITY_SECONDS)[1]
            progress(f"samples: {name} takes {one_machine:,.0f} rows a second on one machine")
            # The jobs take the odd and the even sizes in turns.
            walks = {f"{name}-loose": (SIZES, {}), f"{name}-tight": (SIZES[number % 2 :: 2], TIGHT)}
            for label, (sizes, batching) in walks.items():
                points = walk.plan(label, sizes)
                settings = {
                    **advise,
                    **batching,
                    **job.pace(options, walk.rates(points, one_machine)),
                }
                counts = follow(options, cluster, label, job, points, settings)
                rows.append([label, f"{one_machine:,.0f}", *map(str, counts)])
    table(f"Steady points on {MACHINES} quarter-core machines", HEADER, rows)
    export(options, folder)


def follow(
    options: Options,
    cluster: Cluster,
    name: str,
    job: PacedJob,
    points: Sequence[walk.Point],
    settings: Mapping[str, object],
) -> tuple[int, int, int]:
    """Counts the points, those that met the objective, and those that a move cut short."""
    met = 0
    late = 0
    workers = None
    starting = {**settings, "topology.workers": points[0].workers}
    with submit(options, cluster, name, job, starting) as running:
        origin = running.await_start()
        for point in points:
            sleep_until(origin + point.start)
            if point.workers != workers:
                workers = point.workers
                running.resize(workers)
            delay = max(0, time.monotonic() - origin - point.steady)
            sleep_until(origin + point.end)
            report = running.status()
            met += report["objective_met"]
            late += delay > LATE_SECONDS
            progress(
                f"samples: {name} on {workers} at {point.load:.0%}: "
                f"{report['due_per_second']:,.0f} rows/s due, {report['backlog_rows']:,} behind, "
                f"{report['interval_latency_ms'] or 0:,.0f} ms, begun {delay:.1f} s late"
            )
    return len(points), met, late


def export(options: Options, folder: Path) -> None:
    """The folder is kept with the reports, and a failure leaves the output as it was."""
    kept = options.reports / "saved"
    shutil.rmtree(kept, ignore_errors=True)
    shutil.copytree(folder, kept)
    exported = options.scratch / "samples.jsonl"
    command = [str(options.isobar), "optimizer", "samples", str(kept)]
    process.measure(command, environment=isobar.environment(options.scratch), stdout=exported)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(exported, options.output)
    progress(f"samples: wrote {len(exported.read_text().splitlines())} lines to {options.output}")
