"""What a run is scored by: the oracle's machines, and the figures in the job's report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from isobar_bench.optimizer.paced.capacity import Capacities

TARGET_HELD = 0.99


@dataclass(frozen=True)
class Score:
    """`tried` has the labels of the settings that were run. The figures are those of the last."""

    tried: Sequence[str]
    held: float
    missed_seconds: float
    machine_seconds: float
    moves: int
    capacity_errors: Sequence[float]

    @property
    def holds(self) -> bool:
        return self.held >= TARGET_HELD


def oracle(capacities: Capacities, rates: Sequence[float]) -> list[int]:
    """For each rate the fewest machines that take it, or else all."""
    return [
        min((size for size, most in capacities.items() if most >= rate), default=max(capacities))
        for rate in rates
    ]


def held(report: Any) -> float:
    return float(1 - report["usage"]["missed_seconds"] / report["usage"]["seconds"])


def moves(report: Any) -> int:
    """Changes of the job's shape, whoever asked for them. Dealing keys again is none."""
    return sum(move["from"] != move["to"] for move in report["reconfigurations"])


def decisions_carried_out(report: Any) -> int:
    """One that was undone later counts too."""
    return sum(decision["fate"] != "advised" for decision in report["decisions"])


def capacity_errors(report: Any, capacities: Capacities) -> list[float]:
    """Relative, for each decision's first candidate of a size that the job had not yet run at."""
    history = report["reconfigurations"]
    first_shape = history[0]["from"] if history else report["shape"]
    errors = []
    for decision in report["decisions"]:
        shapes = [first_shape, *(move["to"] for move in history if move["at_s"] < decision["at_s"])]
        untried = capacities.keys() - {shape["workers"] for shape in shapes}
        for candidate in decision["candidates"]:
            workers = candidate["shape"]["workers"]
            if workers in untried and candidate.get("capacity") is not None:
                errors.append(abs(candidate["capacity"] / capacities[workers] - 1))
                break
    return errors
