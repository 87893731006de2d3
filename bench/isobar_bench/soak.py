"""The `soak` benchmark: whether what a cluster holds levels off, as load and jobs come and go."""

import math
import re
import socket
import subprocess
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import fmean

from isobar_bench import isobar, scripts, tables
from isobar_bench.cluster import Cluster
from isobar_bench.daemons import LOOPBACK, Daemons
from isobar_bench.display import progress, table, verdict
from isobar_bench.errors import BenchError
from isobar_bench.options import Options
from isobar_bench.procfs import children
from isobar_bench.tap import Tap
from isobar_bench.workloads import WORKLOADS

CYCLE_SECONDS, VISIT_SECONDS = 120, 5
PEAK_ROWS = {"windows": 2_000_000, "waiting": 1_000}
# The last third's mean may be this much above the middle one's. A highest reading would only
# show whether one fell in the moment when two checkpoints are on the disk.
SLACK = 1.1


def run(options: Options) -> None:
    seconds, folder = options.soak_minutes * 60, options.scratch
    script = folder / "soak.sql"
    script.write_text(scripts.load("soak"))
    wave = [
        {"timestamp": at, "value": 1.1 + math.sin(at * math.tau / CYCLE_SECONDS)}
        for at in range(0, seconds, VISIT_SECONDS)
    ]
    trace = tables.write(folder / "wave.csv", wave)
    samples = []
    with Daemons(folder) as daemons:
        cluster = Cluster(options.isobar, daemons, Tap(), slots=3)
        waiting = WORKLOADS["waiting"]
        parameters = {**waiting.parameters, "times": folder, "slo.latency": "500 ms"}
        for name, file, own in (("windows", script, {}), ("waiting", waiting.file, parameters)):
            settings = own | {"source.rate-trace": trace, "source.trace-peak": PEAK_ROWS[name]}
            cluster.ask("submit", str(file), f"--name={name}", *isobar.flags(settings))
        end = time.monotonic() + seconds
        for visit in count():
            visit_with_job(cluster, daemons, script, f"visitor-{visit}")
            samples.append(holdings(cluster, folder))
            if time.monotonic() > end:
                break
        residents = [cluster.ask("status", name) for name in PEAK_ROWS]
    for status in residents:
        if status["state"] != "running" or status["restarts"]:
            raise BenchError(f"a resident job is {status['state']}: {status['failures']}")
    third, rows = len(samples) // 3, []
    for name in samples[0]:
        parts = (samples[:third], samples[third:-third], samples[-third:])
        readings = [[it[name] for it in part] for part in parts]
        cells = (f"{fmean(it):,.1f} ({max(it):,.0f})" for it in readings)
        is_level = fmean(readings[2]) <= SLACK * fmean(readings[1])
        rows.append([name, *cells, verdict("level", is_level)])
    moves = sum(status["reconfiguration_count"] for status in residents)
    table(
        f"The mean (and the most) that was held in {options.soak_minutes} minutes,"
        f" with {len(samples)} passing jobs and {moves} moves of the two that stay",
        ["Measure", "First third", "Second", "Last", "Target"],
        rows,
    )


def visit_with_job(cluster: Cluster, daemons: Daemons, script: Path, name: str) -> None:
    """It comes, moves its state to a second worker, is ended, and is forgotten."""
    progress(f"soak: {name}")
    cluster.ask("submit", str(script), f"--name={name}")
    daemons.let_run(VISIT_SECONDS)
    cluster.ask("rescale", name, "window-1=2", "--workers=2")
    daemons.let_run(VISIT_SECONDS)
    cluster.ask("kill", name)
    cluster.ask("forget", name)
    daemons.let_run(1)


def holdings(cluster: Cluster, folder: Path) -> dict[str, float]:
    found: dict[str, float] = {}
    for who, pids in (("Daemons'", cluster.daemon_pids()), ("Workers'", cluster.worker_pids())):
        homes = [Path(f"/proc/{pid}") for pid in pids]
        statuses = "".join((home / "status").read_text() for home in homes)
        found[f"{who} memory, MB"] = sum(map(int, re.findall(r"RssAnon:\s+(\d+)", statuses))) / 1e3
        found[f"{who} threads"] = sum(map(int, re.findall(r"Threads:\s+(\d+)", statuses)))
        found[f"{who} descriptors"] = sum(len(list((home / "fd").iterdir())) for home in homes)
    found["Subprocesses"] = sum(len(children(pid)) for pid in cluster.worker_pids())
    sizes = []
    for path in (folder / "checkpoints").rglob("*"):
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    found |= {"Disk, kB": sum(sizes) / 1e3, "Files and folders": len(sizes)}
    with socket.create_connection((LOOPBACK, int(cluster.zookeeper.rpartition(":")[2]))) as server:
        server.sendall(b"srvr")
        found["ZooKeeper nodes"] = int(
            re.findall(r"Node count: (\d+)", server.makefile().read())[0]
        )
    found["Store keys"] = int(subprocess.check_output(["redis-cli", "-u", cluster.store, "dbsize"]))
    return found
