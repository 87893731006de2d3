"""Starts processes that run until they are ended, and waits for what they do."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar

from isobar_bench.harness import process
from isobar_bench.harness.errors import BenchError

LOOPBACK = "127.0.0.1"
POLL_SECONDS = 0.25
TIMEOUT_SECONDS = 180

T = TypeVar("T")


@dataclass(frozen=True)
class Daemon:
    name: str
    child: subprocess.Popen[bytes]
    log: Path

    def failure(self, problem: str) -> BenchError:
        return process.failure(f"{self.name} {problem}", self.log.read_bytes())

    def end(self) -> None:
        """Kills the process and the group that it leads. A supervisor's workers die with it."""
        if self.child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()


class Daemons:
    """Processes that work and log in one folder, and end with the `with` block."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._started: list[Daemon] = []
        self._endings = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._endings.close()

    def start(
        self,
        name: str,
        command: Sequence[str],
        *,
        environment: Mapping[str, str] | None = None,
        stdout: int | None = None,
        user: int | None = None,
    ) -> Daemon:
        log = self.folder / f"{name}.log"
        with log.open("wb") as output:
            child = subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output if stdout is None else stdout,
                stderr=output,
                process_group=0,
                user=user,
                group=user,
            )
        daemon = Daemon(name, child, log)
        self._started.append(daemon)
        self._endings.callback(daemon.end)
        return daemon

    def expect_exit(self, daemon: Daemon) -> None:
        """Its exit is no longer a failure."""
        # A new list, since another thread may be going through the old one.
        self._started = [other for other in self._started if other is not daemon]

    def pid_of(self, name: str) -> int:
        return next(daemon.child.pid for daemon in self._started if daemon.name == name)

    def wait_for(self, what: str, find: Callable[[], T | None]) -> T:
        """The first true value that `find` gives. Fails early if a process exits."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (found := find()):
            if time.monotonic() > deadline:
                raise BenchError(f"waited {TIMEOUT_SECONDS} s in vain for {what}")
            self.let_run(POLL_SECONDS)
        return found

    def let_run(self, seconds: float) -> None:
        time.sleep(seconds)
        for daemon in self._started:
            if (status := daemon.child.poll()) is not None:
                raise daemon.failure(f"exited with status {status}")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])


def port_of(address: str) -> int:
    return int(address.rpartition(":")[2])


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0
