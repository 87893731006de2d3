"""The `simulator` benchmark: the policies on simulated clusters, under real load traces."""

from pathlib import Path
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.harness.display import megabytes, progress, table, target_table, verdict
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables

TRACES = ("nyc-taxi", "aws-elb", "worldcup98")
POLICIES = ("learned", "rates", "threshold", "static", "oracle")
MANY_NODES = 1000
MANY_COMPONENTS = 50
TARGET_DECISION_MS = 100
TARGET_LOOP_SHARE = 0.01
FIGURES = ("Mean Σ U(n)", "Objective missed", "Moves", "Cores", "Memory")


def run(options: Options) -> None:
    traces = [tables.folder(options, "load-traces") / f"{name}.csv" for name in TRACES]
    compare_policies(options, traces)
    large = simulate(options, traces[0], "learned", "--nodes", MANY_NODES)
    table(
        f"Simulated: learned on {MANY_NODES:,} nodes, under {TRACES[0]}",
        [*FIGURES, "Slowest decision"],
        [[*cells(large), f"{large['slowest_decision_ms']:.1f} ms"]],
    )
    long = simulate(options, traces[0], "learned", "--components", MANY_COMPONENTS)
    slowest = long["slowest_decision_ms"]
    share = long["loop_share_of_core"]
    decision_target = verdict(f"{TARGET_DECISION_MS} ms", slowest < TARGET_DECISION_MS)
    share_target = verdict(f"{TARGET_LOOP_SHARE:.0%}", share < TARGET_LOOP_SHARE)
    target_table(
        f"The cost of deciding for a simulated job of {MANY_COMPONENTS} components",
        [
            ["Slowest decision", f"{slowest:.1f} ms", decision_target],
            ["The loop's share of a core", f"{share:.3%}", share_target],
        ],
    )


def compare_policies(options: Options, traces: list[Path]) -> None:
    rows = []
    verdicts = []
    for trace in traces:
        found = {policy: simulate(options, trace, policy) for policy in POLICIES}
        rows += [[trace.stem, policy, *cells(result)] for policy, result in found.items()]
        learned = found["learned"]
        rates = found["rates"]
        saving = 1 - learned["cost"] / rates["cost"]
        more_missed = learned["slo_violation_fraction"] - rates["slo_violation_fraction"]
        cost = [f"{saving:.1%}", verdict("costs less", saving > 0)]
        misses = [f"{100 * more_missed:+.2f} points", verdict("no more", more_missed <= 0)]
        verdicts.append([trace.stem, *cost, *misses])
    table("Simulated: each policy on the default cluster", ["Trace", "Policy", *FIGURES], rows)
    header = ["Trace", "Σ U(n) saved", "Target", "Objective missed", "Target"]
    table("Simulated: learned relative to rates", header, verdicts)


def simulate(options: Options, trace: Path, policy: str, *flags: object) -> Any:
    progress(" ".join(map(str, ["simulating", policy, "on", trace.stem, *flags])))
    return isobar.optimizer(options, "simulate", "--trace", trace, "--policy", policy, *flags)


def cells(result: Any) -> list[str]:
    return [
        f"{result['cost']:.3f}",
        f"{result['slo_violation_fraction']:.2%}",
        f"{result['reconfigurations']:,}",
        f"{result['cores']:,.1f}",
        megabytes(result["memory_bytes"]),
    ]
