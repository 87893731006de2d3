"""Calls the REST API of a server on the loopback."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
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

    def request(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Response:
        text = None if body is None else json.dumps(body)
        try:
            with closing(HTTPConnection(LOOPBACK, self.port, self.timeout_seconds)) as connection:
                connection.request(method, path, text, {"Content-Type": "application/json"})
                response = connection.getresponse()
                return Response(response.status, json.load(response))
        except (OSError, HTTPException, ValueError) as error:
            raise BenchError(f"{self.server} did not answer {method} {path}: {error}") from error
