"""What the `kubernetes` benchmark notes twice a second, and the figures that it makes of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Tick:
    """A line of the timeline. The last two are the report's totals so far.

    `replicas` counts each pod from when it is asked for until its process has ended.
    """

    seconds: float
    rate_due: int
    replicas: int
    workers: int
    latency_ms: float | None
    measured_seconds: float
    missed_seconds: float


@dataclass(frozen=True)
class Score:
    seconds: float
    held: float
    replica_seconds: float
    fewest_replicas: int
    most_replicas: int


def score(ticks: Sequence[Tick]) -> Score:
    """Of the time from the first to the last."""
    first = ticks[0]
    last = ticks[-1]
    seconds = last.seconds - first.seconds
    measured = last.measured_seconds - first.measured_seconds
    missed = last.missed_seconds - first.missed_seconds
    return Score(
        seconds,
        held=1 - missed / measured if measured else 0,
        replica_seconds=sum(
            tick.replicas * (tick.seconds - before.seconds) for before, tick in pairwise(ticks)
        ),
        fewest_replicas=min(tick.replicas for tick in ticks),
        most_replicas=max(tick.replicas for tick in ticks),
    )
