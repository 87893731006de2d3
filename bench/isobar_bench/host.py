"""Watches the host's speed, which on a shared machine can halve for a while."""

import os
import time
from collections.abc import Callable, Sequence
from statistics import fmean, median, quantiles
from typing import TypeVar

from isobar_bench.display import progress

LOOP = 4000
SPELL_SAMPLES = 4

T = TypeVar("T")
# Judges a run by its samples, each as a multiple of the usual one.
Disturbance = Callable[[Sequence[float]], bool]


def slow_for_a_spell(samples: Sequence[float]) -> bool:
    ends = range(SPELL_SAMPLES, len(samples) + 1)
    return any(median(samples[end - SPELL_SAMPLES : end]) > 1.25 for end in ends)


def slow_on_average(samples: Sequence[float]) -> bool:
    return fmean(samples) > 1.15


def loop_seconds() -> float:
    """The CPU time of a fixed loop, which does not count other programs' turns on the core."""
    began = time.thread_time()
    sum(n * n for n in range(LOOP))
    return time.thread_time() - began


class Host:
    """Repeats the runs that the host disturbed, whatever came of them, while there is time."""

    def __init__(self, is_disturbed: Disturbance, spare_seconds: float) -> None:
        self._is_disturbed = is_disturbed
        self._spare_seconds = spare_seconds
        self._samples: list[float] = []
        self._repeated = 0
        self._kept = 0

    def __str__(self) -> str:
        repeated = f"{self._repeated} runs that were repeated"
        return f"The host was slow in {repeated}, and in {self._kept} that were kept."

    def sample(self) -> None:
        """Of the slowest core. It takes about a millisecond on each."""
        cores, slowest = os.sched_getaffinity(0), 0.0
        for core in cores:
            os.sched_setaffinity(0, {core})
            slowest = max(slowest, min(loop_seconds() for _ in range(3)))
        os.sched_setaffinity(0, cores)
        self._samples.append(slowest)

    def undisturbed(self, run: Callable[[], T]) -> T:
        """`run` must sample."""
        while True:
            began, start, result = time.monotonic(), len(self._samples), run()
            seconds, usual = time.monotonic() - began, quantiles(self._samples)[0]
            if not self._is_disturbed([it / usual for it in self._samples[start:]]):
                return result
            if seconds > self._spare_seconds:
                progress("the host was slow in that run, and there is no time to repeat it")
                self._kept += 1
                return result
            progress("the host was slow in that run, so it is repeated")
            self._spare_seconds -= seconds
            self._repeated += 1
