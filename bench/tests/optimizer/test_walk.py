from itertools import pairwise

import pytest

from isobar_bench.optimizer.samples import walk

SIZES = range(1, 7)


def test_a_seed_gives_the_same_walk_through_every_size() -> None:
    points = walk.plan("seed", SIZES)
    assert points == walk.plan("seed", SIZES) != walk.plan("other", SIZES)
    assert {point.workers for point in points} == set(SIZES)
    assert all(0.1 <= point.load <= 1.4 for point in points)
    assert sum(point.load > 1.2 for point in points) == 4


def test_a_backlog_and_a_move_have_time_before_the_next_point() -> None:
    for point, following in pairwise(walk.plan("seed", range(1, 50))):
        assert following.start > point.end or point.load <= 1
        assert (following.steady > following.start) == (following.workers != point.workers)


def test_the_rates_rest_between_points() -> None:
    points = [walk.Point(1, 0.5, start=0, steady=1), walk.Point(3, 1.0, start=5, steady=6)]
    assert walk.rates(points, 1000) == pytest.approx({0: 100, 1: 500, 4.4: 100, 6: 2700, 9.4: 100})
