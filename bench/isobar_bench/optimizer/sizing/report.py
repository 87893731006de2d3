"""The tables that `sizing` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from isobar_bench.harness.display import megabytes, table, verdict
from isobar_bench.optimizer.sizing.trial import TARGET_HELD, Trial, ratio_error

TARGET_RATIO = 1.1
TARGET_CPU_SAVING = 0.15
TARGET_MEMORY_SAVING = 0.48
TARGET_SAVING_ON_RATES = 0.15
FIGURES = (
    "Sizing",
    "CPU seconds",
    "PSS",
    "Σ U(n)",
    "Executors",
    "Workers",
    "Held",
    "Σ U(n) of each run",
)
SAVED = ("CPU", "Memory", "Σ U(n)", "Executors", "Workers")


@dataclass(frozen=True)
class SteadyResult:
    """The `finalists` are the cheapest of the grid, measured again in turns with `learned`."""

    rate: int
    learned: Trial
    finalists: list[Trial]
    others: list[Trial]

    @property
    def grid(self) -> list[Trial]:
        """The best is first."""
        return sorted([*ranked(self.finalists), *self.others], key=lambda trial: not trial.holds)


@dataclass(frozen=True)
class TraceResult:
    learned: Trial
    rates: Trial
    fixed: Trial


class Savings(NamedTuple):
    """Shares, in the order of `SAVED`."""

    cpu: float
    memory: float
    cost: float
    executors: float
    workers: float


def ranked(grid: Sequence[Trial]) -> list[Trial]:
    """Those that held, cheapest first, and then the others, nearest first."""
    return sorted(grid, key=lambda trial: (0 if trial.holds else 1 - trial.held, trial.cost))


def show_steady(title: str, loads: Sequence[SteadyResult]) -> None:
    rows = []
    for load in loads:
        grid = load.grid
        best = grid[0]
        ratio = load.learned.cost / best.cost
        target = verdict(f"{TARGET_RATIO}x", load.learned.holds and ratio <= TARGET_RATIO)
        for trial in [load.learned, *grid]:
            is_judged = trial is load.learned and best.holds
            beside = f"{trial.cost / best.cost:.2f}x" if best.holds else "none held"
            if is_judged:
                beside += error_suffix(trial, best, ".2f")
            rows.append([f"{load.rate:,}", *cells(trial), beside, target if is_judged else ""])
    header = ["Rows a second", *FIGURES, "Beside the grid's best", "Target"]
    table(f"{title}: at steady loads", header, rows)


def show_replays(title: str, replays: Mapping[str, TraceResult]) -> None:
    runs = []
    saved = []
    for name, replay in replays.items():
        held = verdict(f"{TARGET_HELD:.0%}", replay.learned.holds)
        runs.append([name, *cells(replay.learned), held])
        runs += [[name, *cells(other), ""] for other in (replay.rates, replay.fixed)]
        saved += [[name, *against_fixed(replay)], [name, *against_rates(replay)]]
    table(f"{title}: on the traces", ["Trace", *FIGURES, "Target"], runs)
    table(
        f"{title}: what learned saves, as used and (executors and workers) as reserved",
        ["Trace", "Against", *SAVED, "Targets"],
        saved,
    )


def against_fixed(replay: TraceResult) -> list[str]:
    if not replay.fixed.holds:
        return ["best fixed", *[""] * len(SAVED), "none that was tried held the objective"]
    saved = shares_saved(replay.learned, replay.fixed)
    targets = [
        verdict(f"{TARGET_CPU_SAVING:.0%} of CPU", saved.cpu >= TARGET_CPU_SAVING),
        verdict(f"{TARGET_MEMORY_SAVING:.0%} of memory", saved.memory >= TARGET_MEMORY_SAVING),
    ]
    return ["best fixed", *(f"{share:.1%}" for share in saved), "; ".join(targets)]


def against_rates(replay: TraceResult) -> list[str]:
    saved = shares_saved(replay.learned, replay.rates)
    targets = [
        verdict("no worse", saved.cost >= 0),
        verdict(f"{TARGET_SAVING_ON_RATES:.0%} of Σ U(n)", saved.cost >= TARGET_SAVING_ON_RATES),
    ]
    shares = [f"{share:.1%}" for share in saved]
    shares[SAVED.index("Σ U(n)")] += error_suffix(replay.learned, replay.rates, ".1%")
    return ["rates", *shares, "; ".join(targets)]


def error_suffix(ours: Trial, theirs: Trial, form: str) -> str:
    known = ratio_error(ours, theirs)
    return "" if known is None else f" ± {known:{form}}"


def shares_saved(ours: Trial, theirs: Trial) -> Savings:
    return Savings(
        cpu=1 - ours.used.cores / theirs.used.cores,
        memory=1 - ours.used.pss_bytes / theirs.used.pss_bytes,
        cost=1 - ours.cost / theirs.cost,
        executors=1 - ours.executors / theirs.executors,
        workers=1 - ours.workers / theirs.workers,
    )


def cells(trial: Trial) -> list[str]:
    return [
        str(trial.sizing),
        f"{trial.used.cpu_seconds:.2f}",
        megabytes(trial.used.pss_bytes, decimals=1),
        f"{trial.cost:.4f}",
        f"{trial.executors:.1f}",
        f"{trial.workers:.1f}",
        f"{trial.held:.1%}",
        ", ".join(f"{cost:.3f}" for cost in trial.costs),
    ]
