"""Nimbus scales the chart's supervisors under the chart's role, while a job runs on them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import pytest

from isobar_bench.cluster.running_counts import NAME, SCRIPT, SETTINGS, RunningCounts
from isobar_bench.harness import certificates
from isobar_bench.kubernetes import cluster as chart_cluster
from isobar_bench.kubernetes.cluster import ChartCluster
from isobar_bench.kubernetes.release import NIMBUSES, SUPERVISORS, Release, Values


@dataclass(frozen=True)
class Running:
    """A cluster of supervisors with one slot each, and its job."""

    cluster: ChartCluster
    job: RunningCounts

    def ask_for(self, workers: int) -> None:
        self.cluster.run_client("rescale", NAME, f"--workers={workers}")

    def scaling(self) -> Any:
        return self.cluster.api.get("overview")["scaling"]

    def await_size(self, count: int) -> None:
        """Until there are that many replicas and pods, each with a worker, and rows flow."""
        cluster = self.cluster
        expected = {f"{SUPERVISORS}-{ordinal}": 1 for ordinal in range(count)}

        def has_settled() -> bool:
            return (
                cluster.release.replicas() == count
                and len(cluster.kubelet.pods(SUPERVISORS)) == count
                and cluster.api.supervisors() == expected
                and self.scaling()["replicas"] == count
                and self.scaling()["trouble"] is None
            )

        cluster.daemons.wait_for(f"{count} busy supervisors", has_settled)
        self.job.await_progress()

    def await_trouble(self, words: str) -> None:
        """Until the API and the command both tell of it, and rows flow all the same."""
        daemons = self.cluster.daemons
        daemons.wait_for(f"{words!r} in the API", lambda: words in str(self.scaling()["trouble"]))
        assert words in self.cluster.run_client("supervisors")
        self.job.await_progress()

    def assert_unharmed(self) -> None:
        assert self.job.check() > 0
        report = self.cluster.api.status(NAME)
        assert report["state"] == "running"
        assert report["restarts"] == 0, report["failures"]
        assert [ended for ended in self.cluster.kubelet.exits if ended[1] != 0] == []


@dataclass(frozen=True)
class Prepared:
    release: Release
    zookeeper: str
    binary: Path
    folder: Path

    @contextmanager
    def start(self, changes: Values) -> Iterator[Running]:
        values = {
            "zookeeper": f"{self.zookeeper}/{self.release.namespace}",
            "supervisor.slots": 1,
            "supervisor.autoscaling.maxReplicas": 4,
            **changes,
        }
        with chart_cluster.start(self.release, values, self.binary, self.folder) as cluster:
            job = RunningCounts(cluster.daemons, cluster.data)
            with job.feeding():
                cluster.submit(NAME, SCRIPT, SETTINGS)
                job.await_progress()
                yield Running(cluster, job)


@pytest.fixture
def prepared(release: Release, zookeeper: str, binary: Path, tmp_path: Path) -> Prepared:
    return Prepared(release, zookeeper, binary, tmp_path)


@pytest.fixture
def running(prepared: Prepared) -> Iterator[Running]:
    with prepared.start({}) as started:
        yield started


def test_the_replicas_follow_a_job_up_and_down_through_an_upgrade(running: Running) -> None:
    release = running.cluster.release
    running.cluster.kubelet.start_seconds = 1
    scaling = running.scaling()
    assert scaling["stateful_set"].endswith(SUPERVISORS)
    assert (scaling["min_replicas"], scaling["max_replicas"]) == (1, 4)

    running.ask_for(3)
    running.await_size(3)
    release.upgrade({"nimbus.podAnnotations.upgraded": "yes"})
    assert release.replicas() == 3

    running.ask_for(1)
    running.await_size(1)
    assert {name for name, _ in running.cluster.kubelet.exits} >= {
        f"{SUPERVISORS}-1",
        f"{SUPERVISORS}-2",
    }
    running.assert_unharmed()


def test_an_evicted_pod_hands_its_work_over_under_tls(prepared: Prepared) -> None:
    prepared.release.add_certificate("tls", certificates.issue(prepared.folder / "tls"))
    with prepared.start({"tlsSecret": "tls", "supervisor.autoscaling.minReplicas": 2}) as running:
        api = running.cluster.api
        kubelet = running.cluster.kubelet
        wait_for = running.cluster.daemons.wait_for
        wait_for("the least count", lambda: len(api.supervisors()) == 2)
        for pod in [*kubelet.pods(NIMBUSES), *kubelet.pods(SUPERVISORS)]:
            wait_for(f"the probes of {pod.name}", lambda pod=pod: kubelet.passes_probes(pod))
            assert kubelet.client(pod).status_of("/metrics") == HTTPStatus.OK

        (busy,) = (name for name, workers in api.supervisors().items() if workers)
        kubelet.delete(busy)
        assert wait_for("the pod to end", lambda: kubelet.exits) == [(busy, 0)]
        running.job.await_progress()
        running.assert_unharmed()


def test_pods_that_never_come_leave_the_job_running(running: Running) -> None:
    running.cluster.kubelet.start_seconds = math.inf
    running.ask_for(2)
    running.await_trouble("has not joined")

    running.cluster.kubelet.start_seconds = 0
    running.await_size(2)
    running.assert_unharmed()


def test_a_refused_request_leaves_the_job_running(running: Running) -> None:
    release = running.cluster.release
    release.kubectl("delete", "role", NIMBUSES)
    running.ask_for(2)
    running.await_trouble("refuses")
    assert release.replicas() == 1

    release.upgrade({})
    running.await_size(2)
    running.assert_unharmed()


def test_an_api_server_that_is_away_leaves_the_job_running(running: Running) -> None:
    server = running.cluster.release.api
    server.stop()
    try:
        running.ask_for(2)
        running.await_trouble("cannot reach")
    finally:
        server.start()
    running.await_size(2)
    running.assert_unharmed()


def test_a_new_leader_goes_on_from_the_count_that_it_finds(running: Running) -> None:
    cluster = running.cluster
    running.ask_for(2)
    running.await_size(2)

    first = cluster.api.get("overview")["leader"]
    pod = cluster.api.leader().server
    cluster.kubelet.delete(pod)
    cluster.daemons.wait_for("a new leader", lambda: cluster.api.get("overview")["leader"] != first)
    running.await_size(2)
    assert cluster.kubelet.exits == [(pod, 0)]

    running.ask_for(3)
    running.await_size(3)
    running.assert_unharmed()
