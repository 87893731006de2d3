"""Notes when each line of a process's output reaches the harness."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Thread

READ_BYTES = 1 << 20

Arrival = tuple[float, bytes]
"""A time by `time.monotonic`, and what arrived then."""


class OutputRecorder:
    """Only stamps and stores while a job runs, so that parsing delays no stamp."""

    def __init__(self) -> None:
        self._streams: list[list[Arrival]] = []

    @contextmanager
    def pipe(self) -> Iterator[int]:
        """A descriptor to hand to one process. It is read until that process ends."""
        reading, writing = os.pipe()
        self._streams.append([])
        Thread(target=record, args=(reading, self._streams[-1]), daemon=True).start()
        try:
            yield writing
        finally:
            os.close(writing)

    def lines(self) -> list[Arrival]:
        """Those of all the pipes so far, in order of arrival."""
        merged = (line for chunks in self._streams for line in split(chunks.copy()))
        return sorted(merged, key=lambda line: line[0])


def record(descriptor: int, chunks: list[Arrival]) -> None:
    while chunk := os.read(descriptor, READ_BYTES):
        chunks.append((time.monotonic(), chunk))
    os.close(descriptor)


def split(chunks: Iterable[Arrival]) -> Iterator[Arrival]:
    """A line arrives with its last byte."""
    unfinished = b""
    for arrival, chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from ((arrival, line) for line in lines)
