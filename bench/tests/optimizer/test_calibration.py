from isobar_bench.optimizer.calibration import cpu_per_row


def test_cpu_a_row_leaves_out_the_warm_up() -> None:
    first = {"components": [{"id": "events", "rows_in": 0, "rows_out": 100, "cpu_seconds": 5}]}
    last = {"components": [{"id": "events", "rows_in": 0, "rows_out": 300, "cpu_seconds": 6}]}
    assert cpu_per_row(first, last, "events") == 0.005
    assert cpu_per_row(first, first, "events") is None
