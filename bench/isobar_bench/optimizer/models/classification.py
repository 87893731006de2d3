"""The optimizer's J48 beside Weka's, and beside the other classifiers that a user can choose."""

from collections.abc import Sequence
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.harness.display import progress, table, target_table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables
from isobar_bench.inputs.tables import Row
from isobar_bench.optimizer.models.regression import STORM_TARGETS

CLASSIFIERS = ("j48", "cart", "forest")
TARGET_POINTS = 2
TARGET_ROOTS = 12
HEADER = ("Table", "j48", "Weka", "cart", "forest", "Leaves", "Weka's", "Root", "Weka's")


def run(options: Options) -> None:
    progress("models: classifying")
    rows = []
    gaps = []
    roots = 0
    for weka in tables.read(tables.folder(options, "classification") / "reference.csv"):
        records, columns = task(options, weka)
        j48, cart, forest = classify(options, records, columns)
        accuracies = [f"{float(result['accuracy']):.1%}" for result in (j48, weka, cart, forest)]
        trees = [str(result[field]) for field in ("leaves", "root") for result in (j48, weka)]
        rows.append([weka["table"], *accuracies, *trees])
        gaps.append(100 * abs(j48["accuracy"] - float(weka["accuracy"])))
        roots += j48["root"] == weka["root"]
    table("Accuracy on every third row, after training on the others", HEADER, rows)
    gap_target = verdict(f"{TARGET_POINTS} points", max(gaps) <= TARGET_POINTS)
    root_target = verdict(str(TARGET_ROOTS), roots >= TARGET_ROOTS)
    target_table(
        "j48 relative to Weka's J48",
        [
            ["Widest gap in accuracy", f"{max(gaps):.1f} points", gap_target],
            ["Tables with the same root", f"{roots} of {len(rows)}", root_target],
        ],
    )


def task(options: Options, reference: Row) -> tuple[list[Row], list[Row]]:
    """The rows that Weka was given, with the class last, and what it was told of the columns."""
    folder = tables.folder(options, reference["folder"])
    name = reference["table"]
    rows = tables.read(folder / f"{name}.csv")
    if reference["latency_median"]:
        return labelled(rows, float(reference["latency_median"]))
    declared = (entry for entry in tables.read(folder / "columns.csv") if entry["table"] == name)
    return rows, [{key: entry[key] for key in ("column", "type", "values")} for entry in declared]


def labelled(rows: Sequence[Row], latency: float) -> tuple[list[Row], list[Row]]:
    """Storm's configurations, classed by whether they are strictly under `latency`."""
    features = [column for column in rows[0] if column not in STORM_TARGETS]
    classed = [
        {key: row[key] for key in features}
        | {"class": "yes" if float(row["latency"]) < latency else "no"}
        for row in rows
    ]
    columns = [{"column": feature, "type": "numeric", "values": ""} for feature in features]
    return classed, [*columns, {"column": "class", "type": "nominal", "values": "no|yes"}]


def split(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    return [row for index, row in enumerate(rows) if index % 3 != 2], rows[2::3]


def classify(options: Options, rows: list[Row], columns: list[Row]) -> list[Any]:
    train, test = split(rows)
    arguments = [
        tables.write(options.scratch / "train.csv", train),
        *("--test", tables.write(options.scratch / "test.csv", test)),
        *("--columns", tables.write(options.scratch / "columns.csv", columns)),
        *("--target", list(rows[0])[-1]),
    ]
    return [
        isobar.optimizer(options, "classify", *arguments, "--classifier", classifier)
        for classifier in CLASSIFIERS
    ]
