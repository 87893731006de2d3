"""The Nexmark queries in `topologies/nexmark`, rewritten to read a file of generated events."""

import re
from dataclasses import dataclass
from pathlib import Path

from isobar_bench.engines import isobar
from isobar_bench.harness.options import Options
from isobar_bench.harness.paths import REPOSITORY
from isobar_bench.inputs import sql

FOLDER = REPOSITORY / "topologies" / "nexmark"
QUERIES = tuple(f"q{number}" for number in range(24))
EVENTS_PER_SECOND = 10_000
# Flink is slow to hand results back, so answers are compared over fewer events. These come at a
# tenth of the rate, to span as many windows.
ANSWERED_EVENTS = 100_000


@dataclass(frozen=True)
class EventFiles:
    """The file that is timed, and the one that answers are compared over."""

    timed: Path
    answered: Path


def event_files(options: Options) -> EventFiles:
    return EventFiles(
        timed=generate_events(options, options.events, EVENTS_PER_SECOND),
        answered=generate_events(options, ANSWERED_EVENTS, EVENTS_PER_SECOND // 10),
    )


def generate_events(options: Options, events: int, rate: int) -> Path:
    script = sql.load("nexmark-events", events=events, rate=rate)
    return isobar.generate(options, script, "jsonl")


def over_file(query: str, events: Path, scratch: Path) -> str:
    def quoted(path: Path) -> str:
        return f"'{sql.escape(path)}'"

    source = f"WITH ('connector' = 'filesystem', 'path' = {quoted(events)}, 'format' = 'json')"
    script = (FOLDER / f"{query}.sql").read_text(encoding="utf-8")
    script = re.sub(r"WITH \('connector' = 'nexmark'.*\)", lambda _: source, script)
    return script.replace("'nexmark-bids'", quoted(scratch / "bids"))


def discarding(script: str) -> str:
    """With the result of its last statement going to a blackhole, unless that writes files."""
    before, _, last = script.rstrip().rpartition(";\n")
    if "INSERT INTO" in last:
        return script
    return f"{before};\nCREATE TABLE sink WITH ('connector' = 'blackhole') AS {last}"
