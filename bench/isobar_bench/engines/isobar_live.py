"""Starts a job, and watches and steers it through its REST API."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from sys import executable
from tempfile import TemporaryDirectory
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.harness import process
from isobar_bench.harness.daemons import LOOPBACK, POLL_SECONDS, TIMEOUT_SECONDS, Daemons
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.footprint import FootprintMeter
from isobar_bench.harness.options import Options
from isobar_bench.harness.rest import RestClient


class LiveJob:
    """`pid` is that of `isobar run`, or of the server that the job has to itself."""

    def __init__(
        self, daemons: Daemons, command: Sequence[str], name: str, stdout: int | None = None
    ) -> None:
        self._daemons = daemons
        self._name = name
        environment = isobar.environment(daemons.folder)
        self._daemon = daemons.start("isobar", command, environment=environment, stdout=stdout)
        self.pid = self._daemon.child.pid
        self.port = isobar.wait_for_port(daemons, self._daemon)
        # A client process would share the binary's pages, and so lower the job's PSS.
        self._api = RestClient("isobar", self.port, TIMEOUT_SECONDS)

    def status(self, states: Sequence[str] = ("running", "recovering")) -> Any:
        status = self._request("GET", "")
        if status.get("state") not in states or status["restarts"]:
            raise self._daemon.failure(f"did not keep its job running: {status.get('error')}")
        return status

    def wait_to_finish(self) -> Any:
        def finished() -> Any:
            status = self.status(("running", "recovering", "finished"))
            return status["state"] == "finished" and status

        return self._daemons.wait_for("the job to finish", finished)

    def end_with(self, sent: int) -> None:
        """Sends the process a signal, and waits until it has ended well."""
        self._daemon.child.send_signal(sent)
        if self._daemon.child.wait() != 0:
            raise self._daemon.failure("did not stop well")

    def rescale(self, executors: Mapping[str, int | None]) -> None:
        answer = self._request("POST", "/rescale", {"executors": executors})
        if "state" not in answer:
            raise self._daemon.failure(f"refused to rescale: {answer}")

    def _request(self, method: str, route: str, body: Mapping[str, object] | None = None) -> Any:
        try:
            return self._api.request(method, f"/api/v1/jobs/{self._name}{route}", body).body
        except BenchError as error:
            raise process.failure(str(error), self._daemon.log.read_bytes()) from error

    def watch(
        self, meters: Sequence[FootprintMeter], *, warm_up: float, seconds: float
    ) -> tuple[Any, Any]:
        """Samples the meters after the warm-up, and gives the first and the last status."""
        self._daemons.wait_for("the job to start", lambda: self.status()["state"] == "running")
        self._daemons.let_run(warm_up)
        first = self.status()
        began = time.monotonic()
        for step in range(round(seconds / POLL_SECONDS) + 1):
            self._daemons.let_run(max(0, began + step * POLL_SECONDS - time.monotonic()))
            for meter in meters:
                meter.sample()
        return first, self.status()


@contextmanager
def start(
    options: Options, file: Path, settings: Mapping[str, object], *, served: bool
) -> Iterator[LiveJob]:
    """Under `isobar serve` if `served`, and else under `isobar run`."""
    binary = str(options.isobar)
    listen = ["--listen", f"{LOOPBACK}:0"]
    arguments = [str(file), *isobar.flags(settings)]
    with TemporaryDirectory(dir=options.scratch) as folder, Daemons(Path(folder)) as daemons:
        if served:
            allowed = ["--allow-path", str(options.scratch), "--allow-program", executable]
            serve = [binary, "serve", *listen, "--state-dir", f"{folder}/state", *allowed]
            job = LiveJob(daemons, serve, file.stem)
            submit = [binary, "submit", *arguments, "--server", f"http://{LOOPBACK}:{job.port}"]
            process.measure(submit, environment=isobar.environment(daemons.folder))
        else:
            job = LiveJob(daemons, [binary, "run", *arguments, *listen], file.stem)
        yield job
