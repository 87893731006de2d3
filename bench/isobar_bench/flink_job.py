"""Runs and steers the probed job on Flink's adaptive scheduler, set up for its best case."""

import json
from http import HTTPStatus
from http.client import HTTPConnection
from typing import Any

from isobar_bench.daemons import LOOPBACK, Daemons, free_port, is_listening
from isobar_bench.errors import BenchError
from isobar_bench.flink import Flink, properties
from isobar_bench.probes import (
    BYTES_PER_KEY,
    CHECKPOINT_SECONDS,
    LINGER_MS,
    ROWS_PER_SECOND,
    Probes,
)
from isobar_bench.tap import Tap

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
    def __init__(self, flink: Flink, probes: Probes, daemons: Daemons, tap: Tap) -> None:
        self._daemons = daemons
        self._port = free_port()
        script = daemons.folder / "probes.sql"
        script.write_text(probes.script())
        own = {
            "rest.bind-port": str(self._port),
            "execution.checkpointing.dir": (daemons.folder / "checkpoints").as_uri(),
        }
        options = heap(probes.keys * BYTES_PER_KEY) + properties(ADAPTIVE | own)
        command = [*flink.java(options), "Paced", str(script), str(ROWS_PER_SECOND)]
        with tap.pipe() as output:
            daemons.start("flink", command, stdout=output)
        daemons.wait_for("Flink", lambda: is_listening(self._port))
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
        status, answer = self._request("PUT", f"{self._job}/resource-requirements", requirements)
        if status != HTTPStatus.OK:
            raise BenchError(f"Flink refused to rescale: {answer}")
        # The scheduler acts when a checkpoint completes, which leaves the least to replay. Asking
        # for one only saves waiting, so a refusal does not matter.
        self._daemons.let_run(SLOT_SECONDS)
        self._request("POST", f"{self._job}/checkpoints", {})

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
        return self._request("GET", path)[1]

    def _request(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        connection = HTTPConnection(LOOPBACK, self._port, timeout=REQUEST_SECONDS)
        try:
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            return response.status, json.load(response)
        except OSError as error:
            raise BenchError(f"Flink did not answer {method} {path}: {error}") from error
        finally:
            connection.close()


def heap(state_bytes: int) -> list[str]:
    """Room for several copies of the state, in pages that are mapped before the job starts."""
    size = f"{2_000 + 6 * state_bytes // 1_000_000}m"
    return ["-XX:+UseParallelGC", "-XX:+AlwaysPreTouch", f"-Xms{size}", f"-Xmx{size}"]
