"""The tables that `sizing` prints for one workload on one trace."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from isobar_bench.harness.display import table, target_table, verdict
from isobar_bench.optimizer.sizing.policies import RULES
from isobar_bench.optimizer.sizing.scores import TARGET_HELD, Score

SAVING_ON_FIXED = 0.35
NEAR_ORACLE_FOR_FIXED = 0.15
SAVING_ON_AUTOSCALERS = 0.15
NEAR_ORACLE_FOR_AUTOSCALERS = 0.10
ERROR_SHARE = 0.5
HEADER = (
    "Policy",
    "Held",
    "Machine-seconds",
    "Against fixed",
    "Against the oracle",
    "Moves",
    "Capacity error",
    "Settings tried",
)


def show(title: str, scores: Mapping[str, Score], oracle: Sequence[int]) -> None:
    """`oracle` has the machines for each second."""
    least = sum(oracle)
    if "fixed" in scores:
        fixed = scores["fixed"].machine_seconds
    else:
        fixed = max(oracle) * len(oracle)
        title += (
            f" (fixed was not run, and stands for the oracle's peak of {max(oracle)} throughout)"
        )
    rows = [["oracle", "", f"{least:.0f}", change(least, fixed), "", "", "", ""]]
    rows += [
        [
            policy,
            f"{score.held:.1%}",
            f"{score.machine_seconds:.0f}",
            change(score.machine_seconds, fixed),
            change(score.machine_seconds, least),
            str(score.moves),
            describe_error(score),
            "; ".join(score.tried),
        ]
        for policy, score in scores.items()
    ]
    table(title, HEADER, rows)
    if "learned" in scores:
        target_table("The goals for learned", list(goals(scores, fixed, least)))


def goals(scores: Mapping[str, Score], fixed: float, least: float) -> Iterator[list[str]]:
    learned = scores["learned"]
    yield ["Objective held", f"{learned.held:.1%}", verdict(f"{TARGET_HELD:.0%}", learned.holds)]
    yield against_fixed(learned, fixed, least)
    if rivals := {policy: scores[policy] for policy in RULES if policy in scores}:
        yield against_autoscalers(learned, rivals, least)
    if "none" in scores:
        yield from against_no_models(learned, scores["none"])


def against_fixed(learned: Score, fixed: float, least: float) -> list[str]:
    """Being near the oracle counts only where the oracle itself leaves too little to save."""
    saving = (1 - SAVING_ON_FIXED) * fixed
    near_oracle = (1 + NEAR_ORACLE_FOR_FIXED) * least
    target = f"{SAVING_ON_FIXED:.0%} fewer"
    if near_oracle > saving:
        target = f"within {NEAR_ORACLE_FOR_FIXED:.0%} of the oracle"
    used = learned.machine_seconds
    value = f"{change(used, fixed)}, and {change(used, least)} on the oracle"
    met = learned.holds and used <= max(saving, near_oracle)
    return ["Against fixed", value, verdict(f"{target}, while it holds", met)]


def against_autoscalers(learned: Score, rivals: Mapping[str, Score], least: float) -> list[str]:
    """The better one is the cheaper of those that hold, or else the one that held longer."""
    name, rival = min(
        rivals.items(), key=lambda item: (-min(item[1].held, TARGET_HELD), item[1].machine_seconds)
    )
    most = max(
        (1 - SAVING_ON_AUTOSCALERS) * rival.machine_seconds,
        (1 + NEAR_ORACLE_FOR_AUTOSCALERS) * least,
    )
    target = (
        f"{SAVING_ON_AUTOSCALERS:.0%} fewer or within {NEAR_ORACLE_FOR_AUTOSCALERS:.0%} "
        "of the oracle, at no less time held"
    )
    used = learned.machine_seconds
    value = f"{change(used, rival.machine_seconds)}, holding {learned.held:.1%} to {rival.held:.1%}"
    return [f"Against {name}", value, verdict(target, learned.held >= rival.held and used <= most)]


def against_no_models(learned: Score, none: Score) -> Iterator[list[str]]:
    outcome = "no predictions to compare"
    if learned.capacity_errors and none.capacity_errors:
        halved = median(learned.capacity_errors) <= ERROR_SHARE * median(none.capacity_errors)
        outcome = verdict("half", halved)
    errors = f"{describe_error(learned) or 'none'} to {describe_error(none) or 'none'}"
    yield ["Capacity error, against none", errors, outcome]
    moves = f"{learned.moves} to {none.moves}"
    yield ["Moves, against none", moves, verdict("fewer", learned.moves < none.moves)]
    missed = f"{learned.missed_seconds:.1f} s to {none.missed_seconds:.1f} s"
    fewer = learned.missed_seconds < none.missed_seconds or not learned.missed_seconds
    yield ["Misses, against none", missed, verdict("fewer, or none", fewer)]


def change(ours: float, theirs: float) -> str:
    return f"{ours / theirs - 1:+.0%}"


def describe_error(score: Score) -> str:
    errors = score.capacity_errors
    return f"{median(errors):.1%} (of {len(errors)})" if errors else ""
