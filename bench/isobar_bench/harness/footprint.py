"""Measures the CPU and memory of a tree of processes from outside, as they come and go."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from isobar_bench.harness.procfs import own_cpu_seconds, parents, pss_bytes, reaped_cpu_seconds


@dataclass(frozen=True)
class Footprint:
    seconds: float
    cpu_seconds: float
    pss_bytes: int

    @property
    def cores(self) -> float:
        return self.cpu_seconds / self.seconds


@dataclass(frozen=True)
class Sample:
    time: float
    cpu_seconds: float
    pss_bytes: int


class FootprintMeter:
    """Sample it at even intervals. It covers `root`'s tree, less its first `skip` generations."""

    def __init__(self, root: int, *, skip: int = 0) -> None:
        self._root = root
        self._skip = skip
        self._cpu_by_pid: dict[int, float] = {}
        self._samples: list[Sample] = []

    def sample(self) -> None:
        living_cpu = 0.0
        pss = 0
        for pid in tree(parents(), self._root, self._skip):
            with suppress(OSError):
                self._cpu_by_pid[pid] = own_cpu_seconds(pid)
                living_cpu += self._cpu_by_pid[pid] + reaped_cpu_seconds(pid)
                pss += pss_bytes(pid)
        # The first lacks processes that were reaped outside the tree, and the second what a
        # process used after its last sample.
        cpu = max(living_cpu, sum(self._cpu_by_pid.values()))
        self._samples.append(Sample(time.monotonic(), cpu, pss))

    def footprint(self) -> Footprint:
        """From the first sample to the last."""
        first = self._samples[0]
        last = self._samples[-1]
        return Footprint(
            seconds=last.time - first.time,
            cpu_seconds=last.cpu_seconds - first.cpu_seconds,
            pss_bytes=round(fmean(sample.pss_bytes for sample in self._samples)),
        )


def tree(parent_of: Mapping[int, int], root: int, skip: int) -> list[int]:
    generations = [[root]]
    while generations[-1]:
        generations.append([pid for pid, parent in parent_of.items() if parent in generations[-1]])
    return [pid for generation in generations[skip:] for pid in generation]
