"""A seeded sequence of sizes and loads, laid out in time so that a rate trace can play it.

A trace cannot wait for a move, so each move and each backlog has time set aside at a low load.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

HOLD_SECONDS = 3.4
MOVE_SECONDS = 0.7
# Moves take time, so each size is held at two of these loads, as shares of the capacity.
# Only an overload shows how much of its cores a job can really use.
LIGHT_LOADS = (0.1, 0.45)
USUAL_LOADS = (0.55, 1.0)
OVERLOADS = (1.25, 1.4)
PAIRS = ((LIGHT_LOADS, USUAL_LOADS), (USUAL_LOADS, OVERLOADS), (LIGHT_LOADS, OVERLOADS))
RESTING_LOAD = 0.1
# The capacity is an estimate, so a backlog is expected from this load on.
BACKLOG_LOAD = 0.9
# What a further machine adds, beside the first, whose rows cross no network.
SCALING_EFFICIENCY = 0.85


@dataclass(frozen=True)
class Point:
    """From `start` the job moves to `workers`, and from `steady` to `end` it holds `load`."""

    workers: int
    load: float
    start: float
    steady: float

    @property
    def end(self) -> float:
        return self.steady + HOLD_SECONDS


def plan(seed: str, sizes: Sequence[int]) -> list[Point]:
    """It visits each of the sizes once."""
    random = Random(seed)
    points = []
    now = 0.0
    for number, workers in enumerate(random.sample(sizes, len(sizes))):
        steady = now + MOVE_SECONDS
        for load in (random.uniform(*loads) for loads in PAIRS[number % len(PAIRS)]):
            point = Point(workers, load, now, steady)
            points.append(point)
            now = point.end + draining_seconds(load)
            steady = now
    return points


def draining_seconds(load: float) -> float:
    backlog_seconds = max(0, load - BACKLOG_LOAD) * HOLD_SECONDS
    return round(backlog_seconds / (BACKLOG_LOAD - RESTING_LOAD), 1)


def rates(points: Sequence[Point], one_machine: float) -> dict[float, float]:
    """The rows a second from each time on, if one machine takes `one_machine`."""
    resting = RESTING_LOAD * one_machine
    changes = {0.0: resting}
    for point in points:
        capacity = one_machine * (1 + SCALING_EFFICIENCY * (point.workers - 1))
        changes[round(point.steady, 3)] = point.load * capacity
        changes[round(point.end, 3)] = resting
    return changes
