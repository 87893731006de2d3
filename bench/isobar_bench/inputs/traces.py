"""Load traces for a source to follow: made-up ones, and excerpts of real ones."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from isobar_bench.harness.errors import BenchError
from isobar_bench.inputs import tables

# Two days of each, from a quiet hour: two daily cycles of taxis, two evenings of matches,
# and the bursts at a load balancer.
EXCERPTS = {
    "nyc-taxi": ("2014-07-01 04:00:00", "2014-07-03 04:00:00"),
    "worldcup98": ("1998-06-29 06:00:00", "1998-07-01 06:00:00"),
    "aws-elb": ("2014-04-15 02:00:00", "2014-04-17 02:00:00"),
}


def write(path: Path, values: Mapping[str, float]) -> Path:
    """`values` has the load at each timestamp."""
    rows = [{"timestamp": timestamp, "value": value} for timestamp, value in values.items()]
    return tables.write(path, rows)


def settings(file: Path, *, peak: int) -> dict[str, object]:
    """Plays the trace so that its highest value is `peak` rows a second."""
    return {"source.rate-trace": file, "source.trace-peak": peak}


def excerpt(folder: Path, name: str) -> list[float]:
    start, end = EXCERPTS[name]
    rows = tables.read(folder / f"{name}.csv")
    values = [float(row["value"]) for row in rows if start <= row["timestamp"] < end]
    if len(values) < 2:
        raise BenchError(f"{name}.csv does not cover {start} to {end}")
    return values


def rates(folder: Path, name: str, seconds: int, peak: float) -> list[int]:
    """One for each second."""
    values = excerpt(folder, name)
    starts = [second * len(values) // seconds for second in range(seconds + 1)]
    means = [fmean(values[start : max(end, start + 1)]) for start, end in pairwise(starts)]
    return [round(mean / max(means) * peak) for mean in means]
