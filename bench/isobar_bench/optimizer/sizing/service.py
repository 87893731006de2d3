"""A mock service on the loopback, which answers after a delay and saturates at a set rate."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Lock, Thread

from isobar_bench.harness.daemons import LOOPBACK

DELAY_SECONDS = 0.004


class Service(ThreadingTCPServer):
    """A request and its answer are one byte each. Beyond `limit` a second, requests queue."""

    daemon_threads = True
    # Every subprocess of a job may connect at once.
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), Connection)
        self.port = self.server_address[1]
        self.limit = math.inf
        self._free_at = 0.0
        self._lock = Lock()

    def admit(self, now: float) -> float:
        """Gives the seconds until a request that arrives `now` is answered."""
        with self._lock:
            turn = max(now, self._free_at)
            self._free_at = turn + 1 / self.limit
        return turn - now + DELAY_SECONDS


class Connection(BaseRequestHandler):
    server: Service

    def handle(self) -> None:
        with suppress(ConnectionError):
            while self.request.recv(1):
                time.sleep(self.server.admit(time.monotonic()))
                self.request.sendall(b"!")


@contextmanager
def start() -> Iterator[Service]:
    with Service() as service:
        Thread(target=service.serve_forever, daemon=True).start()
        try:
            yield service
        finally:
            service.shutdown()
