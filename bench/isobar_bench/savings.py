"""The tables that `sizing` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from isobar_bench.display import table, verdict
from isobar_bench.trial import TARGET_HELD, Trial, ratio_error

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
class Steady:
    """The `finalists` are the cheapest of the grid, measured again in turns with `learned`."""

    rate: int
    learned: Trial
    finalists: list[Trial]
    others: list[Trial]

    @property
    def grid(self) -> list[Trial]:
        """The best is first."""
        return sorted([*ranked(self.finalists), *self.others], key=lambda it: not it.holds)


@dataclass(frozen=True)
class Replay:
    learned: Trial
    rates: Trial
    fixed: Trial


def ranked(grid: Sequence[Trial]) -> list[Trial]:
    """Those that held, cheapest first, and then the others, nearest first."""
    return sorted(grid, key=lambda it: (0 if it.holds else 1 - it.held, it.cost))


def show_steady(title: str, loads: Sequence[Steady]) -> None:
    rows = []
    for load in loads:
        grid = load.grid
        ratio = load.learned.cost / grid[0].cost
        target = verdict(f"{TARGET_RATIO}x", load.learned.holds and ratio <= TARGET_RATIO)
        for it in [load.learned, *grid]:
            judged = it is load.learned and grid[0].holds
            beside = f"{it.cost / grid[0].cost:.2f}x" if grid[0].holds else "none held"
            if judged:
                beside += error(it, grid[0], ".2f")
            rows.append([f"{load.rate:,}", *cells(it), beside, target if judged else ""])
    header = ["Rows a second", *FIGURES, "Beside the grid's best", "Target"]
    table(f"{title}: at steady loads", header, rows)


def show_replays(title: str, replays: Mapping[str, Replay]) -> None:
    runs, saved = [], []
    for name, it in replays.items():
        held = verdict(f"{TARGET_HELD:.0%}", it.learned.holds)
        runs.append([name, *cells(it.learned), held])
        runs += [[name, *cells(other), ""] for other in (it.rates, it.fixed)]
        saved += [[name, *against_fixed(it)], [name, *against_rates(it)]]
    table(f"{title}: on the traces", ["Trace", *FIGURES, "Target"], runs)
    table(
        f"{title}: what learned saves, as used and (executors and workers) as reserved",
        ["Trace", "Against", *SAVED, "Targets"],
        saved,
    )


def against_fixed(replay: Replay) -> list[str]:
    if not replay.fixed.holds:
        return ["best fixed", *[""] * len(SAVED), "none that was tried held the objective"]
    cpu, memory, *_ = saved = shares_saved(replay.learned, replay.fixed)
    targets = [
        verdict(f"{TARGET_CPU_SAVING:.0%} of CPU", cpu >= TARGET_CPU_SAVING),
        verdict(f"{TARGET_MEMORY_SAVING:.0%} of memory", memory >= TARGET_MEMORY_SAVING),
    ]
    return ["best fixed", *(f"{it:.1%}" for it in saved), "; ".join(targets)]


def against_rates(replay: Replay) -> list[str]:
    _, _, cost, *_ = saved = shares_saved(replay.learned, replay.rates)
    targets = [
        verdict("no worse", cost >= 0),
        verdict(f"{TARGET_SAVING_ON_RATES:.0%} of Σ U(n)", cost >= TARGET_SAVING_ON_RATES),
    ]
    shares = [f"{it:.1%}" for it in saved]
    shares[SAVED.index("Σ U(n)")] += error(replay.learned, replay.rates, ".1%")
    return ["rates", *shares, "; ".join(targets)]


def error(ours: Trial, theirs: Trial, form: str) -> str:
    known = ratio_error(ours, theirs)
    return "" if known is None else f" ± {known:{form}}"


def shares_saved(ours: Trial, theirs: Trial) -> list[float]:
    """In the order of `SAVED`."""

    def amounts(it: Trial) -> list[float]:
        return [it.used.cores, it.used.pss_bytes, it.cost, it.executors, it.workers]

    return [1 - mine / other for mine, other in zip(amounts(ours), amounts(theirs), strict=True)]


def cells(trial: Trial) -> list[str]:
    return [
        str(trial.sizing),
        f"{trial.used.cpu_seconds:.2f}",
        f"{trial.used.pss_bytes / 1e6:.1f} MB",
        f"{trial.cost:.4f}",
        f"{trial.executors:.1f}",
        f"{trial.workers:.1f}",
        f"{trial.held:.1%}",
        ", ".join(f"{it:.3f}" for it in trial.costs),
    ]
