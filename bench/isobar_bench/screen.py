"""Whether the optimizer's screen rejects spiked labels, and yet lets a lasting drift through."""

from collections.abc import Callable, Collection, Sequence
from random import Random
from statistics import median
from typing import Any

from isobar_bench import tables
from isobar_bench.display import progress, table, verdict
from isobar_bench.options import Options
from isobar_bench.regression import ROWS, STORM_TARGETS, evaluate
from isobar_bench.tables import Row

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


def run(options: Options) -> None:
    folder = tables.folder(options, "storm-configs")
    found = {}
    for name in tables.names(folder):
        progress(f"models: screening {name}")
        rows = tables.read(folder / f"{name}.csv")[:ROWS]
        for target in STORM_TARGETS:
            found[name, target] = measure(options, rows, target, Random(f"{name} {target}"))
    medians = [median(column) for column in zip(*found.values(), strict=True)]
    table(
        f"The screen and EDK's error: with {SPIKED_SHARE:.0%} of labels spiked, scored against "
        f"the true ones; and in the last quarter, screened, after a {DRIFT}x drift at the middle",
        HEADER,
        [[*key, *cells(it)] for key, it in [*found.items(), (("Median", ""), medians)]],
    )
    caught, _, unscreened, screened, drift, steady = medians
    caught_target = verdict(f"{TARGET_CAUGHT:.0%}", caught >= TARGET_CAUGHT)
    error_target = verdict("under 1x", screened < unscreened)
    drift_target = verdict(f"{TARGET_RECOVERY}x", drift <= TARGET_RECOVERY * steady)
    table(
        "The screen, from the medians",
        ["Measure", "Value", "Target"],
        [
            ["Spikes caught", f"{caught:.1%}", caught_target],
            ["Error beside no screen", f"{screened / unscreened:.2f}x", error_target],
            ["Error beside no drift", f"{drift / steady:.2f}x", drift_target],
        ],
    )


def measure(options: Options, rows: list[Row], target: str, random: Random) -> list[float]:
    def answer(changed: list[Row], *flags: str) -> Any:
        path = tables.write(options.scratch / "screened.csv", changed)
        return evaluate(options, path, target, STORM_TARGETS, *flags)

    factors = spikes(len(rows), random)
    spiked = with_truth(scaled(rows, target, lambda row: factors.get(row, 1)), rows, target)
    drifted = scaled(rows, target, lambda row: DRIFT if row >= len(rows) // 2 else 1)
    last_quarter = ("--screen", "--score-from", str(len(rows) * 3 // 4))
    screened = answer(spiked, "--truth", "truth", "--screen")
    answers = [
        answer(spiked, "--truth", "truth"),
        screened,
        answer(drifted, *last_quarter),
        answer(rows, *last_quarter),
    ]
    rejected = shares_rejected(screened["outliers"], factors, len(rows))
    return [*rejected, *(it["rae"]["edk"] for it in answers)]


def spikes(rows: int, random: Random) -> dict[int, float]:
    """The factor for each row that is spiked."""
    chosen = random.sample(range(rows), round(SPIKED_SHARE * rows))
    return {row: random.uniform(*SPIKE_FACTORS) for row in chosen}


def scaled(rows: Sequence[Row], column: str, factor: Callable[[int], float]) -> list[Row]:
    return [{**it, column: str(float(it[column]) * factor(row))} for row, it in enumerate(rows)]


def with_truth(rows: Sequence[Row], originals: Sequence[Row], column: str) -> list[Row]:
    return [{**it, "truth": true[column]} for it, true in zip(rows, originals, strict=True)]


def shares_rejected(
    outliers: Collection[int], spiked: Collection[int], rows: int
) -> tuple[float, float]:
    """Of the spiked rows, and of the clean ones."""
    caught = len(set(outliers) & set(spiked))
    return caught / len(spiked), (len(outliers) - caught) / (rows - len(spiked))


def cells(figures: Sequence[float]) -> list[str]:
    return [*(f"{it:.1%}" for it in figures[:2]), *(f"{it:.3f}" for it in figures[2:])]
