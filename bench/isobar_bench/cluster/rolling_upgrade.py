"""Replaces each process of a running cluster with another binary's, and checks the job's output."""

import argparse
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

from isobar_bench.cluster.running_counts import NAME, SCRIPT, SETTINGS, RunningCounts
from isobar_bench.engines import isobar
from isobar_bench.engines.isobar_leader import LeaderClient
from isobar_bench.engines.services import start_redis, start_zookeeper
from isobar_bench.harness import process
from isobar_bench.harness.daemons import LOOPBACK, TIMEOUT_SECONDS, Daemon, Daemons, free_port
from isobar_bench.harness.display import progress
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.rest import RestClient

NIMBUSES = ("nimbus-0", "nimbus-1")
SUPERVISORS = ("supervisor-0", "supervisor-1", "supervisor-2")
ORDERS = {
    "nimbuses first": (*NIMBUSES, *SUPERVISORS),
    "supervisors first": (*SUPERVISORS, *NIMBUSES),
}
# One worker starts on each supervisor, and any one supervisor has room for them all.
WORKERS = len(SUPERVISORS)
# How long each mixture of releases runs. There is nothing to wait for, as not all can work.
MIXED_SECONDS = 4


class ReplaceableCluster:
    """A process keeps its name and its port when it is replaced."""

    def __init__(self, daemons: Daemons, binary: Path) -> None:
        self._daemons = daemons
        self._environment = isobar.environment(daemons.folder)
        self._zookeeper = start_zookeeper(daemons)
        self._store = start_redis(daemons)
        self._ports = {name: free_port() for name in NIMBUSES}
        self._running = {
            name: self._start(name, binary, "old") for name in (*NIMBUSES, *SUPERVISORS)
        }
        clients = [RestClient(name, port, TIMEOUT_SECONDS) for name, port in self._ports.items()]
        self.api = LeaderClient(daemons, lambda: clients)

    def await_supervisors(self) -> None:
        self._daemons.wait_for(
            "the supervisors", lambda: {*self.api.supervisors()} == {*SUPERVISORS}
        )

    def submit(self, binary: Path) -> None:
        settings = {**SETTINGS, "topology.workers": WORKERS}
        command = [str(binary), "submit", str(SCRIPT), f"--name={NAME}", *isobar.flags(settings)]
        server = f"--server=http://{LOOPBACK}:{self.api.leader().port}"
        process.measure([*command, server], environment=self._environment)

    def replace(self, name: str, binary: Path) -> None:
        old = self._running[name]
        self._daemons.expect_exit(old)
        old.child.terminate()
        self._daemons.wait_for(f"{name} to exit", lambda: old.child.poll() is not None)
        self._running[name] = self._start(name, binary, "new")

    def _start(self, name: str, binary: Path, release: str) -> Daemon:
        if name in NIMBUSES:
            arguments = ["nimbus", f"--listen={LOOPBACK}:{self._ports[name]}"]
            arguments += ["--checkpoints=state", f"--state-store={self._store}"]
        else:
            arguments = ["supervisor", f"--name={name}", f"--slots={WORKERS}"]
        command = [str(binary), *arguments, f"--zookeeper={self._zookeeper}"]
        return self._daemons.start(f"{name}.{release}", command, environment=self._environment)


def upgrade(old: Path, new: Path, order: Sequence[str], folder: Path) -> str:
    """Gives a summary, if the output is exact."""
    with Daemons(folder) as daemons:
        cluster = ReplaceableCluster(daemons, old)
        cluster.await_supervisors()
        job = RunningCounts(daemons, folder)
        with job.feeding():
            cluster.submit(old)
            job.await_progress()
            for name in order:
                cluster.replace(name, new)
                progress(f"  replaced {name}")
                daemons.let_run(MIXED_SECONDS)
            cluster.await_supervisors()
            job.await_progress()
            return f"each of {job.check():,} rows was written once, with the right count"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/rolling-upgrade", allow_abbrev=False)
    parser.add_argument("--old", type=Path, metavar="BINARY", help="default: the first release")
    parser.add_argument("--new", type=Path, metavar="BINARY", help="default: this source")
    arguments = parser.parse_args()
    for binary in (arguments.old, arguments.new):
        if binary is None or not shutil.which(binary.resolve()):
            parser.error(f"{binary} is not an executable file")

    status = 0
    for title, order in ORDERS.items():
        progress(f"Upgrading, {title}")
        folder = Path(mkdtemp(prefix="isobar-upgrade-"))
        try:
            summary = upgrade(arguments.old.resolve(), arguments.new.resolve(), order, folder)
        except BenchError as error:
            print(f"{title}: FAILED: {error}\nThe logs are in {folder}", flush=True)
            status = 1
        else:
            print(f"{title}: {summary}", flush=True)
            shutil.rmtree(folder)
    return status


if __name__ == "__main__":
    # Servers have process groups of their own, so they end only if this unwinds.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    sys.exit(main())
