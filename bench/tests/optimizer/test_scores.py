import pytest

from isobar_bench.optimizer import healthy
from isobar_bench.optimizer.sizing.report import against_autoscalers, against_fixed
from isobar_bench.optimizer.sizing.scores import Score, capacity_errors, oracle
from isobar_bench.optimizer.sizing.service import DELAY_SECONDS, Service

CAPACITIES = {1: 100.0, 2: 200.0, 3: 190.0}


def score(machine_seconds: float, held: float = 1) -> Score:
    return Score([], held, 0, machine_seconds, 0, [])


def is_met(row: list[str]) -> bool:
    return row[-1].endswith(": met")


def test_the_oracle_takes_the_fewest_machines_that_hold_or_else_all() -> None:
    assert oracle(CAPACITIES, [0, 100, 101, 195, 500]) == [1, 1, 2, 2, 3]


def test_only_predictions_for_sizes_not_yet_run_are_scored() -> None:
    candidates = [{"shape": {"workers": workers}, "capacity": 250} for workers in (1, 2, 3)]
    report = {
        "reconfigurations": [{"at_s": 1, "from": {"workers": 1}, "to": {"workers": 2}}],
        "decisions": [
            {"at_s": 1, "candidates": candidates},
            {"at_s": 2, "candidates": candidates},
            {"at_s": 3, "candidates": [{"shape": {"workers": 3}}]},
        ],
    }
    assert capacity_errors(report, CAPACITIES) == pytest.approx([50 / 200, 60 / 190])


def test_nearness_to_the_oracle_counts_only_where_the_trace_allows_little() -> None:
    assert is_met(against_fixed(score(64), fixed=100, least=40))
    assert not is_met(against_fixed(score(70), fixed=100, least=40))
    assert is_met(against_fixed(score(70), fixed=100, least=62))
    assert not is_met(against_fixed(score(50, held=0.9), fixed=100, least=62))


def test_a_cheap_autoscaler_that_misses_is_not_the_better_one() -> None:
    rivals = {"ds2": score(50, held=0.9), "threshold": score(100)}
    row = against_autoscalers(score(80), rivals, least=40)
    assert row[0] == "Against threshold"
    assert is_met(row)
    assert not is_met(against_autoscalers(score(80, held=0.995), rivals, least=40))


def test_the_service_queues_requests_beyond_its_limit() -> None:
    with Service() as service:
        service.limit = 10
        waits = [service.admit(now) - DELAY_SECONDS for now in (1, 1, 1, 5)]
    assert waits == pytest.approx([0, 0.1, 0.2, 0])


def test_a_job_is_judged_only_if_it_is_healthy_without_the_optimizer() -> None:
    off = healthy.Outcome(held=1, cpu_seconds=1, moves=0)
    assert healthy.judge(off, healthy.Outcome(1, 1.05, 1)).endswith("met")
    assert healthy.judge(off, healthy.Outcome(1, 1.2, 1)).endswith("MISSED")
    assert healthy.judge(off, healthy.Outcome(0.9, 1, 1)).endswith("MISSED")
    assert healthy.judge(healthy.Outcome(0.5, 1, 0), off).startswith("not healthy")
