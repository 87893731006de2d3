"""The command line: picks benchmarks and runs them in turn."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from isobar_bench import (
    accuracy,
    calibration,
    checkpoint,
    cores,
    growth,
    idle,
    kafka,
    latency,
    migration,
    mining,
    models,
    nexmark,
    recovery,
    rescale,
    scripts,
    simulator,
    sizing,
    soak,
    start,
    steering,
    versus_duckdb,
    versus_flink,
    versus_storm,
    waiting,
    workers,
)
from isobar_bench.display import progress
from isobar_bench.errors import BenchError, SkippedError
from isobar_bench.options import Options
from isobar_bench.workloads import WORKLOADS

EFFICIENCY: dict[str, Callable[[Options], None]] = {
    "flink": versus_flink.run,
    "nexmark": nexmark.run,
    "duckdb": versus_duckdb.run,
    "storm": versus_storm.run,
    "kafka": kafka.run,
    "latency": latency.run,
    "cores": cores.run,
    "workers": workers.run,
    "growth": growth.run,
    "start": start.run,
    "spill": growth.spill,
}
BENCHMARKS = EFFICIENCY | {
    "rescale": rescale.run,
    "waiting": waiting.run,
    "idle": idle.run,
    "migration": migration.run,
    "recovery": recovery.run,
    "checkpoint": checkpoint.run,
    "models": models.run,
    "simulator": simulator.run,
    "calibration": calibration.run,
    "sizing": sizing.run,
    "accuracy": accuracy.run,
    "mining": mining.run,
    "steering": steering.run,
    "soak": soak.run,
}
STATE_MEGABYTES = [100, 1000]

EPILOG = """\
benchmarks:
  flink       rows per CPU second and peak memory, beside Flink on the same SQL
  nexmark     the same for the 24 Nexmark queries
  duckdb      the CPU of both sets of queries, beside DuckDB and a bare scan
  storm       lines per CPU second and peak memory, beside Storm on a word count
  kafka       rows per CPU second from a backlog in Kafka, beside a file and beside Flink
  latency     latency against offered load, through checkpoints and rescales
  cores       rows a second on one core and on two
  workers     the CPU of a shuffle between two workers, and within one
  growth      the CPU a row with ten times the rows, keys or window length
  start       the time to the first row
  spill       the speed of a job whose state is four times its memory limit
  efficiency  all of the above
  rescale     the pause while a job with large state changes its executor counts
  waiting     the executors and latency of a bolt that waits, as its load rises and falls
  idle        CPU and memory of a job whose input is silent
  migration   the worst latency in going from one worker to two, beside Flink
  recovery    how long the output stops when a worker is killed
  checkpoint  the throughput that checkpoints cost
  models      the optimizer's learners on public tables, beside Weka's and MOA's
  simulator   the cost of each policy on simulated clusters
  calibration the simulator's CPU and memory, beside the real engine's
  sizing      what learned saves under load traces, beside rates and fixed sizes
  accuracy    how accuracy parameters settle under overload, beside linear steps
  mining      the miners' answers, beside the exact itemsets and batch k-means
  steering    learned on real Flink, beside a model of Flink's autoscaler
  soak        whether a cluster's memory, threads and files level off

The folder given to --data holds storm-configs, flink-runs, classification,
load-traces, kdd99 and itemsets. Without it, the benchmarks that read them are
skipped.

The exit status is 1 if a job fails or gives a wrong answer. A missed target
is printed, and is not a failure.
"""


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("benchmarks", nargs="*", metavar="BENCHMARK", help="default: all of them")
    add("--isobar", type=Path, metavar="PATH", help="measure this binary, and build nothing")
    add("--data", type=Path, metavar="DIR", help="the public tables and load traces")
    add("--plots", type=Path, default="target/plots", metavar="DIR", help="(target/plots)")
    add("--query", action="append", choices=scripts.QUERIES, help="repeatable; default: all")
    add("--nexmark-query", action="append", choices=nexmark.QUERIES, metavar="qN", help="likewise")
    add("--workload", action="append", choices=WORKLOADS, help="repeatable; default: all")
    for flag, default, meaning in [
        ("--rows", 5_000_000, "input rows for flink, kafka and cores"),
        ("--events", 1_000_000, "input events for nexmark"),
        ("--lines", 2_000_000, "input lines for storm"),
        ("--runs", 3, "timed runs, moves or kills"),
        ("--warmups", 1, "runs or moves in each JVM before the timed ones"),
        ("--keys", 10_000_000, "keys of state for rescale"),
        ("--checkpoint-keys", 2_000_000, "keys of state for checkpoint"),
        ("--soak-minutes", 30, "the length of soak"),
        ("--seconds", 60, "the length of each trace for sizing"),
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
    binary = arguments.isobar
    if binary is None or not binary.is_file() or not os.access(binary, os.X_OK):
        parser.error(f"--isobar must name an executable file, not {binary}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    status = 0
    for name in arguments.benchmarks or BENCHMARKS:
        with TemporaryDirectory(prefix="isobar-bench-") as scratch:
            options = Options(
                isobar=arguments.isobar.resolve(),
                cache=cache_home.resolve() / "isobar-bench",
                scratch=Path(scratch),
                queries=arguments.query or list(scripts.QUERIES),
                nexmark_queries=arguments.nexmark_query or list(nexmark.QUERIES),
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
                seconds=arguments.seconds,
                plots=arguments.plots,
                soak_minutes=arguments.soak_minutes,
            )
            try:
                BENCHMARKS[name](options)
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
