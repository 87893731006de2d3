"""A client of whichever nimbus leads, in a cluster whose processes come and go."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.rest import RestClient


class LeaderClient:
    """`nimbuses` gives a client for each one that is there now. Requests wait for a leader."""

    def __init__(self, daemons: Daemons, nimbuses: Callable[[], Iterable[RestClient]]) -> None:
        self._daemons = daemons
        self._nimbuses = nimbuses

    def leader(self) -> RestClient:
        return self._daemons.wait_for("a nimbus to lead", self._find_leader)

    def get(self, route: str) -> Any:
        def answer() -> list[Any]:
            for nimbus in self._nimbuses():
                # A standby's redirect has no JSON, and a nimbus that starts or ends gives nothing.
                with suppress(BenchError):
                    response = nimbus.request("GET", f"/api/v1/{route}")
                    if response.status == HTTPStatus.OK:
                        return [response.body]
            return []

        return self._daemons.wait_for(f"a nimbus to answer GET {route}", answer)[0]

    def send(self, method: str, route: str, body: Mapping[str, object] | None = None) -> Any:
        response = self.leader().request(method, f"/api/v1/{route}", body)
        if response.status != HTTPStatus.OK:
            raise BenchError(f"the nimbus refused {method} {route}: {response.body}")
        return response.body

    def status(self, job: str) -> Any:
        report = self.get(f"jobs/{job}")
        if report["state"] == "failed":
            raise BenchError(f"{job} failed: {report['error']}")
        return report

    def supervisors(self) -> dict[str, int]:
        """The workers on each."""
        return {supervisor["name"]: supervisor["workers"] for supervisor in self.get("supervisors")}

    def _find_leader(self) -> RestClient | None:
        for nimbus in self._nimbuses():
            if nimbus.status_of("/api/v1/supervisors") == HTTPStatus.OK:
                return nimbus
        return None
