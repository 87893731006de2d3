"""The `many-tasks` benchmark: whether 200 tasks in 20 workers are right, and what they cost."""

from isobar_bench.engines import isobar
from isobar_bench.harness.display import megabytes, progress, table
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs.event_files import Events
from isobar_bench.scaling.cluster_run import fixed_workers, run_job, start_cluster
from isobar_bench.scaling.workloads import SELECTED_WINDOW, FileJob, Workload

SUPERVISORS = 4
WORKERS = 20
TASKS_IN_A_STAGE = 50
# A source, a select, a window and a sink.
TASKS = 4 * TASKS_IN_A_STAGE
WORKLOAD = Workload(
    "many-tasks", SELECTED_WINDOW, {"events": Events(4_800_000, files=2 * TASKS_IN_A_STAGE)}
)
SETTINGS = fixed_workers(WORKERS) | {
    "optimizer.policy": "off",
    "parallelism.default": TASKS_IN_A_STAGE,
    "pipeline.max-parallelism": 256,
}


def run(options: Options) -> None:
    workload = WORKLOAD.scaled(options.scale)
    job = FileJob(options, workload, connector_tasks=TASKS_IN_A_STAGE)
    progress(f"many-tasks: {TASKS} tasks in {WORKERS} workers")
    with start_cluster(options, supervisors=SUPERVISORS, slots=WORKERS // SUPERVISORS) as cluster:
        timed = run_job(options, cluster, workload.name, job, SETTINGS)
    report = timed.report
    tasks = isobar.tasks(report)
    workers = {task["worker"] for task in tasks}
    if len(tasks) != TASKS or len(workers) != WORKERS:
        counts = {component["id"]: len(component["tasks"]) for component in report["components"]}
        raise BenchError(
            f"the job had the tasks {counts} in {len(workers)} workers, not {TASKS} in {WORKERS}"
        )
    costs = [f"{report['cpu_seconds']:.2f}", megabytes(report["peak_rss_bytes"])]
    table(
        f"Windows over {workload.rows:,} rows, from files to files",
        ["Tasks", "Workers", "Time", "CPU s", "Peak memory"],
        [[str(TASKS), str(WORKERS), f"{timed.seconds:.1f} s", *costs]],
    )
