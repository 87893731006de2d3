"""The prequential error of the optimizer's regressors on measurements of Storm and Flink."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables

ROWS = 1000
STORM_TARGETS = ("latency", "throughput")
FLINK_FEATURES = ("taskmanagers", "input_rate")
MEMBERS = ("naive-bayes", "hoeffding-tree", "online-bagging", "knn")
IBK = "weka-ibk3"
REFERENCES = (IBK, "moa-arf", "sklearn-extratrees")
COLUMNS = (*MEMBERS, "edk", *REFERENCES)
TARGET_ERROR = 0.15
TARGET_RATIO = 1.05


def run_storm(options: Options) -> None:
    folder = tables.folder(options, "storm-configs")
    verdicts = []
    for target in STORM_TARGETS:
        progress(f"models: predicting Storm's {target}")
        found = {
            name: errors(options, folder, name, target, STORM_TARGETS)
            for name in tables.names(folder)
        }
        medians = {
            model: median(by_model[model] for by_model in found.values()) for model in COLUMNS
        }
        table(
            f"Relative absolute error of Storm's {target}, on the first {ROWS:,} rows",
            ["Table", *COLUMNS],
            [[name, *cells(by_model)] for name, by_model in [*found.items(), ("Median", medians)]],
        )
        error = medians["edk"]
        ratio = error / min(medians[member] for member in MEMBERS)
        verdicts.append(
            [
                target,
                f"{error:.3f}",
                verdict(str(TARGET_ERROR), error <= TARGET_ERROR),
                f"{ratio:.2f}x",
                verdict(f"{TARGET_RATIO}x", ratio <= TARGET_RATIO),
            ]
        )
    header = ["Predicted", "Median error", "Target", "Beside its best member", "Target"]
    table("The EDK ensemble on the Storm tables", header, verdicts)


def run_flink(options: Options) -> None:
    folder = tables.folder(options, "flink-runs")
    rows = []
    for name in tables.names(folder):
        others = [
            column
            for column in tables.read(folder / f"{name}.csv")[0]
            if column not in FLINK_FEATURES
        ]
        found = errors(options, folder, name, "cpu_load", others)
        rows.append([name, *cells(found), verdict("no worse than IBk", found["edk"] <= found[IBK])])
    table(
        f"Relative absolute error of Flink's CPU load, from {' and '.join(FLINK_FEATURES)}",
        ["Table", *COLUMNS, "Target"],
        rows,
    )


def errors(
    options: Options, folder: Path, name: str, target: str, outputs: Sequence[str]
) -> dict[str, float]:
    """Those of isobar's models and of the references."""
    ours = evaluate(options, folder / f"{name}.csv", target, outputs)["rae"]
    theirs = tables.references(folder)
    return {**ours, **{model: theirs[name, target, model] for model in REFERENCES}}


def evaluate(options: Options, path: Path, target: str, outputs: Iterable[str], *flags: str) -> Any:
    """The columns in `outputs` are not features."""
    ignored = ",".join(column for column in outputs if column != target)
    columns = ["--target", target, "--ignore", ignored]
    return isobar.optimizer(options, "evaluate", path, *columns, "--rows", ROWS, *flags)


def cells(found: Mapping[str, float]) -> list[str]:
    return [f"{found[model]:.3f}" for model in COLUMNS]
