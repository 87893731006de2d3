"""Runs one command and writes its resource usage: `launcher.py USAGE_FILE CPUS COMMAND...`.

Linux starts a child's peak memory at its parent's, and keeps it across `exec`. The harness grows
to hundreds of megabytes, so measured commands are children of this small process instead.
"""

import os
import sys
import time


def main() -> int:
    usage_file, cpus, *command = sys.argv[1:]
    os.sched_setaffinity(0, map(int, cpus.split(",")))
    started = time.perf_counter()
    child = os.posix_spawnp(command[0], command, os.environ)
    _, status, usage = os.wait4(child, 0)
    wall_seconds = time.perf_counter() - started
    # Importing pathlib would raise the floor under the measured memory.
    with open(usage_file, "w", encoding="ascii") as output:  # noqa: PTH123
        print(wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, file=output)
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main())
