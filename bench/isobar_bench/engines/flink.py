"""Runs SQL scripts on Apache Flink, through `flink/Driver.java`, set up for its best case."""

import shutil
from dataclasses import dataclass
from enum import Enum
from importlib.metadata import distribution
from pathlib import Path

from isobar_bench.harness import answers, process
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.paths import BENCH

SOURCES = BENCH / "flink"

SETTINGS = {
    # One CSV file has one reader, and a second subtask saved no CPU after it.
    "parallelism.default": "1",
    "pipeline.object-reuse": "true",
    "table.local-time-zone": "UTC",
    "rest.address": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
}
MINI_BATCH = {
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "1 s",
    "table.exec.mini-batch.size": "50000",
}


class Heap(Enum):
    """JVM options. A large heap tends to save CPU, and one that starts small saves memory."""

    LARGE = ("-XX:+UseParallelGC", "-Xms2g", "-Xmx2g")
    SMALL = ("-XX:+UseSerialGC", "-Xms256m", "-Xmx2g")


@dataclass(frozen=True)
class Tuning:
    heap: Heap
    mini_batch: bool = False
    checkpoints: bool = False

    def __str__(self) -> str:
        return f"{self.heap.name.lower()} heap" + (", mini-batch" if self.mini_batch else "")

    def java_options(self) -> list[str]:
        batching = MINI_BATCH if self.mini_batch else {}
        checkpoints = {"execution.checkpointing.interval": "10 s"} if self.checkpoints else {}
        return [*self.heap.value, *properties(batching | checkpoints)]


@dataclass(frozen=True)
class Timing:
    tuning: Tuning
    cpu_seconds: float
    peak_rss_bytes: int


def properties(settings: dict[str, str]) -> list[str]:
    """The JVM options that give Flink these settings, on top of `SETTINGS`."""
    return [f"-Dflink.{key}={value}" for key, value in (SETTINGS | settings).items()]


class Flink:
    def __init__(self, scratch: Path, *jars: Path) -> None:
        if not (shutil.which("java") and shutil.which("javac")):
            raise BenchError("Flink needs JDK 17 or later, with java and javac on the PATH")
        package = distribution("apache-flink-libraries")
        self.version = package.version
        self._scratch = scratch
        self._output = scratch / "flink.out"
        self._classpath = ":".join(map(str, [scratch, package.locate_file("pyflink/lib/*"), *jars]))
        javac = ["javac", "-proc:none", "-cp", self._classpath, "-d", str(scratch)]
        process.measure([*javac, *map(str, SOURCES.glob("*.java"))])

    def java(self, options: list[str]) -> list[str]:
        """A command that lacks only the name of a class in `flink/`, and its arguments."""
        return ["java", *options, f"-Djava.io.tmpdir={self._scratch}", "-cp", self._classpath]

    def time(self, script: str, tuning: Tuning, *, warmups: int, runs: int) -> Timing:
        """The least CPU that a run took once the JVM was warm, and that JVM's peak memory."""
        usage = self._drive("time", script, tuning, str(warmups + runs))
        cpu_seconds = [float(line) for line in self._output.read_text().splitlines()]
        return Timing(tuning, min(cpu_seconds[warmups:]), usage.peak_rss_bytes)

    def answer(self, script: str, tuning: Tuning) -> answers.Answer:
        self._drive("answer", script, tuning)
        return answers.read(self._output)

    def _drive(self, mode: str, script: str, tuning: Tuning, *extra: str) -> process.Usage:
        script_file = self._scratch / "flink.sql"
        script_file.write_text(script, encoding="utf-8")
        java = self.java(tuning.java_options())
        return process.measure([*java, "Driver", mode, str(script_file), str(self._output), *extra])
