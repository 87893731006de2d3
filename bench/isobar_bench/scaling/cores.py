"""The `cores` benchmark: how much faster each job runs on two cores than on one."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from isobar_bench.engines import isobar
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.scaling import workloads
from isobar_bench.scaling.workloads import WORKLOADS, FileJob, Medium

TARGET_RATIO = 1.8
# A broker would share the two cores.
CASES = [workload for workload in WORKLOADS if workload.medium is not Medium.KAFKA]


@dataclass(frozen=True)
class Times:
    """Seconds, by the wall clock."""

    one_core: float
    two_cores: float

    @property
    def ratio(self) -> float:
        return self.one_core / self.two_cores


def run(options: Options) -> None:
    cpus = two_cpus()
    binaries = {"isobar": options.isobar}
    if options.baseline:
        binaries["baseline"] = options.baseline
    rows = []
    for workload in workloads.chosen(options, CASES):
        job = FileJob(options, workload)
        progress(f"cores: {workload.name} on one core and on two")
        pairs: dict[str, list[Times]] = {label: [] for label in binaries}
        # A shared machine's speed drifts, so the runs that are compared follow one another.
        for _ in range(options.runs):
            for label, binary in binaries.items():
                own = replace(options, isobar=binary)
                times = Times(seconds(own, label, job, cpus[:1]), seconds(own, label, job, cpus))
                pairs[label].append(times)
        for label, measured in pairs.items():
            ratio = median(times.ratio for times in measured)
            one_core = median(times.one_core for times in measured)
            two_cores = median(times.two_cores for times in measured)
            cells = [
                f"{time:.2f} s, {workload.rows / time:,.0f} rows/s"
                for time in (one_core, two_cores)
            ]
            target = verdict(f"{TARGET_RATIO}x", ratio >= TARGET_RATIO)
            rows.append([workload.name, label, *cells, f"{ratio:.2f}x", target])
    table(
        f"The whole of `isobar run` by the wall clock, as medians of {options.runs} pairs of runs",
        ["Case", "Binary", "One core", "Two cores", "Ratio", "Target"],
        rows,
    )


def seconds(options: Options, label: str, job: FileJob, cpus: list[int]) -> float:
    settings = {"resources.max-cores": len(cpus)}
    outcome = isobar.run(
        options, job.script(), rows=job.workload.rows, settings=settings, cpus=cpus
    )
    workloads.keep_report(options, f"{job.workload.name}-{label}-{len(cpus)}", outcome.report)
    job.check(outcome.report)
    return outcome.usage.wall_seconds


def two_cpus() -> list[int]:
    """Two of the CPUs that this process may use, on separate physical cores if possible."""
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise BenchError("it needs two CPUs, and only one is available")
    apart = [cpu for cpu in others if physical_core(cpu) != physical_core(first)]
    if not apart:
        progress("warning: the only two CPUs are threads of one core, which lowers the ratio")
    return [first, (apart or others)[0]]


def physical_core(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)
