"""Runs `debezium/Drain.java` on Debezium's embedded engine, set up for its best case."""

from collections.abc import Mapping
from pathlib import Path

from isobar_bench.engines import maven
from isobar_bench.harness import procfs
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.paths import BENCH

VERSION = "3.7.1.Final"
SOURCES = BENCH / "debezium"
SETTINGS = {
    "name": "bench",
    "topic.prefix": "bench",
    "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
    "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
    "include.schema.changes": "false",
    "snapshot.mode": "no_data",
    "tombstones.on.delete": "false",
    "max.batch.size": 8192,
    "max.queue.size": 16384,
    "poll.interval.ms": 20,
    "record.processing.threads": 1,
}


class Debezium:
    """It follows the table `orders` from now on, and waits to be told to drain its log."""

    def __init__(self, daemons: Daemons, cache: Path, connector: Mapping[str, object]) -> None:
        version = [f"-Ddebezium.version={VERSION}"]
        jars = maven.cached_jars(cache / f"debezium-{VERSION}", SOURCES / "pom.xml", version)
        file = daemons.folder / "debezium.properties"
        file.write_text(
            "".join(f"{key}={value}\n" for key, value in {**SETTINGS, **connector}.items())
        )
        java = ["java", "-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-cp", f"{jars}/*"]
        self._daemons = daemons
        self._engine = daemons.start("debezium", [*java, str(SOURCES / "Drain.java"), str(file)])
        self._passes = 0
        self._wait_for("started")

    def drain(self, changes: int) -> float:
        """The CPU seconds that the next changes take."""
        self._passes += 1
        before = procfs.own_cpu_seconds(self._engine.child.pid)
        (self._daemons.folder / f"go-{self._passes}").write_text(str(changes))
        self._wait_for(f"drained {self._passes}")
        return procfs.own_cpu_seconds(self._engine.child.pid) - before

    def _wait_for(self, line: str) -> None:
        log = self._engine.log
        self._daemons.wait_for(
            f"Debezium to have {line}", lambda: line in log.read_text().splitlines()
        )
