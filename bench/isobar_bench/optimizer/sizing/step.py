"""The `step` benchmark: a tenfold step in the load, and then a noisy neighbour at that load."""

from dataclasses import dataclass

from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import SkippedError
from isobar_bench.harness.options import Options
from isobar_bench.optimizer.sizing import playback, scores, workloads
from isobar_bench.optimizer.sizing.playback import Playback
from isobar_bench.optimizer.sizing.policies import LEARNED, Attempt
from isobar_bench.optimizer.sizing.workloads import Workload

FACTOR = 10
# The step goes up to the capacity of this many machines.
STEP_MACHINES = 4
STEP_AT_SECONDS = 10
PHASE_SECONDS = 20
TARGET_MOVES = 2
BUSY_LOOP = ("sh", "-c", "while :; do :; done")
HEADER = ("Workload", "Policy", "After", "Moves", "Missed", "Machine-seconds", "Ends on", "Target")


@dataclass(frozen=True)
class Phase:
    moves: int
    missed_seconds: float
    machine_seconds: float
    last_machines: int

    def cells(self) -> list[str]:
        return [
            str(self.moves),
            f"{self.missed_seconds:.1f} s",
            f"{self.machine_seconds:.0f}",
            str(self.last_machines),
        ]


def run(options: Options) -> None:
    policies = [policy for policy in LEARNED if policy in (options.policies or ["learned"])]
    if not policies:
        raise SkippedError(f"its policies are {', '.join(LEARNED)}")
    rows = []
    for name in options.workloads:
        with workloads.prepare(options, name) as workload:
            for policy in policies:
                step, noise = measure(options, workload, policy)
                progress(f"step: {name}, {policy}: {step.moves} moves, and then {noise.moves}")
                target = verdict(f"{TARGET_MOVES} moves", step.moves <= TARGET_MOVES)
                rows.append([name, policy, "the step", *step.cells(), target])
                rows.append([name, policy, "a neighbour", *noise.cells(), ""])
    title = f"The {PHASE_SECONDS} s after a tenfold step, and after a busy loop joins one machine"
    table(title, HEADER, rows)


def measure(options: Options, workload: Workload, policy: str) -> tuple[Phase, Phase]:
    high = workload.capacities[STEP_MACHINES]
    rates = {0.0: high / FACTOR, STEP_AT_SECONDS: high}
    name = f"{workload.name}-{policy}"
    with playback.start(options, workload, name, Attempt("", LEARNED[policy]), rates) as played:
        played.play_until(STEP_AT_SECONDS)
        step = play_phase(played)
        with Daemons(options.scratch) as daemons:
            neighbour = daemons.start("neighbour", played.meter.in_use()[0].confine(BUSY_LOOP))
            played.meter.residents.add(neighbour.child.pid)
            return step, play_phase(played)


def play_phase(played: Playback) -> Phase:
    moves = scores.decisions_carried_out(played.report)
    missed_seconds = played.missed_seconds
    machine_seconds = played.machine_seconds
    played.play_until(played.ticks[-1].seconds + PHASE_SECONDS)
    return Phase(
        moves=scores.decisions_carried_out(played.report) - moves,
        missed_seconds=played.missed_seconds - missed_seconds,
        machine_seconds=played.machine_seconds - machine_seconds,
        last_machines=played.ticks[-1].machines,
    )
