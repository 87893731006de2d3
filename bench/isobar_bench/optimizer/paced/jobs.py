"""Describes a job that reads generators and writes to a blackhole, in SQL or as a Python bolt."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from isobar_bench.engines import isobar
from isobar_bench.harness.options import Options
from isobar_bench.inputs import topologies, traces
from isobar_bench.scaling.workloads import declare

BOLT = "work"
# More rows than any run reads.
ENDLESS = 10**12
# A generator's times are in order. With a longer delay, rows would pile up and pass in bursts.
WATERMARK = "WATERMARK FOR ts AS ts - INTERVAL '0.001' SECOND"


@dataclass(frozen=True)
class PacedJob:
    """Without a `script` it is the topology of one bolt, with `bolts_per_worker` subprocesses."""

    script: str | None = None
    parameters: Mapping[str, object] = field(default_factory=dict)
    sources: int = 1
    bolts_per_worker: int = 0

    def file(self, options: Options) -> Path:
        if self.script is None:
            return topologies.ONE_BOLT
        return isobar.prepare(options, self.script).file

    def executors(self, workers: int) -> dict[str, int]:
        """Those that do not follow the workers by themselves."""
        return {BOLT: workers * self.bolts_per_worker} if self.bolts_per_worker else {}

    def pace(self, options: Options, rates: Mapping[float, float]) -> dict[str, object]:
        """`rates` has the rows a second, over all sources, from each time on."""
        points = {f"{seconds:.3f}": rate for seconds, rate in rates.items()}
        file = traces.write(options.scratch / "pace.csv", points)
        return traces.settings(file, peak=round(max(rates.values()) / self.sources))


def sql_job(query: str, *tables: str) -> PacedJob:
    sink = "CREATE TABLE sink WITH ('connector' = 'blackhole') AS"
    return PacedJob(f"{''.join(tables)}{sink}\n{query};\n", sources=len(tables))


def bolt_job(kind: str, argument: int, per_worker: int = 1) -> PacedJob:
    """`kind` and `argument` are those of `inputs/bolts.py`."""
    parameters = {**topologies.BOLT_SETTINGS, "kind": kind, "argument": argument}
    return PacedJob(parameters=parameters, bolts_per_worker=per_worker)


def generator(name: str, *, keys: int | None, timed: bool = False) -> str:
    """A table of a key `k`, an `amount` under a million, a `tag` of 16 characters and perhaps `ts`.

    Without a number of `keys`, they count up from 0.
    """
    columns = {"k": "BIGINT", "amount": "BIGINT", "tag": "STRING"}
    connector: dict[str, object] = {
        "connector": "datagen",
        "fields.amount.min": 0,
        "fields.amount.max": 999_999,
        "fields.tag.length": 16,
    }
    if keys is None:
        connector |= {"fields.k.kind": "sequence", "fields.k.start": 0, "fields.k.end": ENDLESS}
    else:
        connector |= {"fields.k.min": 0, "fields.k.max": keys - 1}
    if timed:
        return declare(name, {**columns, "ts": "TIMESTAMP"}, connector, WATERMARK)
    return declare(name, columns, connector)


def digest(text: str, rounds: int) -> str:
    """An expression that costs CPU in proportion to `rounds`."""
    return "SHA512(" * rounds + text + ")" * rounds
