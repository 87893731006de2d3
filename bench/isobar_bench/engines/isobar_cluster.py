"""An isobar cluster on this machine: ZooKeeper, Redis, a nimbus and two supervisors."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.engines.services import (
    has_zookeeper,
    start_redis,
    start_zookeeper,
)
from isobar_bench.harness import process
from isobar_bench.harness.daemons import LOOPBACK, Daemons
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.procfs import children
from isobar_bench.harness.recorder import OutputRecorder

SUPERVISORS = ("first", "second")


class Cluster:
    """What its jobs print goes to `recorder`."""

    def __init__(
        self, binary: Path, daemons: Daemons, recorder: OutputRecorder, slots: int = 1
    ) -> None:
        if not (shutil.which("redis-server") and has_zookeeper()):
            raise BenchError("a cluster needs the Debian packages zookeeper and redis-server")
        self._binary = str(binary)
        self._daemons = daemons
        self._environment = isobar.environment(daemons.folder)
        self.zookeeper = start_zookeeper(daemons)
        self.store = start_redis(daemons)
        zookeeper = ["--zookeeper", self.zookeeper]
        self._url = self._start_nimbus(zookeeper, self.store)
        self._supervisors = []
        for name in SUPERVISORS:
            # With one slot each, a second worker must go to the other supervisor.
            command = [self._binary, "supervisor", *zookeeper, "--name", name, f"--slots={slots}"]
            with recorder.pipe() as output:
                self._supervisors.append(
                    daemons.start(name, command, environment=self._environment, stdout=output)
                )
        daemons.wait_for("the supervisors", lambda: len(self._registered()) == len(SUPERVISORS))

    def run_client(self, *arguments: str) -> Any:
        """Runs a client command, and gives its JSON answer."""
        finished = self._client(*arguments)
        if finished.returncode != 0:
            raise process.failure(f"isobar {' '.join(arguments)} failed", finished.stderr)
        return json.loads(finished.stdout)

    def daemon_pids(self) -> list[int]:
        return [daemon.child.pid for daemon in (self._nimbus, *self._supervisors)]

    def worker_pids(self) -> list[int]:
        return [pid for daemon in self._supervisors for pid in children(daemon.child.pid)]

    def _start_nimbus(self, zookeeper: list[str], redis: str) -> str:
        command = [self._binary, "nimbus", *zookeeper, "--listen", f"{LOOPBACK}:0"]
        command += ["--checkpoints", str(self._daemons.folder / "checkpoints")]
        command += ["--state-store", redis, "--allow-program", sys.executable]
        self._nimbus = self._daemons.start("nimbus", command, environment=self._environment)
        return f"http://{LOOPBACK}:{isobar.wait_for_port(self._daemons, self._nimbus)}"

    def _registered(self) -> list[Any]:
        # The nimbus refuses requests until it is the leader.
        finished = self._client("supervisors")
        return list(json.loads(finished.stdout)) if finished.returncode == 0 else []

    def _client(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        command = [self._binary, *arguments, "--server", self._url, "--json"]
        return subprocess.run(command, env=self._environment, capture_output=True, check=False)
