import pytest

from isobar_bench.harness.errors import BenchError
from isobar_bench.optimizer.configuration import Configuration

FIXED = Configuration({"enrich": 3}, batch_rows=512, linger_ms=20, workers=2)


def test_a_configuration_is_written_as_a_candidate() -> None:
    assert str(FIXED) == "workers=2,enrich=3,batch.rows=512,batch.linger=20ms"


def test_a_run_in_another_shape_does_not_count() -> None:
    shape = {"executors": {"enrich": 3, "out": 1}, "batch_rows": 512, "linger_ms": 20.0}
    FIXED.require({**shape, "workers": 2})
    with pytest.raises(BenchError, match="but ran at workers=1,"):
        FIXED.require({**shape, "workers": 1})
