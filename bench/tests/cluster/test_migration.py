from typing import Any

from isobar_bench.cluster.isobar_job import AGGREGATE, is_spread
from isobar_bench.cluster.migration import Result, compare


def status(*tasks: tuple[str, int]) -> dict[str, Any]:
    """Each task is its supervisor's name and its keys."""
    held = [{"worker": str(at), "state_keys": keys} for at, (_, keys) in enumerate(tasks)]
    return {
        "workers": [{"id": str(at), "supervisor": name} for at, (name, _) in enumerate(tasks)],
        "components": [{"id": AGGREGATE, "tasks": held}],
    }


def test_a_move_counts_once_two_supervisors_share_all_the_keys() -> None:
    assert is_spread(status(("a", 51), ("b", 49)), workers=2, keys=100)
    assert not is_spread(status(("a", 51), ("a", 49)), workers=2, keys=100)
    assert not is_spread(status(("a", 100), ("b", 0)), workers=2, keys=100)
    assert not is_spread(status(("a", 50), ("b", 49)), workers=2, keys=100)


def test_isobars_worst_move_meets_flinks_best() -> None:
    ours, theirs = compare(1, Result(0, 0, [0.01, 0.1]), Result(0, 0, [9, 1.5]))
    assert ours[-2:] == ["100 ms", "250 ms: met"]
    assert theirs[-2:] == ["1,500 ms (15.0x)", "20x: MISSED"]
