"""Watches the host's speed, which on a shared machine can halve for a while."""

import os
import time
from collections.abc import Callable
from statistics import median
from typing import TypeVar

from isobar_bench.display import progress

# A run is disturbed if the host was this much slower than usual for most of these samples.
SLOWER = 1.25
SAMPLES = 4
LOOP = 4000

T = TypeVar("T")


def loop_seconds() -> float:
    """The CPU time of a fixed loop, which does not count other programs' turns on the core."""
    began = time.thread_time()
    sum(n * n for n in range(LOOP))
    return time.thread_time() - began


class Host:
    """Repeats the runs that the host disturbed, whatever came of them, as often as it may."""

    def __init__(self, most_repeats: int) -> None:
        self._most_repeats = most_repeats
        self._samples: list[float] = []
        self.repeated = 0
        self.disturbed = 0

    def sample(self) -> None:
        """Takes about a millisecond on each core."""
        cores, slowest = os.sched_getaffinity(0), 0.0
        for core in cores:
            os.sched_setaffinity(0, {core})
            slowest = max(slowest, min(loop_seconds() for _ in range(3)))
        os.sched_setaffinity(0, cores)
        self._samples.append(slowest)

    def undisturbed(self, run: Callable[[], T]) -> T:
        """`run` must sample."""
        while True:
            start, result = len(self._samples), run()
            ends = range(start + SAMPLES, len(self._samples) + 1)
            worst = max(median(self._samples[end - SAMPLES : end]) for end in ends)
            if (slowness := worst / median(self._samples)) <= SLOWER:
                return result
            progress(f"the host was {slowness - 1:.0%} slower than usual in that run")
            if self.repeated == self._most_repeats:
                self.disturbed += 1
                return result
            self.repeated += 1
