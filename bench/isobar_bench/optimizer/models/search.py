"""How near the optimizer's search comes to the lowest latency in a table of configurations."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from isobar_bench.engines import isobar
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables

TRIALS = 20
SEEDS = 30
TARGET_REGRET = 1.02
REFERENCES = ("random", "sklearn-gp-lcb")


def run(options: Options) -> None:
    folder = tables.folder(options, "storm-configs")
    theirs = {
        (row["table"], row["method"]): float(row["median_regret"])
        for row in tables.read(folder / "search-reference.csv")
        if int(row["trials"]) == TRIALS
    }
    found = {}
    for name in tables.names(folder):
        progress(f"models: searching {name}")
        ours = median_regret(options, folder / f"{name}.csv")
        found[name] = [ours, *(theirs[name, method] for method in REFERENCES)]
    medians = [median(column) for column in zip(*found.values(), strict=True)]
    target = verdict(str(TARGET_REGRET), medians[0] <= TARGET_REGRET)
    table(
        f"The lowest latency in {TRIALS} trials over the table's lowest, median of {SEEDS} seeds",
        ["Table", "isobar", "Random", "Gaussian process (5 seeds)", "Target"],
        [
            *(
                [name, *(f"{value:.3f}" for value in regrets), ""]
                for name, regrets in found.items()
            ),
            ["Median", *(f"{value:.3f}" for value in medians), target],
        ],
    )


def median_regret(options: Options, path: Path) -> float:
    latencies = [float(row["latency"]) for row in tables.read(path)]
    search = ["search", path, "--minimize", "latency", "--ignore", "throughput", "--trials", TRIALS]
    answers = (isobar.optimizer(options, *search, "--seed", seed) for seed in range(SEEDS))
    return median(regret(latencies, answer["tried"]) for answer in answers)


def regret(values: Sequence[float], tried: Sequence[int]) -> float:
    if not 0 < len(tried) <= TRIALS:
        raise BenchError(f"a search of {TRIALS} trials tried {len(tried)} rows")
    return min(values[row] for row in tried) / min(values)
