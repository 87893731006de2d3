"""The command line: picks benchmarks and runs them in turn."""

import argparse
import math
import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from isobar_bench.catalog import BENCHMARKS, EFFICIENCY, OTHERS
from isobar_bench.harness.display import progress
from isobar_bench.harness.errors import BenchError, SkippedError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import nexmark, sql, traces
from isobar_bench.optimizer.sizing.policies import POLICIES
from isobar_bench.optimizer.sizing.workloads import WORKLOADS
from isobar_bench.scaling import machines
from isobar_bench.scaling.workloads import BY_NAME as CASES

STATE_MEGABYTES = [100, 1000]
# The optimizer is tuned on the remaining one.
SCORED_TRACES = ["worldcup98", "aws-elb"]

NOTES = """\
The folder given to --data holds storm-configs, flink-runs, classification,
load-traces, kdd99 and itemsets. Without it, the benchmarks that read them are
skipped.

machines, cores, spread, many-tasks, sizing, step, kubernetes, healthy and
samples keep the last report of each run in
~/.cache/isobar-bench/reports/BENCHMARK, or under XDG_CACHE_HOME, and sizing,
step and kubernetes a timeline beside it. The benchmarks on quarter-core
machines are skipped where CPU cgroups cannot be made. kubernetes needs the
folders that scripts/services prints on PATH.

The exit status is 1 if a job fails or gives a wrong answer. A missed target
is printed, and is not a failure.
"""


def epilog() -> str:
    summaries = {name: benchmark.summary for name, benchmark in EFFICIENCY.items()}
    summaries["efficiency"] = "all of the above"
    summaries |= {name: benchmark.summary for name, benchmark in OTHERS.items()}
    lines = "".join(f"  {name:11} {summary}\n" for name, summary in summaries.items())
    return f"benchmarks:\n{lines}\n{NOTES}"


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def factor(text: str) -> float:
    number = float(text)
    if not 0 < number < math.inf:
        raise argparse.ArgumentTypeError("must be above 0")
    return number


def is_executable(path: Path | None) -> bool:
    return path is not None and path.is_file() and os.access(path, os.X_OK)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        epilog=epilog(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("benchmarks", nargs="*", metavar="BENCHMARK", help="default: all of them")
    add("--isobar", type=Path, metavar="PATH", help="measure this binary, and build nothing")
    add("--data", type=Path, metavar="DIR", help="the public tables and load traces")
    add("--plots", type=Path, default="target/plots", metavar="DIR", help="(target/plots)")
    add("--query", action="append", choices=sql.QUERIES, help="repeatable; default: all")
    add("--nexmark-query", action="append", choices=nexmark.QUERIES, metavar="qN", help="likewise")
    add("--feature", action="append", metavar="NAME", help="likewise, for breadth and held-out")
    add(
        "--workload",
        action="append",
        choices=WORKLOADS,
        help="repeatable; default: all. kubernetes takes the first",
    )
    add(
        "--trace",
        action="append",
        choices=traces.EXCERPTS,
        help=f"repeatable, for sizing ({', '.join(SCORED_TRACES)})",
    )
    add(
        "--policy",
        action="append",
        choices=POLICIES,
        help="repeatable; default: all for sizing, and learned for step",
    )
    add(
        "--output",
        type=Path,
        default="target/samples.jsonl",
        metavar="FILE",
        help="what samples writes (target/samples.jsonl)",
    )
    add("--case", action="append", choices=CASES, help="likewise, for machines, cores and spread")
    add("--machines", action="append", type=positive, metavar="N", help="repeatable (1, 2, 4, 6)")
    add(
        "--scale",
        type=factor,
        default=1.0,
        metavar="X",
        help="multiplies the rows of machines, cores, spread and many-tasks (1)",
    )
    add("--baseline", type=Path, metavar="PATH", help="another binary for cores, run in turns")
    for flag, default, meaning in [
        ("--rows", 5_000_000, "input rows for flink, breadth, kafka and workers"),
        ("--events", 1_000_000, "input events for nexmark"),
        ("--lines", 2_000_000, "input lines for storm, of which multilang takes a tenth"),
        ("--runs", 3, "timed runs, moves or kills"),
        ("--warmups", 1, "runs or moves in each JVM before the timed ones"),
        ("--keys", 10_000_000, "keys of state for rescale"),
        ("--checkpoint-keys", 2_000_000, "keys of state for checkpoint"),
        ("--soak-minutes", 30, "the length of soak"),
        ("--seconds", 90, "the length of each trace for sizing"),
        ("--day-seconds", 120, "the length of each of the two days for kubernetes"),
        ("--pod-seconds", 4, "how long a pod takes to come, for kubernetes"),
    ]:
        add(flag, type=positive, default=default, metavar="N", help=f"{meaning} ({default:,})")
    add(
        "--state-mb",
        action="append",
        type=positive,
        metavar="N",
        help="repeatable; state for migration, of which recovery takes the least (100 and 1000)",
    )

    arguments = parser.parse_intermixed_args()
    groups = (EFFICIENCY if name == "efficiency" else [name] for name in arguments.benchmarks)
    arguments.benchmarks = [name for group in groups for name in group]
    for name in arguments.benchmarks:
        if name not in BENCHMARKS:
            parser.error(f"unknown benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
    if not is_executable(arguments.isobar):
        parser.error(f"--isobar must name an executable file, not {arguments.isobar}")
    if arguments.baseline and not is_executable(arguments.baseline):
        parser.error(f"--baseline must name an executable file, not {arguments.baseline}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = cache_home.resolve() / "isobar-bench"
    status = 0
    for name in arguments.benchmarks or BENCHMARKS:
        with TemporaryDirectory(prefix="isobar-bench-") as scratch:
            options = Options(
                isobar=arguments.isobar.resolve(),
                cache=cache,
                scratch=Path(scratch),
                queries=arguments.query or list(sql.QUERIES),
                nexmark_queries=arguments.nexmark_query or list(nexmark.QUERIES),
                features=arguments.feature or [],
                events=arguments.events,
                rows=arguments.rows,
                lines=arguments.lines,
                runs=arguments.runs,
                warmups=arguments.warmups,
                keys=arguments.keys,
                state_megabytes=arguments.state_mb or STATE_MEGABYTES,
                checkpoint_keys=arguments.checkpoint_keys,
                data=arguments.data and arguments.data.resolve(),
                workloads=arguments.workload or list(WORKLOADS),
                traces=arguments.trace or SCORED_TRACES,
                policies=arguments.policy or [],
                seconds=arguments.seconds,
                day_seconds=arguments.day_seconds,
                pod_seconds=arguments.pod_seconds,
                output=arguments.output,
                plots=arguments.plots,
                soak_minutes=arguments.soak_minutes,
                cases=arguments.case or list(CASES),
                machines=sorted(set(arguments.machines or machines.COUNTS)),
                scale=arguments.scale,
                baseline=arguments.baseline and arguments.baseline.resolve(),
                reports=cache / "reports" / name,
            )
            try:
                BENCHMARKS[name].run(options)
            except SkippedError as reason:
                progress(f"{name} is skipped: {reason}")
            except BenchError as error:
                progress(f"error: {name}: {error}")
                status = 1
    return status


if __name__ == "__main__":
    # Servers have process groups of their own, so they end only if the harness unwinds.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
