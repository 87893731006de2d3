import pytest

from isobar_bench.harness.errors import BenchError
from isobar_bench.state.rescale import pauses_ms

TOO_SMALL = {"moved_key_groups": 8, "state_keys": 99, "pause_ms": 1.0}
MOVED_NOTHING = {"moved_key_groups": 0, "state_keys": 200, "pause_ms": 2.0}
COUNTED = {"moved_key_groups": 8, "state_keys": 100, "pause_ms": 3.0}


def test_only_moves_of_large_state_count() -> None:
    assert pauses_ms([TOO_SMALL, MOVED_NOTHING, COUNTED], keys=100) == [3.0]


def test_no_such_move_is_a_failure() -> None:
    with pytest.raises(BenchError, match="1 of 2 moved any, with at most 99 keys"):
        pauses_ms([TOO_SMALL, MOVED_NOTHING], keys=100)
