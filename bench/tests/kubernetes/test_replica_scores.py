from isobar_bench.kubernetes.scores import Score, Tick, score


def tick(seconds: float, replicas: int, measured: float, missed: float) -> Tick:
    return Tick(seconds, 0, replicas, 1, None, measured, missed)


def test_a_period_is_not_charged_with_what_came_before_it() -> None:
    ticks = [tick(10, 1, 10, 4), tick(12, 3, 12, 5), tick(14, 2, 14, 5)]
    assert score(ticks) == Score(
        seconds=4, held=0.75, replica_seconds=10, fewest_replicas=1, most_replicas=3
    )


def test_a_job_that_never_ran_did_not_hold() -> None:
    assert score([tick(0, 1, 0, 0), tick(10, 1, 0, 0)]).held == 0
