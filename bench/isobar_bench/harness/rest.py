"""Calls the REST API of a server on the loopback."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ssl import SSLContext
from typing import Any

from isobar_bench.harness.daemons import LOOPBACK
from isobar_bench.harness.errors import BenchError


@dataclass(frozen=True)
class Response:
    status: int
    body: Any


@dataclass(frozen=True)
class RestClient:
    """Sends and receives JSON. `server` is the name that errors give it."""

    server: str
    port: int
    timeout_seconds: float
    token: str | None = None
    tls: SSLContext | None = None

    def request(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Response:
        try:
            response = self._exchange(method, path, body)
            return Response(response.status, json.loads(response.body))
        except (OSError, HTTPException, ValueError) as error:
            raise BenchError(f"{self.server} did not answer {method} {path}: {error}") from error

    def status_of(self, path: str) -> int | None:
        """That of a GET, whatever its body, or None without an answer."""
        try:
            return self._exchange("GET", path, None).status
        except (OSError, HTTPException):
            return None

    def _exchange(self, method: str, path: str, body: Mapping[str, object] | None) -> Response:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": kind}
        if self.token is not None:
            headers["Authorization"] = f"Bearer {self.token}"
        with closing(self._connection()) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return Response(response.status, response.read())

    def _connection(self) -> HTTPConnection:
        if self.tls is None:
            return HTTPConnection(LOOPBACK, self.port, self.timeout_seconds)
        return HTTPSConnection(LOOPBACK, self.port, timeout=self.timeout_seconds, context=self.tls)
