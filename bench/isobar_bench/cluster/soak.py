"""The `soak` benchmark: whether what a cluster holds levels off, as load and jobs come and go."""

import math
import re
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import fmean

from isobar_bench.engines import isobar
from isobar_bench.engines.isobar_cluster import Cluster
from isobar_bench.harness.daemons import LOOPBACK, Daemons, port_of
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.harness.procfs import children
from isobar_bench.harness.recorder import OutputRecorder
from isobar_bench.inputs import sql, topologies, traces

CYCLE_SECONDS = 120
STEP_SECONDS = 5
PEAK_ROWS = {"windows": 2_000_000, "waiting": 1_000}
# The last third's mean may be this much above the middle one's. A highest reading would only
# show whether one fell in the moment when two checkpoints are on the disk.
MAX_GROWTH = 1.1


def run(options: Options) -> None:
    seconds = options.soak_minutes * 60
    folder = options.scratch
    script = folder / "soak.sql"
    script.write_text(sql.load("soak"))
    wave = {
        str(second): 1.1 + math.sin(second * math.tau / CYCLE_SECONDS)
        for second in range(0, seconds, STEP_SECONDS)
    }
    trace = traces.write(folder / "wave.csv", wave)
    samples = []
    with Daemons(folder) as daemons:
        cluster = Cluster(options.isobar, daemons, OutputRecorder(), slots=3)

        def submit(name: str, file: Path, parameters: Mapping[str, object]) -> None:
            settings = {**parameters, **traces.settings(trace, peak=PEAK_ROWS[name])}
            cluster.run_client("submit", str(file), f"--name={name}", *isobar.flags(settings))

        submit("windows", script, {})
        waiting = {"times": folder, "last": 10**12, "slo.latency": "500 ms"}
        submit("waiting", topologies.WAITING, topologies.BOLT_SETTINGS | waiting)
        end = time.monotonic() + seconds
        for number in count():
            run_short_job(cluster, daemons, script, f"visitor-{number}")
            samples.append(resources_held(cluster, folder))
            if time.monotonic() > end:
                break
        statuses = [cluster.run_client("status", name) for name in PEAK_ROWS]
    for status in statuses:
        if status["state"] != "running" or status["restarts"]:
            raise BenchError(f"a resident job is {status['state']}: {status['failures']}")
    rows = [trend(name, [sample[name] for sample in samples]) for name in samples[0]]
    moves = sum(status["reconfiguration_count"] for status in statuses)
    table(
        f"The mean (and the most) that was held in {options.soak_minutes} minutes,"
        f" with {len(samples)} passing jobs and {moves} moves of the two that stay",
        ["Measure", "First third", "Second", "Last", "Target"],
        rows,
    )


def trend(name: str, readings: Sequence[float]) -> list[str]:
    third = len(readings) // 3
    first = readings[:third]
    middle = readings[third:-third]
    last = readings[-third:]
    cells = (f"{fmean(part):,.1f} ({max(part):,.0f})" for part in (first, middle, last))
    return [name, *cells, verdict("level", fmean(last) <= MAX_GROWTH * fmean(middle))]


def run_short_job(cluster: Cluster, daemons: Daemons, script: Path, name: str) -> None:
    """It comes, moves its state to a second worker, is ended, and is forgotten."""
    progress(f"soak: {name}")
    cluster.run_client("submit", str(script), f"--name={name}")
    daemons.let_run(STEP_SECONDS)
    cluster.run_client("rescale", name, "window-1=2", "--workers=2")
    daemons.let_run(STEP_SECONDS)
    cluster.run_client("kill", name)
    cluster.run_client("forget", name)
    daemons.let_run(1)


def resources_held(cluster: Cluster, folder: Path) -> dict[str, float]:
    found: dict[str, float] = {}
    for who, pids in (("Daemons'", cluster.daemon_pids()), ("Workers'", cluster.worker_pids())):
        proc_folders = [Path(f"/proc/{pid}") for pid in pids]
        statuses = "".join((proc / "status").read_text() for proc in proc_folders)
        found[f"{who} memory, MB"] = sum(map(int, re.findall(r"RssAnon:\s+(\d+)", statuses))) / 1e3
        found[f"{who} threads"] = sum(map(int, re.findall(r"Threads:\s+(\d+)", statuses)))
        found[f"{who} descriptors"] = sum(
            len(list((proc / "fd").iterdir())) for proc in proc_folders
        )
    found["Subprocesses"] = sum(len(children(pid)) for pid in cluster.worker_pids())
    sizes = []
    for path in (folder / "checkpoints").rglob("*"):
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    found |= {"Disk, kB": sum(sizes) / 1e3, "Files and folders": len(sizes)}
    found["ZooKeeper nodes"] = zookeeper_nodes(cluster)
    found["Store keys"] = int(subprocess.check_output(["redis-cli", "-u", cluster.store, "dbsize"]))
    return found


def zookeeper_nodes(cluster: Cluster) -> int:
    with socket.create_connection((LOOPBACK, port_of(cluster.zookeeper))) as server:
        server.sendall(b"srvr")
        return int(re.findall(r"Node count: (\d+)", server.makefile().read())[0])
