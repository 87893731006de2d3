"""Every benchmark, in the order in which they run. A new one needs an entry here and no more."""

from collections.abc import Callable
from dataclasses import dataclass

from isobar_bench.accuracy import accuracy, mining
from isobar_bench.cluster import migration, recovery, soak
from isobar_bench.harness.options import Options
from isobar_bench.kubernetes import benchmark as kubernetes
from isobar_bench.optimizer import calibration, healthy, simulator, steering, waiting
from isobar_bench.optimizer.models import benchmark as models
from isobar_bench.optimizer.samples import benchmark as samples
from isobar_bench.optimizer.sizing import benchmark as sizing
from isobar_bench.optimizer.sizing import step
from isobar_bench.peers import (
    breadth,
    capture,
    duckdb,
    flink,
    iceberg,
    kafka,
    multilang,
    nexmark,
    storm,
)
from isobar_bench.responsiveness import idle, latency, start
from isobar_bench.scaling import cores, growth, machines, many_tasks, spread, workers
from isobar_bench.state import checkpoint, rescale, spill


@dataclass(frozen=True)
class Benchmark:
    """`summary` is its line in `--help`."""

    run: Callable[[Options], None]
    summary: str


EFFICIENCY = {
    "flink": Benchmark(
        flink.run, "rows per CPU second and peak memory, beside Flink on the same SQL"
    ),
    "nexmark": Benchmark(nexmark.run, "the same for the 24 Nexmark queries"),
    "duckdb": Benchmark(
        duckdb.run, "the CPU of both sets of queries, beside DuckDB and a bare scan"
    ),
    "breadth": Benchmark(breadth.run, "the CPU of one feature at a time, beside DuckDB"),
    "held-out": Benchmark(breadth.run_held_out, "the same for queries that nothing is tuned to"),
    "storm": Benchmark(
        storm.run, "lines per CPU second and peak memory, beside Storm on a word count"
    ),
    "multilang": Benchmark(multilang.run, "the CPU of that word count with a Python bolt on both"),
    "kafka": Benchmark(
        kafka.run, "rows per CPU second from a backlog in Kafka, beside a file and beside Flink"
    ),
    "capture": Benchmark(
        capture.run, "changes per CPU second from a database's log, beside Debezium"
    ),
    "iceberg": Benchmark(iceberg.run, "the CPU of writing Iceberg, beside plain Parquet"),
    "latency": Benchmark(
        latency.run, "latency against offered load, with checkpoints and the optimizer on"
    ),
    "cores": Benchmark(cores.run, "rows a second on one core and on two"),
    "workers": Benchmark(workers.run, "the CPU of a shuffle between two workers, and within one"),
    "growth": Benchmark(growth.run, "the CPU a row with ten times the rows, keys or window length"),
    "start": Benchmark(start.run, "the time to the first row"),
    "spill": Benchmark(spill.run, "the speed of a job whose state is four times its memory limit"),
}
OTHERS = {
    "machines": Benchmark(machines.run, "rows a second on 1, 2, 4 and 6 quarter-core machines"),
    "spread": Benchmark(
        spread.run, "the pause and latency in going from one small machine to four and back"
    ),
    "many-tasks": Benchmark(many_tasks.run, "the answer and the cost of 200 tasks in 20 workers"),
    "rescale": Benchmark(
        rescale.run, "the pause while a job with large state changes its executor counts"
    ),
    "waiting": Benchmark(
        waiting.run, "the executors and latency of a bolt that waits, as its load rises and falls"
    ),
    "idle": Benchmark(idle.run, "CPU and memory of a job whose input is silent"),
    "migration": Benchmark(
        migration.run, "the worst latency in going from one worker to two, beside Flink"
    ),
    "recovery": Benchmark(recovery.run, "how long the output stops when a worker is killed"),
    "checkpoint": Benchmark(checkpoint.run, "the throughput that checkpoints cost"),
    "models": Benchmark(
        models.run, "the optimizer's learners on public tables, beside Weka's and MOA's"
    ),
    "simulator": Benchmark(simulator.run, "the cost of each policy on simulated clusters"),
    "calibration": Benchmark(
        calibration.run, "the simulator's CPU and memory, beside the real engine's"
    ),
    "sizing": Benchmark(
        sizing.run, "machine-seconds under load traces, beside a fixed size, DS2 and a threshold"
    ),
    "step": Benchmark(step.run, "the moves after a tenfold step, and beside a noisy neighbour"),
    "kubernetes": Benchmark(
        kubernetes.run, "replica-seconds under a daily trace, as nimbus scales the Helm chart"
    ),
    "healthy": Benchmark(healthy.run, "whether the optimizer harms twenty jobs that need no help"),
    "samples": Benchmark(samples.run, "gathers the measurements that ship with the binary"),
    "accuracy": Benchmark(
        accuracy.run, "how accuracy parameters settle under overload, beside linear steps"
    ),
    "mining": Benchmark(
        mining.run, "the miners' answers, beside the exact itemsets and batch k-means"
    ),
    "steering": Benchmark(
        steering.run, "learned on real Flink, beside a model of Flink's autoscaler"
    ),
    "soak": Benchmark(soak.run, "whether a cluster's memory, threads and files level off"),
}
BENCHMARKS = EFFICIENCY | OTHERS
