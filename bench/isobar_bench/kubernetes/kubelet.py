"""Plays the kubelet and the StatefulSet controller: keeps a process for each replica of a release.

It acts on no probe, applies no limits but a small machine's, and does not replace the pods
of a changed template. A process that exits unasked is a failure, and is not started again.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from threading import Event, Lock
from typing import Any

from isobar_bench.harness.cgroups import CpuGroup
from isobar_bench.harness.daemons import TIMEOUT_SECONDS, Daemon, Daemons
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.rest import RestClient
from isobar_bench.kubernetes import container
from isobar_bench.kubernetes.release import NIMBUSES, SUPERVISORS, Release

POLL_SECONDS = 0.2


@dataclass
class Pod:
    """It is pending until it has a `daemon`, and terminating once it has a `kill_at`."""

    name: str
    spec: Any
    machine: CpuGroup | None
    created_at: float
    daemon: Daemon | None = None
    ports: dict[str, int] = field(default_factory=dict)
    kill_at: float | None = None


class Kubelet:
    """A supervisor's pod takes `start_seconds` to come, which may be changed, and be infinite.

    It then runs on that of the `machines` which has its ordinal, if there are any.
    `exits` has the name and the exit status of each process that has ended.
    """

    def __init__(
        self, release: Release, binary: Path, daemons: Daemons, machines: Sequence[CpuGroup] = ()
    ) -> None:
        self.start_seconds = 0.0
        self.exits: list[tuple[str, int]] = []
        self._release = release
        self._binary = binary
        self._daemons = daemons
        self._machines = machines
        self._pods: dict[str, Pod] = {}
        self._stateful_sets: dict[str, Any] = {}
        self._starts = 0
        self._lock = Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        finished = Event()

        def keep_reconciling() -> None:
            while not finished.wait(POLL_SECONDS):
                # Pods outlast an API server that is away.
                with suppress(BenchError):
                    self._stateful_sets = self._release.stateful_sets()
                with self._lock:
                    self._reconcile()

        with ThreadPoolExecutor(max_workers=1) as thread:
            reconciling = thread.submit(keep_reconciling)
            try:
                yield
            finally:
                finished.set()
                reconciling.result()

    def pods(self, stateful_set: str) -> list[Pod]:
        """Also those that are pending or terminating."""
        with self._lock:
            return [pod for name, pod in self._pods.items() if name.startswith(stateful_set)]

    def client(self, pod: Pod) -> RestClient:
        """For the HTTP port of a pod that has started."""
        certificate = self._release.certificate
        tls = certificate.client_context() if certificate else None
        return RestClient(pod.name, pod.ports["http"], TIMEOUT_SECONDS, self._release.token, tls)

    def nimbuses(self) -> list[RestClient]:
        return [self.client(pod) for pod in self.pods(NIMBUSES) if pod.daemon]

    def passes_probes(self, pod: Pod) -> bool:
        """Asks as the chart says, and without the token."""
        if pod.daemon is None:
            return False
        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            probe = pod.spec["containers"][0][kind]["httpGet"]
            tls = self.client(pod).tls if probe["scheme"] == "HTTPS" else None
            prober = RestClient(pod.name, pod.ports[probe["port"]], TIMEOUT_SECONDS, tls=tls)
            if prober.status_of(probe["path"]) != HTTPStatus.OK:
                return False
        return True

    def delete(self, name: str) -> None:
        """As an eviction does. Once the pod has gone, another takes its name."""
        with self._lock:
            self._terminate(self._pods[name])

    def _reconcile(self) -> None:
        wanted = set()
        for stateful_set, spec in self._stateful_sets.items():
            machines = self._machines if stateful_set == SUPERVISORS else ()
            for ordinal in range(spec["replicas"]):
                name = f"{stateful_set}-{ordinal}"
                wanted.add(name)
                machine = machines[ordinal] if machines else None
                new = Pod(name, spec["template"]["spec"], machine, time.monotonic())
                self._pods.setdefault(name, new)

        for pod in list(self._pods.values()):
            if pod.name not in wanted:
                self._terminate(pod)
            delay = self.start_seconds if pod.name.startswith(SUPERVISORS) else 0
            if pod.kill_at is not None:
                self._remove_if_ended(pod, is_overdue=time.monotonic() >= pod.kill_at)
            elif pod.daemon is None and time.monotonic() >= pod.created_at + delay:
                self._start(pod)

    def _start(self, pod: Pod) -> None:
        folder = self._daemons.folder
        try:
            prepared = container.prepare(self._release, self._binary, folder, pod.name, pod.spec)
        except BenchError:
            # It stays pending until its secrets can be read.
            return
        command = ["env", f"--chdir={prepared.working_folder}", *prepared.command]
        if pod.machine:
            command = pod.machine.confine(command)
        self._starts += 1
        log_name = f"{pod.name}.{self._starts}"
        pod.ports = prepared.ports
        pod.daemon = self._daemons.start(log_name, command, environment=prepared.environment)

    def _terminate(self, pod: Pod) -> None:
        if pod.kill_at is not None:
            return
        pod.kill_at = time.monotonic() + pod.spec["terminationGracePeriodSeconds"]
        if pod.daemon:
            self._daemons.expect_exit(pod.daemon)
            pod.daemon.child.terminate()

    def _remove_if_ended(self, pod: Pod, *, is_overdue: bool) -> None:
        if pod.daemon:
            if is_overdue:
                pod.daemon.end()
            if (status := pod.daemon.child.poll()) is None:
                return
            self.exits.append((pod.name, status))
        del self._pods[pod.name]
