"""Watches the speed of the host's cores, each of which can halve for a while if it is shared."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median
from typing import TypeVar

from isobar_bench.harness.display import progress

LOOP_ITERATIONS = 4000
# The host is slow if the median of this many samples in a row is this far above the usual.
SLOWDOWN_SAMPLES = 4
SLOWDOWN_FACTOR = 1.25
# Runs are compared only if the loop's times in them are within this factor.
SAME_SPEED_FACTOR = 1.1

T = TypeVar("T")


def has_sustained_slowdown(samples: Sequence[float]) -> bool:
    """Each sample is a multiple of the usual one."""
    ends = range(SLOWDOWN_SAMPLES, len(samples) + 1)
    return any(median(samples[end - SLOWDOWN_SAMPLES : end]) > SLOWDOWN_FACTOR for end in ends)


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
    sum(n * n for n in range(LOOP_ITERATIONS))
    return time.thread_time() - began


class HostMonitor:
    """Repeats the runs that the host disturbed, whatever came of them, while there is time."""

    def __init__(self, spare_seconds: float) -> None:
        self._spare_seconds = spare_seconds
        self._samples: dict[int, list[float]] = {core: [] for core in os.sched_getaffinity(0)}
        self._watched = max(self._samples)
        self._usual = 0.0
        self._run: list[float] = []
        self._repeated = 0
        self._kept = 0

    def __str__(self) -> str:
        repeated = f"{self._repeated} runs that were repeated"
        return f"The host disturbed {repeated}, and {self._kept} that were kept."

    def sample(self) -> float:
        """The watched core's time over the usual, which is the first quartile of all so far."""
        for core, samples in self._samples.items():
            with pinned(core):
                samples.append(min(loop_seconds() for _ in range(3)))
        every = sorted(seconds for samples in self._samples.values() for seconds in samples)
        self._usual = every[len(every) // 4]
        self._run.append(self._samples[self._watched][-1])
        return self._run[-1] / self._usual

    def fastest_core(self) -> int:
        """From now on it is watched."""
        self.sample()
        self._run.clear()
        self._watched = min(
            self._samples, key=lambda core: sum(self._samples[core][-SLOWDOWN_SAMPLES:])
        )
        return self._watched

    def will_repeat(self) -> bool:
        return self._spare_seconds > 0 and self._was_slow()

    def at_same_speed(self, runs: Sequence[Callable[[], T]]) -> list[T]:
        """Each run must sample. The one least like the latest is repeated until all are alike."""
        timed = [self._undisturbed(run) for run in runs]
        latest = -1
        while True:
            times = [seconds for seconds, _ in timed]
            if max(times) <= SAME_SPEED_FACTOR * min(times):
                break
            if self._spare_seconds <= 0:
                self._kept += 1
                break
            gaps = [abs(seconds - times[latest]) for seconds in times]
            latest = gaps.index(max(gaps))
            self._note_repeat("the host had another speed in one run")
            deadline = time.monotonic() + self._spare_seconds
            timed[latest] = self._undisturbed(runs[latest])
            self._spare_seconds = deadline - time.monotonic()
        return [result for _, result in timed]

    def _undisturbed(self, run: Callable[[], T]) -> tuple[float, T]:
        """With the loop's median time in it."""
        while True:
            self._run.clear()
            began = time.monotonic()
            result = run()
            if not self.will_repeat():
                self._kept += self._was_slow()
                return median(self._run), result
            self._note_repeat("the host was slow in that run")
            self._spare_seconds -= time.monotonic() - began

    def _was_slow(self) -> bool:
        return has_sustained_slowdown([seconds / self._usual for seconds in self._run])

    def _note_repeat(self, why: str) -> None:
        progress(f"{why}, so it is repeated")
        self._repeated += 1
