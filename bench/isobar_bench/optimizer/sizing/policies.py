"""The policies that `sizing` compares, each as the settings to try, the thriftiest first."""

from collections.abc import Mapping
from dataclasses import dataclass

from isobar_bench.optimizer.paced.capacity import BOLT_BATCHING
from isobar_bench.optimizer.paced.cluster_job import MACHINES
from isobar_bench.optimizer.paced.jobs import PacedJob
from isobar_bench.optimizer.sizing.controllers import Controller, Tuning, ds2, threshold

RULES = {"ds2": ds2, "threshold": threshold}
LEARNED: dict[str, dict[str, object]] = {
    "learned": {},
    **{models: {"optimizer.models": models} for models in ("none", "edk", "j48")},
}
POLICIES = ("fixed", *RULES, *LEARNED)
TUNINGS = (Tuning(0.85, 2), Tuning(0.75, 3), Tuning(0.65, 5), Tuning(0.55, 10), Tuning(0.4, 20))
# Large enough to be cheap, and short enough to leave most of the objective for a backlog.
BATCHING = {"batch.rows": 8192, "batch.linger": "100ms"}


@dataclass(frozen=True)
class Attempt:
    """With `workers`, the job is pinned to them from its start, and only a controller moves it."""

    label: str
    settings: Mapping[str, object]
    workers: int | None = None
    controller: Controller | None = None


def attempts(policy: str, job: PacedJob, oracle_peak: int) -> list[Attempt]:
    if policy in LEARNED:
        return [Attempt("", LEARNED[policy])]
    batching = {**BATCHING, **(BOLT_BATCHING if job.bolts_per_worker else {})}
    if policy in RULES:
        settings = {"optimizer.policy": "rates", **batching}
        return [
            Attempt(str(tuning), settings, 1, Controller(RULES[policy], tuning))
            for tuning in TUNINGS
        ]
    settings = {"optimizer.policy": "off", **batching}
    return [
        Attempt(f"{workers} workers", {**settings, "topology.workers": workers}, workers)
        for workers in range(oracle_peak, MACHINES + 1)
    ]
