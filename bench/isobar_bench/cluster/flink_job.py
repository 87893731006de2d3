"""Runs and steers the probed job on Flink's adaptive scheduler, set up for its best case."""

from http import HTTPStatus
from typing import Any

from isobar_bench.cluster.probes import (
    BYTES_PER_KEY,
    CHECKPOINT_SECONDS,
    LINGER_MS,
    ROWS_PER_SECOND,
    Probes,
)
from isobar_bench.engines.flink import Flink, properties
from isobar_bench.harness.daemons import Daemons, free_port, is_listening
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.recorder import OutputRecorder
from isobar_bench.harness.rest import RestClient

ADAPTIVE = {
    "jobmanager.scheduler": "adaptive",
    "jobmanager.adaptive-scheduler.executing.cooldown-after-rescaling": "0 s",
    "jobmanager.adaptive-scheduler.executing.resource-stabilization-timeout": "0 s",
    "jobmanager.adaptive-scheduler.submission.resource-stabilization-timeout": "0 s",
    # Both slots are in one warm JVM: no process starts, and no row crosses a socket.
    "taskmanager.numberOfTaskSlots": "2",
    "pipeline.max-parallelism": "128",
    "state.backend.type": "hashmap",
    "execution.checkpointing.interval": f"{CHECKPOINT_SECONDS} s",
    "execution.buffer-timeout.interval": f"{LINGER_MS} ms",
    "web.refresh-interval": "100 ms",
}
REQUEST_SECONDS = 60
SLOT_SECONDS = 0.5


class FlinkJob:
    def __init__(
        self, flink: Flink, probes: Probes, daemons: Daemons, recorder: OutputRecorder
    ) -> None:
        self._daemons = daemons
        port = free_port()
        self._api = RestClient("Flink", port, REQUEST_SECONDS)
        script = daemons.folder / "probes.sql"
        script.write_text(probes.script())
        own = {
            "rest.bind-port": str(port),
            "execution.checkpointing.dir": (daemons.folder / "checkpoints").as_uri(),
        }
        options = heap(probes.keys * BYTES_PER_KEY) + properties(ADAPTIVE | own)
        command = [*flink.java(options), "Paced", str(script), str(ROWS_PER_SECOND)]
        with recorder.pipe() as output:
            daemons.start("flink", command, stdout=output)
        daemons.wait_for("Flink", lambda: is_listening(port))
        jobs = daemons.wait_for("Flink's job", lambda: self._get("/jobs").get("jobs"))
        self._job = f"/jobs/{jobs[0]['id']}"

    def fill(self) -> int:
        """Waits until all the state is built and in a checkpoint, and gives that one's bytes."""
        self._daemons.wait_for(
            "Flink's state to fill", lambda: self._vertex("filler").get("status") == "FINISHED"
        )
        begun = self._get(f"{self._job}/checkpoints")["counts"]["total"]

        def later_checkpoint() -> Any:
            latest = self._get(f"{self._job}/checkpoints")["latest"]["completed"]
            return latest if latest and latest["id"] > begun else None

        return int(self._daemons.wait_for("a checkpoint", later_checkpoint)["state_size"])

    def resize(self, workers: int) -> None:
        """Returns once that many subtasks of the aggregate have restored their state."""
        aggregate = self._vertex("GroupAggregate")["id"]
        requirements = self._get(f"{self._job}/resource-requirements")
        requirements[aggregate] = {"parallelism": {"lowerBound": 1, "upperBound": workers}}
        response = self._api.request("PUT", f"{self._job}/resource-requirements", requirements)
        if response.status != HTTPStatus.OK:
            raise BenchError(f"Flink refused to rescale: {response.body}")
        # The scheduler acts when a checkpoint completes, which leaves the least to replay. Asking
        # for one only saves waiting, so a refusal does not matter.
        self._daemons.let_run(SLOT_SECONDS)
        self._api.request("POST", f"{self._job}/checkpoints", {})

        def is_resized() -> bool:
            vertex = self._vertex("GroupAggregate")
            return bool(vertex and vertex["parallelism"] == vertex["tasks"]["RUNNING"] == workers)

        self._daemons.wait_for(f"Flink to run at parallelism {workers}", is_resized)
        history = self._get(f"{self._job}/exceptions")["exceptionHistory"]["entries"]
        if history:
            raise BenchError(f"Flink's job failed and restarted: {history[0]['stacktrace']}")

    def _vertex(self, name: str) -> Any:
        vertices = self._get(self._job).get("vertices", [])
        return next((vertex for vertex in vertices if name in vertex["name"]), {})

    def _get(self, path: str) -> Any:
        return self._api.request("GET", path).body


def heap(state_bytes: int) -> list[str]:
    """Room for several copies of the state, in pages that are mapped before the job starts."""
    size = f"{2_000 + 6 * state_bytes // 1_000_000}m"
    return ["-XX:+UseParallelGC", "-XX:+AlwaysPreTouch", f"-Xms{size}", f"-Xmx{size}"]
