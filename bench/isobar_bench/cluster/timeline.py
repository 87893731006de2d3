"""Works out latencies and silences from the times at which paced rows arrived."""

from collections.abc import Mapping
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from isobar_bench.harness.errors import BenchError


class Period(NamedTuple):
    start: float
    end: float


class Timeline:
    """Row `n` was due `n / rate` after row 0.

    The schedule's start cannot be seen from outside, so the quickest row of the whole run is taken
    to have had no latency.
    """

    def __init__(self, arrivals: Mapping[int, float], rate: int) -> None:
        if not arrivals:
            raise BenchError("the job printed no rows")
        self._arrivals = arrivals
        self._rate = rate
        self._origin = min(arrival - row / rate for row, arrival in arrivals.items())

    def worst_latency(self, period: Period) -> float:
        """In seconds, among the rows that were due in `period`. All of them must have arrived."""
        rows = range(*(ceil((moment - self._origin) * self._rate) for moment in period))
        if missing := sum(row not in self._arrivals for row in rows):
            raise BenchError(f"{missing:,} of {len(rows):,} rows never showed in the output")
        return max(self._arrivals[row] - self._origin - row / self._rate for row in rows)

    def resumption(self, period: Period) -> float:
        """When the longest silence in `period` ended. A row that is printed again ends none."""
        within = (time for time in self._arrivals.values() if period.start < time < period.end)
        moments = [period.start, *sorted(within), period.end]
        _, end = max(pairwise(moments), key=lambda silence: silence[1] - silence[0])
        if end == period.end:
            raise BenchError("the output did not resume")
        return end
