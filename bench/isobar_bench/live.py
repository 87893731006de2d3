"""Starts a job, and watches and steers it through its REST API."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from sys import executable
from tempfile import TemporaryDirectory
from typing import Any

from isobar_bench import isobar, process
from isobar_bench.daemons import LOOPBACK, PATIENCE_SECONDS, POLL_SECONDS, Daemons
from isobar_bench.footprint import Meter
from isobar_bench.options import Options

LISTENING = re.compile(r"Listening on http://[\d.]+:(\d+)\D")
STATUS_SECONDS = 1


class LiveJob:
    """`pid` is that of `isobar run`, or of the server that the job has to itself."""

    def __init__(
        self, daemons: Daemons, command: Sequence[str], name: str, stdout: int | None = None
    ) -> None:
        self._daemons = daemons
        self._name = name
        environment = isobar.environment(daemons.folder)
        daemon = daemons.start("isobar", command, environment=environment, stdout=stdout)
        self._daemon = daemon
        self.pid = daemon.child.pid
        listening = daemons.wait_for("isobar", lambda: LISTENING.search(daemon.log.read_text()))
        self.port = int(listening[1])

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

    def rescale(self, executors: Mapping[str, int | None]) -> None:
        if "state" not in (answer := self._request("POST", "/rescale", {"executors": executors})):
            raise self._daemon.failure(f"refused to rescale: {answer}")

    def _request(self, method: str, route: str, body: object = None) -> Any:
        # A client process would share the binary's pages, and so lower the job's PSS.
        path, text = f"/api/v1/jobs/{self._name}{route}", json.dumps(body) if body else None
        try:
            with closing(HTTPConnection(LOOPBACK, self.port, PATIENCE_SECONDS)) as connection:
                connection.request(method, path, text, {"Content-Type": "application/json"})
                return json.load(connection.getresponse())
        except (OSError, HTTPException, ValueError) as error:
            raise self._daemon.failure(f"gave no answer: {error}") from error

    def watch(
        self,
        meters: Sequence[Meter],
        *,
        warm_up: float,
        seconds: float,
        give_up: Callable[[Any], bool] = lambda _: False,
    ) -> tuple[Any, Any]:
        """Samples the meters after the warm-up, and gives the first and the last status."""
        self._daemons.wait_for("the job to start", lambda: self.status()["state"] == "running")
        self._daemons.let_run(warm_up)
        first, began = self.status(), time.monotonic()
        for step in range(round(seconds / POLL_SECONDS) + 1):
            self._daemons.let_run(max(0, began + step * POLL_SECONDS - time.monotonic()))
            for meter in meters:
                meter.sample()
            if step and step * POLL_SECONDS % STATUS_SECONDS == 0 and give_up(self.status()):
                break
        return first, self.status()


@contextmanager
def start(
    options: Options, file: Path, settings: Mapping[str, object], *, served: bool
) -> Iterator[LiveJob]:
    """Under `isobar serve` if `served`, and else under `isobar run`."""
    binary, listen = str(options.isobar), ["--listen", f"{LOOPBACK}:0"]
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
