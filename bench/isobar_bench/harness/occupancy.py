"""Tells from outside which small machines are in use, and how much CPU they spend."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from isobar_bench.harness.cgroups import CpuGroup
from isobar_bench.harness.procfs import own_cpu_seconds


class OccupancyMeter:
    """A machine is in use while its group has a process besides the `residents`."""

    def __init__(self, groups: Sequence[CpuGroup], residents: Iterable[int]) -> None:
        self._groups = groups
        self.residents = set(residents)
        self._cpu_by_pid: dict[int, float] = {}

    def in_use(self) -> list[CpuGroup]:
        return [group for group in self._groups if group.processes() - self.residents]

    def cpu_seconds(self) -> float:
        """Of all but the residents so far. What a process used after the last call is lost."""
        for group in self._groups:
            for pid in group.processes() - self.residents:
                with suppress(OSError):
                    self._cpu_by_pid[pid] = own_cpu_seconds(pid)
        return sum(self._cpu_by_pid.values())
