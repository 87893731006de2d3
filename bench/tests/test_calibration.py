import pytest

from isobar_bench.calibration import cpu_per_row
from isobar_bench.configuration import Configuration
from isobar_bench.errors import BenchError

FIXED = Configuration({"enrich": 3}, batch_rows=512, linger_ms=20, workers=2)


def test_a_configuration_is_written_as_a_candidate() -> None:
    assert str(FIXED) == "workers=2,enrich=3,batch.rows=512,batch.linger=20ms"


def test_a_run_in_another_shape_does_not_count() -> None:
    shape = {"executors": {"enrich": 3, "out": 1}, "batch_rows": 512, "linger_ms": 20.0}
    FIXED.require({**shape, "workers": 2})
    with pytest.raises(BenchError, match="but ran at workers=1,"):
        FIXED.require({**shape, "workers": 1})


def test_cpu_a_row_leaves_out_the_warm_up() -> None:
    first, last = (
        {"components": [{"id": "events", "rows_in": 0, "rows_out": rows, "cpu_seconds": cpu}]}
        for rows, cpu in ((100, 5), (300, 6))
    )
    assert cpu_per_row(first, last, "events") == 0.005
    assert cpu_per_row(first, first, "events") is None
