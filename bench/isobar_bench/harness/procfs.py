"""What Linux tells of a running process."""

import os
import time
from contextlib import suppress
from pathlib import Path


def children(parent: int) -> list[int]:
    return [pid for pid, its_parent in parents().items() if its_parent == parent]


def parents() -> dict[int, int]:
    """The parent of each living process."""
    found = {}
    for pid in (int(folder.name) for folder in Path("/proc").glob("[0-9]*")):
        with suppress(OSError):
            state, parent = stat(pid)[:2]
            if state != "Z":
                found[pid] = int(parent)
    return found


def process_of(thread: int) -> int:
    status = Path(f"/proc/{thread}/status").read_text()
    return int(status.partition("\nTgid:")[2].split()[0])


def own_cpu_seconds(pid: int) -> float:
    """Reads the clock that clock_getcpuclockid(3) names: /proc counts only in steps of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def ticked_cpu_seconds(pid: int) -> float:
    """The same as `top` shows it, in those steps."""
    return seconds(stat(pid)[11:13])


def reaped_cpu_seconds(pid: int) -> float:
    return seconds(stat(pid)[13:15])


def resident_bytes(pid: int) -> int:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def pss_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))


def stat(pid: int) -> list[str]:
    """The fields after the command's name, which is in brackets and may contain spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def seconds(ticks: list[str]) -> float:
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
