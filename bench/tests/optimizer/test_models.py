from random import Random

import pytest

from isobar_bench.harness.errors import BenchError
from isobar_bench.optimizer.models.classification import labelled, split
from isobar_bench.optimizer.models.outlier_screen import scaled, shares_rejected, spikes, with_truth
from isobar_bench.optimizer.models.search import TRIALS, regret


def test_every_third_row_is_held_out() -> None:
    train, test = split([{"n": str(n)} for n in range(7)])
    assert [row["n"] for row in train] == list("01346")
    assert [row["n"] for row in test] == list("25")


def test_the_class_replaces_the_measurements_and_the_median_itself_is_slow() -> None:
    measured = [{"spouts": "1", "throughput": "9", "latency": latency} for latency in ("4.9", "5")]
    rows, columns = labelled(measured, 5)
    assert rows == [{"spouts": "1", "class": "yes"}, {"spouts": "1", "class": "no"}]
    assert [(column["column"], column["values"]) for column in columns] == [
        ("spouts", ""),
        ("class", "no|yes"),
    ]


def test_regret_counts_only_the_rows_tried() -> None:
    assert regret([2, 8, 3], [1, 2]) == 1.5


def test_a_search_may_not_exceed_its_trials() -> None:
    with pytest.raises(BenchError, match="tried 21 rows"):
        regret([1] * 30, range(TRIALS + 1))


def test_one_label_in_twenty_is_spiked_and_the_true_one_is_kept() -> None:
    rows = [{"y": "2"}] * 200
    factors = spikes(len(rows), Random(1))
    spiked = with_truth(scaled(rows, "y", lambda row: factors.get(row, 1)), rows, "y")
    changed = [float(row["y"]) for row in spiked if float(row["y"]) != 2]
    assert len(changed) == 10
    assert all(10 <= label <= 20 for label in changed)
    assert {row["truth"] for row in spiked} == {"2"}


def test_rejections_are_shares_of_the_spiked_and_of_the_clean_rows() -> None:
    assert shares_rejected([1, 5, 6], spiked=[1, 2], rows=12) == (0.5, 0.2)
