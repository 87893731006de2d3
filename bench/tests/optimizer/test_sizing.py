import pytest

from isobar_bench.harness.footprint import Footprint
from isobar_bench.optimizer.sizing.benchmark import (
    TimeBudget,
    compare_finalists,
    first_that_holds,
    in_turns,
)
from isobar_bench.optimizer.sizing.report import SteadyResult, TraceResult, against_fixed, ranked
from isobar_bench.optimizer.sizing.trial import (
    Trial,
    executors,
    held_between,
    mean_over_time,
    pooled,
    ratio_error,
)


def trial(name: object, *, cores: float = 1, held: float = 1) -> Trial:
    return Trial(str(name), Footprint(10, 10 * cores, 2**28), 1, 1, held, 1000)


def test_cost_weighs_two_cores_and_a_gibibyte_alike() -> None:
    assert trial("any", cores=1).cost == 0.25 + 0.125


def test_a_cheap_configuration_that_misses_ranks_after_those_that_hold() -> None:
    grid = [
        trial("misses", cores=0.1, held=0.98),
        trial("dear"),
        trial("cheap", cores=0.5, held=0.99),
    ]
    assert [entry.sizing for entry in ranked(grid)] == ["cheap", "dear", "misses"]


@pytest.mark.parametrize(("spare", "chosen"), [(60, "c"), (30, "b"), (0, "a")])
def test_the_next_cheapest_is_tried_while_there_is_time(spare: int, chosen: str) -> None:
    def run_trial(name: object, _may_give_up: bool) -> Trial:
        return trial(name, held=0.5 if name in ("a", "b") else 1)

    assert first_that_holds(["a", "b", "c", "d"], run_trial, TimeBudget(spare), 30).sizing == chosen


def test_taking_turns_cancels_a_steady_drift() -> None:
    slowness = iter([1, 2, 3, 4])
    one, other = in_turns(["a", "b"], lambda name: trial(name, cores=next(slowness)), 2)
    assert (one.sizing, one.used.cores, other.sizing, other.used.cores) == ("a", 2.5, "b", 2.5)
    assert one.costs == (0.375, 1.125)


def test_a_ratios_error_leaves_out_what_both_sides_of_a_round_share() -> None:
    ours = pooled([trial("ours", cores=0.5), trial("ours", cores=1.5)])
    twice = pooled([trial("twice", cores=1.5), trial("twice", cores=3.5)])
    level = pooled([trial("level", cores=0.5), trial("level", cores=0.5)])
    assert ratio_error(ours, twice) == 0
    assert ratio_error(ours, level) == pytest.approx(0.5)
    assert ratio_error(ours, trial("once")) is None


def test_the_grids_best_is_the_cheapest_finalist_that_still_holds() -> None:
    finalists = [trial("misses", cores=0.1, held=0.9), trial("dear", cores=2), trial("cheap")]
    steady = SteadyResult(1000, trial("learned"), finalists, [trial("screened", cores=0.5)])
    assert [entry.sizing for entry in steady.grid] == ["cheap", "dear", "screened", "misses"]


def test_finalists_that_all_miss_give_way_to_the_next() -> None:
    def run_trial(name: object) -> Trial:
        return trial(name, cores=2, held=0.5 if name in ("a", "b") else 1)

    best, *_ = compare_finalists(1000, [trial(name) for name in "abcde"], run_trial, 3).grid
    assert (best.sizing, best.used.cores) == ("c", 2)


def test_no_saving_is_claimed_against_a_configuration_that_missed() -> None:
    replay = TraceResult(trial("learned", cores=0.5), trial("rates"), trial("fixed", held=0.9))
    assert not any("%" in cell for cell in against_fixed(replay))


def test_misses_in_the_warm_up_do_not_count() -> None:
    first = {"objective_held": 0.5, "elapsed_seconds": 4}
    assert held_between(first, {"objective_held": 0.625, "elapsed_seconds": 8}) == 0.75


def test_executors_are_averaged_over_time_and_fused_ones_count_once() -> None:
    status = {
        "elapsed_seconds": 12,
        "reconfigurations": [
            {"at_s": 1, "from": {"executors": {"a": 9, "b": 9}}},
            {"at_s": 4, "from": {"executors": {"a": 2, "b": 4}}},
        ],
        "shape": {"executors": {"a": 1, "b": 1}, "fused": ["b"]},
    }
    assert mean_over_time(status, 2, executors) == (2 * 6 + 8 * 1) / 10
