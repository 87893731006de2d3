"""An isobar cluster on this machine: ZooKeeper, Redis, a nimbus and supervisors."""

import json
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.engines.services import (
    has_zookeeper,
    start_redis,
    start_zookeeper,
)
from isobar_bench.harness import process
from isobar_bench.harness.cgroups import CpuGroup
from isobar_bench.harness.daemons import LOOPBACK, TIMEOUT_SECONDS, Daemons, port_of
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.procfs import children
from isobar_bench.harness.recorder import OutputRecorder
from isobar_bench.harness.rest import RestClient


class Cluster:
    """What its jobs print goes to `recorder`. `groups`, if given, has one for each supervisor."""

    def __init__(
        self,
        binary: Path,
        daemons: Daemons,
        recorder: OutputRecorder,
        slots: int = 1,
        *,
        supervisors: int = 2,
        groups: Sequence[CpuGroup] = (),
        allowed_paths: Sequence[Path] = (),
    ) -> None:
        if not (shutil.which("redis-server") and has_zookeeper()):
            raise BenchError("a cluster needs the Debian packages zookeeper and redis-server")
        self._binary = str(binary)
        self._daemons = daemons
        self.groups = groups
        self._environment = isobar.environment(daemons.folder)
        self.zookeeper = start_zookeeper(daemons)
        self.store = start_redis(daemons)
        zookeeper = ["--zookeeper", self.zookeeper]
        self._url = self._start_nimbus(zookeeper, self.store, allowed_paths)
        self._api = RestClient("the nimbus", port_of(self._url), TIMEOUT_SECONDS)
        self._supervisors = []
        for number in range(supervisors):
            name = f"supervisor-{number + 1}"
            # With one slot each, a second worker must go to another supervisor.
            command = [self._binary, "supervisor", *zookeeper, "--name", name, f"--slots={slots}"]
            if groups:
                command = groups[number].confine(command)
            with recorder.pipe() as output:
                self._supervisors.append(
                    daemons.start(name, command, environment=self._environment, stdout=output)
                )
        daemons.wait_for("the supervisors", lambda: len(self._registered()) == supervisors)

    def run_client(self, *arguments: str) -> Any:
        """Runs a client command, and gives its JSON answer."""
        finished = self._client(*arguments)
        if finished.returncode != 0:
            raise process.failure(f"isobar {' '.join(arguments)} failed", finished.stderr)
        return json.loads(finished.stdout)

    def status(self, job: str) -> Any:
        """The job's report. No process is started for it, so it can be polled often."""
        return self._request("GET", job)

    def rescale(self, job: str, workers: int, executors: Mapping[str, int]) -> None:
        """Returns when the move is done."""
        self._request("POST", f"{job}/rescale", {"workers": workers, "executors": executors})

    def kill(self, job: str) -> None:
        self._request("DELETE", job)

    def await_free_slots(self) -> None:
        self._daemons.wait_for("the workers to end", lambda: not self.worker_pids())

    def daemon_pids(self) -> list[int]:
        return [daemon.child.pid for daemon in (self._nimbus, *self._supervisors)]

    def worker_pids(self) -> list[int]:
        return [pid for daemon in self._supervisors for pid in children(daemon.child.pid)]

    def _request(self, method: str, route: str, body: Mapping[str, object] | None = None) -> Any:
        response = self._api.request(method, f"/api/v1/jobs/{route}", body)
        if response.status != HTTPStatus.OK:
            raise BenchError(f"the nimbus refused {method} {route}: {response.body}")
        return response.body

    def _start_nimbus(self, zookeeper: list[str], redis: str, paths: Sequence[Path]) -> str:
        command = [self._binary, "nimbus", *zookeeper, "--listen", f"{LOOPBACK}:0"]
        command += ["--checkpoints", str(self._daemons.folder / "checkpoints")]
        command += ["--state-store", redis, "--allow-program", sys.executable]
        command += [f"--allow-path={path}" for path in paths]
        self._nimbus = self._daemons.start("nimbus", command, environment=self._environment)
        return f"http://{LOOPBACK}:{isobar.wait_for_port(self._daemons, self._nimbus)}"

    def _registered(self) -> list[Any]:
        # The nimbus refuses requests until it is the leader.
        finished = self._client("supervisors")
        return list(json.loads(finished.stdout)) if finished.returncode == 0 else []

    def _client(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        command = [self._binary, *arguments, "--server", self._url, "--json"]
        return subprocess.run(command, env=self._environment, capture_output=True, check=False)
