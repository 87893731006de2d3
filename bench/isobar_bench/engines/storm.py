"""Runs `storm/WordCount.java` on Apache Storm, set up for its best case."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from tempfile import mkdtemp

from isobar_bench.engines import maven, storm_cluster
from isobar_bench.engines.services import has_zookeeper
from isobar_bench.harness import answers, process
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.paths import BENCH

VERSION = "2.8.3"
SOURCES = BENCH / "storm"
PROGRAMS = ("java", "javac", "jar", "mvn", "unshare", "ip")

SETTINGS: dict[str, object] = {
    "topology.producer.batch.size": 1000,
    "topology.batch.flush.interval.millis": 50,
    "topology.max.spout.pending": 20_000,
    "topology.shellbolt.max.pending": 20_000,
    "topology.stats.sample.rate": 0.001,
    "topology.disable.loadaware.messaging": True,
    # An executor with nothing to do sleeps at once, and does not spin.
    **{
        f"topology.{waiter}.wait.progressive.{key}": value
        for waiter in ("spout", "bolt", "backpressure")
        for key, value in [("level1.count", 0), ("level2.count", 0), ("level3.sleep.millis", 5)]
    },
    # A busy machine must not cause a replay or a restart.
    "topology.message.timeout.secs": 600,
    "supervisor.worker.timeout.secs": 600,
    "nimbus.task.timeout.secs": 600,
    # These only shorten the start.
    "nimbus.monitor.freq.secs": 1,
    "supervisor.monitor.frequency.secs": 1,
}


class Heap(Enum):
    """JVM options. A large heap tends to save CPU, and one that starts small saves memory."""

    LARGE = "-XX:+UseParallelGC -Xms2g -Xmx2g"
    SMALL = "-XX:+UseSerialGC -Xms32m -Xmx2g"

    def __str__(self) -> str:
        return f"{self.name.lower()} heap"


@dataclass(frozen=True)
class Timing:
    heap: Heap
    cpu_seconds: float
    peak_rss_bytes: int
    subprocess_cpu_seconds: float = 0.0
    """The part of `cpu_seconds` that was not the worker's own."""


class Storm:
    def __init__(self, cache: Path, scratch: Path) -> None:
        if missing := [program for program in PROGRAMS if not shutil.which(program)]:
            raise BenchError(f"Storm needs these on the PATH: {', '.join(missing)}")
        if not has_zookeeper():
            raise BenchError("Storm needs the Debian package zookeeper")
        self._scratch = scratch
        self._jars = cached_jars(cache)
        self._topology = scratch / "word-count.jar"
        classes = str(scratch / "classes")
        javac = ["javac", "-proc:none", "-cp", f"{self._jars}/*", "-d", classes]
        process.measure([*javac, str(SOURCES / "WordCount.java")])
        process.measure(["jar", "cf", str(self._topology), "-C", classes, "."])

    def time(
        self,
        data: Path,
        truth: answers.Answer,
        heap: Heap,
        *,
        acks: bool,
        warmups: int,
        runs: int,
        splitter: Sequence[str] = (),
    ) -> Timing:
        """The least CPU that a pass took once the worker was warm, and the worker's peak memory.

        `splitter` is the command of a multilang bolt, to split the lines in place of the Java one.
        """
        home = self._make_home(heap)
        passes = warmups + runs
        run_isolated(
            home, [str(self._topology), str(data), str(passes), json.dumps(acks), *splitter]
        )
        for number in range(passes):
            answers.require_truth("Storm", answers.read(home / f"counts-{number}.jsonl"), truth)
        costs = [(home / f"cost-{number}").read_text().split() for number in range(passes)]
        cpu_seconds, subprocess_seconds, _ = min(costs[warmups:], key=lambda cost: float(cost[0]))
        _, _, peak_rss_bytes = costs[-1]
        return Timing(heap, float(cpu_seconds), int(peak_rss_bytes), float(subprocess_seconds))

    def _make_home(self, heap: Heap) -> Path:
        home = Path(mkdtemp(dir=self._scratch))
        for name in ("lib", "lib-worker"):
            (home / name).symlink_to(self._jars)
        for name in ("conf", "log4j2", "logs"):
            (home / name).mkdir()
        shutil.copy(SOURCES / "log4j2.xml", home / "log4j2" / "worker.xml")
        settings = SETTINGS | {"worker.childopts": heap.value}
        (home / "settings.json").write_text(json.dumps(settings))
        return home


def cached_jars(cache: Path) -> Path:
    """A folder of Storm's jars, fetched on first use."""
    version = [f"-Dstorm.version={VERSION}"]
    return maven.cached_jars(cache / f"storm-{VERSION}", SOURCES / "pom.xml", version)


def run_isolated(home: Path, arguments: list[str]) -> None:
    """Runs `storm_cluster` in namespaces of its own.

    Storm listens on every interface and has no setting against it, so it gets a network with only
    a loopback. The namespace for processes ends the worker with the rest.
    """
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    command = [*unshare, sys.executable, "-m", storm_cluster.__name__, str(home), *arguments]
    environment = {**os.environ, "PYTHONPATH": str(BENCH)}
    with Daemons(home) as daemons:
        cluster = daemons.start("Storm", command, environment=environment)
        if status := cluster.child.wait():
            raise cluster.failure(f"exited with status {status}")
