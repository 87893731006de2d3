"""The jobs that `sizing` runs, and the fixed configurations that it tries for each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path

from isobar_bench.inputs import bolts, sql, topologies
from isobar_bench.optimizer import waiting
from isobar_bench.optimizer.configuration import Configuration

STATE_WORKERS = 3
# Rows in a batch, and milliseconds of linger.
SQL_BATCHING = ((8192, 100), (8192, 350), (16384, 350), (32768, 350), (65536, 350))
BOLT_BATCHING = ((16, 20), (64, 100))
SCORE_SECONDS = 0.001
# What a subprocess spends on a tuple besides its own work.
MULTILANG_SECONDS = 0.0001


@dataclass(frozen=True)
class Workload:
    """`rate` is the high load. Without one, that is measured: what takes about one core.

    `start` holds the settings that only a policy's run gets. `repeats` multiplies the rounds.
    """

    title: str
    file: Path
    grid: Callable[[int], list[Configuration]]
    rate: int | None = None
    served: bool = False
    repeats: int = 1
    parameters: Mapping[str, object] = field(default_factory=dict)
    start: Mapping[str, object] = field(default_factory=dict)


def window_grid(_rate: int) -> list[Configuration]:
    return [
        Configuration({"events": count, "window-1": count}, rows, linger)
        for count in (1, 2)
        for rows, linger in SQL_BATCHING
    ]


def state_grid(_rate: int) -> list[Configuration]:
    return [
        Configuration({"events": 1, "group-1": count}, rows, linger, workers)
        for workers, count in ((1, 1), (1, 2), (2, 2))
        for rows, linger in SQL_BATCHING
    ]


def waiting_grid(rate: int) -> list[Configuration]:
    return bolt_grid("wait", rate, bolts.WAIT_SECONDS, spares=(0, 1, 3))


def python_grid(rate: int) -> list[Configuration]:
    return bolt_grid("score", rate, SCORE_SECONDS, spares=(0, 1))


def bolt_grid(name: str, rate: int, seconds: float, spares: tuple[int, ...]) -> list[Configuration]:
    """From the fewest executors that could keep up, if a tuple takes that many seconds."""
    fewest = ceil(rate * (seconds + MULTILANG_SECONDS))
    return [
        Configuration({name: fewest + spare}, rows, linger)
        for spare in spares
        for rows, linger in BOLT_BATCHING
    ]


WORKLOADS = {
    # Its cost is nearly all CPU, so it follows the host's speed most closely.
    "window": Workload(
        "A windowed SQL query", sql.FOLDER / "sizing-window.sql", window_grid, repeats=3
    ),
    "state": Workload(
        f"Large state, which the policies start on {STATE_WORKERS} workers",
        sql.FOLDER / "sizing-state.sql",
        state_grid,
        rate=600_000,
        served=True,
        start={"topology.workers": STATE_WORKERS, "parallelism.default": STATE_WORKERS},
    ),
    "waiting": Workload(
        "A bolt that waits 5 ms a tuple",
        topologies.WAITING,
        waiting_grid,
        rate=max(waiting.RATES),
        parameters={**topologies.BOLT_SETTINGS, "times": ".", "last": 10**12},
    ),
    "python": Workload(
        "Two Python bolts that compute",
        topologies.COMPUTING,
        python_grid,
        rate=800,
        parameters=topologies.BOLT_SETTINGS,
    ),
}
