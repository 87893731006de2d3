"""What the command line asks of the benchmarks."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    isobar: Path
    cache: Path
    scratch: Path
    queries: list[str]
    nexmark_queries: list[str]
    features: list[str]
    events: int
    rows: int
    lines: int
    runs: int
    warmups: int
    keys: int
    state_megabytes: list[int]
    checkpoint_keys: int
    data: Path | None
    workloads: list[str]
    traces: list[str]
    policies: list[str]
    seconds: int
    day_seconds: int
    pod_seconds: int
    output: Path
    plots: Path
    soak_minutes: int
    cases: list[str]
    machines: list[int]
    scale: float
    baseline: Path | None
    reports: Path
