import pytest

from isobar_bench.cluster.timeline import Period, Timeline
from isobar_bench.harness.errors import BenchError

# One row a second from time 100. Rows 2 to 4 are held until 105.
STALLED = Timeline({0: 100, 1: 101.25, 2: 105, 3: 105, 4: 105, 5: 105, 6: 106}, rate=1)


def test_a_row_counts_in_the_period_in_which_it_was_due() -> None:
    assert STALLED.worst_latency(Period(100, 102)) == 0.25
    assert STALLED.worst_latency(Period(102, 103)) == 3


def test_a_row_that_never_came_is_a_failure() -> None:
    with pytest.raises(BenchError, match="1 of 8 rows never showed"):
        STALLED.worst_latency(Period(100, 108))


def test_a_straggler_does_not_end_an_outage() -> None:
    assert STALLED.resumption(Period(101, 107)) == 105


def test_an_outage_must_end() -> None:
    with pytest.raises(BenchError, match="did not resume"):
        STALLED.resumption(Period(105.5, 110))
