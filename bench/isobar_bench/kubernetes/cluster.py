"""A release whose pods run: installs the chart, plays its kubelet, and is its client."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from isobar_bench.engines import isobar
from isobar_bench.engines.isobar_leader import LeaderClient
from isobar_bench.harness import process
from isobar_bench.harness.cgroups import CpuGroup
from isobar_bench.harness.daemons import LOOPBACK, TIMEOUT_SECONDS, Daemons
from isobar_bench.kubernetes.container import claim_folder
from isobar_bench.kubernetes.kubelet import Kubelet
from isobar_bench.kubernetes.release import VALUES, Release, Values


class ChartCluster:
    """`data` is the folder that the pods have at /data."""

    def __init__(self, release: Release, binary: Path, daemons: Daemons, kubelet: Kubelet) -> None:
        self.release = release
        self.daemons = daemons
        self.kubelet = kubelet
        self.api = LeaderClient(daemons, kubelet.nimbuses)
        self.data = claim_folder(daemons.folder, VALUES["dataClaim"])
        self._binary = binary

    def submit(self, name: str, file: Path, settings: Mapping[str, object]) -> None:
        self.run_client("submit", str(file), f"--name={name}", *isobar.flags(settings))

    def run_client(self, *arguments: str) -> str:
        """What a client command prints. It asks a standby if there is one, and is redirected."""
        leader = self.api.leader()
        asked = min(self.kubelet.nimbuses(), key=lambda nimbus: nimbus.port == leader.port)
        environment = isobar.environment(self.daemons.folder)
        environment["ISOBAR_TOKEN"] = self.release.token
        scheme = "http"
        if self.release.certificate:
            scheme = "https"
            environment["ISOBAR_TLS_CA"] = str(self.release.certificate.authority)
        command = [str(self._binary), *arguments, f"--server={scheme}://{LOOPBACK}:{asked.port}"]
        finished = subprocess.run(
            command, env=environment, capture_output=True, timeout=TIMEOUT_SECONDS, check=False
        )
        if finished.returncode != 0:
            raise process.failure(f"isobar {' '.join(arguments)} failed", finished.stderr)
        return finished.stdout.decode()


@contextmanager
def start(
    release: Release, values: Values, binary: Path, folder: Path, machines: Sequence[CpuGroup] = ()
) -> Iterator[ChartCluster]:
    """Waits for the first supervisor. The pods' logs and volumes are kept in `folder`."""
    release.install(values)
    with Daemons(folder) as daemons:
        kubelet = Kubelet(release, binary, daemons, machines)
        with kubelet.running():
            cluster = ChartCluster(release, binary, daemons, kubelet)
            daemons.wait_for("a supervisor", cluster.api.supervisors)
            yield cluster
