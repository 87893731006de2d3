"""Runs and steers the probed job on an isobar cluster."""

import os
import signal
from pathlib import Path
from typing import Any

from isobar_bench.cluster.probes import CHECKPOINT_SECONDS, LINGER_MS, ROWS_PER_SECOND, Probes
from isobar_bench.engines import isobar
from isobar_bench.engines.isobar_cluster import Cluster
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.recorder import OutputRecorder
from isobar_bench.inputs import sql

NAME = "probes"
AGGREGATE = "group-1"
SETTINGS = {
    # The harness alone decides when the job moves.
    "optimizer.policy": "off",
    "parallelism.default": "1",
    "batch.linger": f"{LINGER_MS} ms",
    "execution.checkpointing.interval": f"{CHECKPOINT_SECONDS} s",
}


class IsobarJob:
    def __init__(
        self, binary: Path, probes: Probes, daemons: Daemons, recorder: OutputRecorder
    ) -> None:
        self._keys = probes.keys
        self._daemons = daemons
        self._cluster = Cluster(binary, daemons, recorder)
        script = daemons.folder / f"{NAME}.sql"
        script.write_text(sql.load("paced", rows_per_second=ROWS_PER_SECOND) + probes.script())
        self._cluster.run_client("submit", str(script), "--name", NAME, *isobar.flags(SETTINGS))

    def fill(self) -> int:
        """Waits until all the state is built and in a checkpoint, and gives its size in bytes."""

        def is_full() -> bool:
            components = self._status()["components"]
            return any(
                component["id"] == "filler" and component["rows_in"] == self._keys
                for component in components
            )

        self._daemons.wait_for("isobar's state to fill", is_full)
        self.await_checkpoint()
        return sum(task["state_bytes"] for task in aggregate_tasks(self._status()))

    def await_checkpoint(self) -> None:
        before = self._status()["last_checkpoint"]
        self._daemons.wait_for("a checkpoint", lambda: self._status()["last_checkpoint"] != before)

    def resize(self, workers: int) -> None:
        """Returns once each of `workers` processes holds its share of the keys."""
        self._cluster.run_client(
            "rescale", NAME, f"{AGGREGATE}={workers}", "--workers", str(workers)
        )
        self._daemons.wait_for(
            f"isobar to run on {workers} workers",
            lambda: (
                is_spread(self._status(), workers, self._keys)
                and len(self._cluster.worker_pids()) == workers
            ),
        )
        if restarts := self._status()["restarts"]:
            raise BenchError(f"the job restarted {restarts} times, so its move was not live")

    def kill_worker(self) -> None:
        workers = self._cluster.worker_pids()
        if len(workers) != 1:
            raise BenchError(f"the supervisors have {len(workers)} workers, not one")
        os.kill(workers[0], signal.SIGKILL)

    def await_recovery(self, restarts: int) -> None:
        def has_recovered() -> bool:
            status = self._status()
            return bool(status["state"] == "running" and status["restarts"] >= restarts)

        self._daemons.wait_for("the job to recover", has_recovered)

    def _status(self) -> Any:
        status = self._cluster.run_client("status", NAME)
        if status["state"] not in ("running", "recovering"):
            raise BenchError(f"the job is {status['state']}: {status['error']}")
        return status


def aggregate_tasks(status: Any) -> list[Any]:
    return [
        task
        for component in status["components"]
        if component["id"] == AGGREGATE
        for task in component["tasks"]
    ]


def is_spread(status: Any, workers: int, keys: int) -> bool:
    """Whether the keys are all held, about evenly, under `workers` different supervisors."""
    supervisors = {worker["id"]: worker["supervisor"] for worker in status["workers"]}
    tasks = aggregate_tasks(status)
    places = {supervisors.get(task["worker"]) for task in tasks} - {None}
    held = [task["state_keys"] for task in tasks]
    return (
        len(tasks) == len(places) == workers
        and sum(held) == keys
        and min(held) > 0.9 * keys / workers
    )
