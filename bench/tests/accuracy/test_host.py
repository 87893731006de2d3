import os

import pytest

from isobar_bench.accuracy import host
from isobar_bench.accuracy.host import HostMonitor, has_sustained_slowdown, pinned


def test_one_slow_sample_is_no_slowdown() -> None:
    assert not has_sustained_slowdown([1, 1, 2, 1, 1, 1])
    assert has_sustained_slowdown([1, 1, 2, 2, 2, 1, 1, 1])


def test_a_core_that_is_always_slow_is_not_taken_for_usual(monkeypatch: pytest.MonkeyPatch) -> None:
    fast, *others = sorted(os.sched_getaffinity(0))
    if not others:
        pytest.skip("there is only one core")
    monkeypatch.setattr(
        host, "loop_seconds", lambda: 2 if others[-1] in os.sched_getaffinity(0) else 1
    )
    watcher = HostMonitor(0)
    assert watcher.sample() == 2
    with pinned(fast):
        assert os.sched_getaffinity(0) == {fast}
    assert watcher.fastest_core() != others[-1]
    assert watcher.sample() == 1


@pytest.mark.parametrize(
    ("spare_seconds", "speeds", "kept"),
    [
        (3600, [100, 200, 101], [100, 101]),
        (0, [100, 200], [100, 200]),
        (3600, [100, 85, 86], [86, 85]),
        (3600, [100, 115, 101, 102], [101, 102]),
    ],
)
def test_runs_at_another_speed_are_repeated_while_there_is_time(
    monkeypatch: pytest.MonkeyPatch, spare_seconds: int, speeds: list[int], kept: list[int]
) -> None:
    watcher = HostMonitor(spare_seconds)
    coming = iter(speeds)

    def run() -> int:
        seconds = next(coming)
        monkeypatch.setattr(host, "loop_seconds", lambda: seconds)
        for _ in range(host.SLOWDOWN_SAMPLES):
            watcher.sample()
        return seconds

    assert watcher.at_same_speed([run, run]) == kept
