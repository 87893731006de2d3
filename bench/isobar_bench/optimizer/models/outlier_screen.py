"""Whether the optimizer's screen rejects spiked labels, and yet lets a lasting drift through."""

from collections.abc import Callable, Collection, Sequence
from random import Random
from statistics import median
from typing import Any, NamedTuple

from isobar_bench.harness.display import progress, table, target_table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables
from isobar_bench.inputs.tables import Row
from isobar_bench.optimizer.models.regression import ROWS, STORM_TARGETS, evaluate

SPIKED_SHARE = 0.05
SPIKE_FACTORS = (5, 10)
DRIFT = 1.5
TARGET_CAUGHT = 0.9
# The error has recovered if it is at most this many times the error with no drift.
TARGET_RECOVERY = 1.25
HEADER = (
    "Table",
    "Label",
    "Spikes caught",
    "Clean rows rejected",
    "Spiked, unscreened",
    "Spiked, screened",
    "Drift",
    "No drift",
)


class Figures(NamedTuple):
    """Two shares of rows and four errors of EDK, in the order of `HEADER`."""

    spikes_caught: float
    clean_rejected: float
    unscreened_error: float
    screened_error: float
    drift_error: float
    steady_error: float

    def cells(self) -> list[str]:
        shares = (self.spikes_caught, self.clean_rejected)
        errors = (self.unscreened_error, self.screened_error, self.drift_error, self.steady_error)
        return [*(f"{share:.1%}" for share in shares), *(f"{error:.3f}" for error in errors)]


def run(options: Options) -> None:
    folder = tables.folder(options, "storm-configs")
    found = {}
    for name in tables.names(folder):
        progress(f"models: screening {name}")
        rows = tables.read(folder / f"{name}.csv")[:ROWS]
        for target in STORM_TARGETS:
            found[name, target] = measure(options, rows, target, Random(f"{name} {target}"))
    medians = Figures(*map(median, zip(*found.values(), strict=True)))
    table(
        f"The screen and EDK's error: with {SPIKED_SHARE:.0%} of labels spiked, scored against "
        f"the true ones; and in the last quarter, screened, after a {DRIFT}x drift at the middle",
        HEADER,
        [
            *([*key, *figures.cells()] for key, figures in found.items()),
            ["Median", "", *medians.cells()],
        ],
    )
    error_ratio = medians.screened_error / medians.unscreened_error
    drift_ratio = medians.drift_error / medians.steady_error
    caught_target = verdict(f"{TARGET_CAUGHT:.0%}", medians.spikes_caught >= TARGET_CAUGHT)
    drift_target = verdict(f"{TARGET_RECOVERY}x", drift_ratio <= TARGET_RECOVERY)
    target_table(
        "The screen, from the medians",
        [
            ["Spikes caught", f"{medians.spikes_caught:.1%}", caught_target],
            ["Error beside no screen", f"{error_ratio:.2f}x", verdict("under 1x", error_ratio < 1)],
            ["Error beside no drift", f"{drift_ratio:.2f}x", drift_target],
        ],
    )


def measure(options: Options, rows: list[Row], target: str, random: Random) -> Figures:
    def answer(changed: list[Row], *flags: str) -> Any:
        path = tables.write(options.scratch / "screened.csv", changed)
        return evaluate(options, path, target, STORM_TARGETS, *flags)

    factors = spikes(len(rows), random)
    spiked = with_truth(scaled(rows, target, lambda row: factors.get(row, 1)), rows, target)
    drifted = scaled(rows, target, lambda row: DRIFT if row >= len(rows) // 2 else 1)
    last_quarter = ("--screen", "--score-from", str(len(rows) * 3 // 4))
    screened = answer(spiked, "--truth", "truth", "--screen")
    spikes_caught, clean_rejected = shares_rejected(screened["outliers"], factors, len(rows))
    return Figures(
        spikes_caught,
        clean_rejected,
        unscreened_error=answer(spiked, "--truth", "truth")["rae"]["edk"],
        screened_error=screened["rae"]["edk"],
        drift_error=answer(drifted, *last_quarter)["rae"]["edk"],
        steady_error=answer(rows, *last_quarter)["rae"]["edk"],
    )


def spikes(rows: int, random: Random) -> dict[int, float]:
    """The factor for each row that is spiked."""
    chosen = random.sample(range(rows), round(SPIKED_SHARE * rows))
    return {row: random.uniform(*SPIKE_FACTORS) for row in chosen}


def scaled(rows: Sequence[Row], column: str, factor: Callable[[int], float]) -> list[Row]:
    return [
        {**record, column: str(float(record[column]) * factor(row))}
        for row, record in enumerate(rows)
    ]


def with_truth(rows: Sequence[Row], originals: Sequence[Row], column: str) -> list[Row]:
    return [{**row, "truth": true[column]} for row, true in zip(rows, originals, strict=True)]


def shares_rejected(
    outliers: Collection[int], spiked: Collection[int], rows: int
) -> tuple[float, float]:
    """Of the spiked rows, and of the clean ones."""
    caught = len(set(outliers) & set(spiked))
    return caught / len(spiked), (len(outliers) - caught) / (rows - len(spiked))
