import pytest

from isobar_bench.optimizer.sizing.controllers import Controller, Reading, Tuning, ds2, threshold


def reading(
    seconds: float, *, busy: float = 0, cpu: float = 0, backlog: int = 0, executors: int = 2
) -> Reading:
    """Of two workers that read 100 rows a second."""
    report = {
        "shape": {"workers": 2},
        "rows_in": 100 * seconds,
        "due_per_second": 100,
        "backlog_rows": backlog,
        "components": [{"executors": executors, "busy_seconds": busy, "cpu_seconds": cpu}],
    }
    return Reading(seconds, report, cpu)


def test_ds2_sizes_for_the_arrivals_and_for_draining_the_backlog() -> None:
    assert ds2(reading(0), reading(1, busy=1), 0.5) == pytest.approx(2)
    assert ds2(reading(0), reading(1, busy=1, backlog=200), 0.5) == pytest.approx(4)


def test_ds2_fits_several_waiting_executors_on_a_worker_as_far_as_its_cpu_allows() -> None:
    assert ds2(reading(0), reading(1, busy=4, executors=8), 1) == pytest.approx(1)
    assert ds2(reading(0), reading(1, busy=4, cpu=0.5, executors=8), 1) == pytest.approx(2)


def test_the_threshold_scales_by_the_ratio_to_its_target_beyond_a_tolerance() -> None:
    assert threshold(reading(0), reading(1, cpu=0.5), 0.5) == 4
    assert threshold(reading(0), reading(1, cpu=0.26), 0.5) == 2


def test_a_controller_grows_at_once_within_the_cluster() -> None:
    controller = Controller(lambda *_: 40, Tuning(1, hold_seconds=10))
    assert [controller.decide(reading(at)) for at in (0, 0.5, 1)] == [None, None, 6]


def test_a_controller_shrinks_only_after_its_wait() -> None:
    needs = iter([2, 1, 1, 1])
    controller = Controller(lambda *_: next(needs), Tuning(1, hold_seconds=2))
    assert [controller.decide(reading(at)) for at in range(5)] == [None, None, None, None, 1]
