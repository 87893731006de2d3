"""Watches the speed of the host's cores, each of which can halve for a while if it is shared."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median
from typing import TypeVar

from isobar_bench.display import progress

LOOP = 4000
SPELL_SAMPLES = 4

T = TypeVar("T")


def slow_for_a_spell(samples: Sequence[float]) -> bool:
    """Each sample is a multiple of the usual one."""
    ends = range(SPELL_SAMPLES, len(samples) + 1)
    return any(median(samples[end - SPELL_SAMPLES : end]) > 1.25 for end in ends)


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """A process that is started within stays on the core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def loop_seconds() -> float:
    """The CPU time of a fixed loop, which does not count other programs' turns on the core."""
    began = time.thread_time()
    sum(n * n for n in range(LOOP))
    return time.thread_time() - began


class Host:
    """Repeats the runs that the host disturbed, whatever came of them, while there is time."""

    def __init__(self, spare_seconds: float) -> None:
        self._spare_seconds = spare_seconds
        self._samples: dict[int, list[float]] = {core: [] for core in os.sched_getaffinity(0)}
        self._watched = list(self._samples)
        self._run: list[float] = []
        self._repeated = 0
        self._kept = 0

    def __str__(self) -> str:
        repeated = f"{self._repeated} runs that were repeated"
        return f"The host was slow in {repeated}, and in {self._kept} that were kept."

    def sample(self) -> None:
        """It takes under a millisecond on each core. The slowest that is watched counts."""
        for core, samples in self._samples.items():
            with pinned(core):
                samples.append(min(loop_seconds() for _ in range(3)))
        self._run.append(max(self._samples[core][-1] for core in self._watched))

    def fastest_core(self) -> int:
        """From now on it alone is watched."""
        self.sample()
        self._run.clear()
        self._watched = [min(self._samples, key=lambda it: sum(self._samples[it][-SPELL_SAMPLES:]))]
        return self._watched[0]

    def slowdowns(self) -> list[float]:
        """The latest run's samples, over the first quartile of all cores' so far."""
        every = sorted(it for samples in self._samples.values() for it in samples)
        return [it / every[len(every) // 4] for it in self._run]

    def will_repeat(self) -> bool:
        return self._spare_seconds > 0 and slow_for_a_spell(self.slowdowns())

    def undisturbed(self, run: Callable[[], T]) -> T:
        """`run` must sample."""
        while True:
            self._run.clear()
            began, result = time.monotonic(), run()
            if not self.will_repeat():
                self._kept += slow_for_a_spell(self.slowdowns())
                return result
            progress("the host was slow in that run, so it is repeated")
            self._spare_seconds -= time.monotonic() - began
            self._repeated += 1
