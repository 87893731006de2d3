"""CPU cgroups that each stand for a small machine, in version 1 or 2.

They are made beneath the harness's own group, so that its limits still hold. That group is never
changed: in version 2, it must already pass the `cpu` controller on to its children.
"""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from isobar_bench.harness.errors import BenchError, SkippedError
from isobar_bench.harness.procfs import process_of

# A short period, because a group that has used its quota stands still for the rest of it.
PERIOD_MICROSECONDS = 20_000
QUOTA_MICROSECONDS = 5_000
CORES = QUOTA_MICROSECONDS / PERIOD_MICROSECONDS
REMOVAL_SECONDS = 10
RETRY_SECONDS = 0.05


@dataclass(frozen=True)
class CpuGroup:
    folder: Path
    version: int

    def confine(self, command: Sequence[str]) -> list[str]:
        """A command that joins the group and then becomes `command`."""
        members = str(self.folder / "cgroup.procs")
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', members, *command]

    def processes(self) -> set[int]:
        if self.version == 1:
            return set(map(int, (self.folder / "cgroup.procs").read_text().split()))
        # A threaded group lists only threads.
        found = set()
        for thread in (self.folder / "cgroup.threads").read_text().split():
            with suppress(OSError):
                found.add(process_of(int(thread)))
        return found

    def limit(self) -> None:
        if self.version == 1:
            (self.folder / "cpu.cfs_period_us").write_text(str(PERIOD_MICROSECONDS))
            (self.folder / "cpu.cfs_quota_us").write_text(str(QUOTA_MICROSECONDS))
            return
        if not (self.folder / "cpu.max").exists():
            raise SkippedError(f"{self.folder.parent} does not give its children a cpu controller")
        # Beneath a group that has processes of its own, only a threaded group can take any.
        kind = self.folder / "cgroup.type"
        if kind.read_text().strip() == "domain invalid":
            kind.write_text("threaded")
        (self.folder / "cpu.max").write_text(f"{QUOTA_MICROSECONDS} {PERIOD_MICROSECONDS}")

    def remove(self) -> None:
        """Ends what is left in it: a worker can outlive its supervisor for a moment."""
        threads = self.folder / ("tasks" if self.version == 1 else "cgroup.threads")
        deadline = time.monotonic() + REMOVAL_SECONDS
        while True:
            for thread in threads.read_text().split():
                with suppress(ProcessLookupError):
                    os.kill(int(thread), signal.SIGKILL)
            try:
                self.folder.rmdir()
                return
            except OSError as error:
                if time.monotonic() > deadline:
                    raise BenchError(f"cannot remove {self.folder}: {error.strerror}") from error
            time.sleep(RETRY_SECONDS)


@contextmanager
def quarter_cores(count: int) -> Iterator[list[CpuGroup]]:
    """That many groups of a quarter of a core each, which are removed with the `with` block."""
    own = locate(Path("/proc/self/cgroup").read_text(), Path("/proc/self/mountinfo").read_text())
    with ExitStack() as removals:
        groups = []
        for number in range(count):
            group = CpuGroup(own.folder / f"isobar-bench-{os.getpid()}-{number}", own.version)
            try:
                group.folder.mkdir()
                removals.callback(group.remove)
                group.limit()
            except OSError as error:
                problem = f"it may not make CPU cgroups in {own.folder}: {error.strerror}"
                raise SkippedError(problem) from error
            groups.append(group)
        yield groups


def locate(memberships: str, mounts: str) -> CpuGroup:
    """A process's CPU group, from the texts of its `cgroup` and `mountinfo` in /proc."""
    paths = {}
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in controllers.split(","):
            paths[controller] = Path(path)
    # Version 2's line names no controller, and has only those that version 1 has not taken.
    version = 1 if "cpu" in paths else 2
    own = paths.get("cpu" if version == 1 else "")
    for line in mounts.splitlines():
        fields = line.split()
        root, mount_point = fields[3:5]
        kind = fields[fields.index("-") + 1]
        has_cpu = kind == "cgroup2" if version == 2 else "cpu" in fields[-1].split(",")
        if has_cpu and own is not None and own.is_relative_to(root):
            return CpuGroup(mount_point / own.relative_to(root), version)
    raise SkippedError("it needs CPU cgroups, and none are mounted")
