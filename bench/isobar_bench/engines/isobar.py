"""Runs SQL scripts and the optimizer's commands on the isobar binary."""

import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from isobar_bench.harness import answers, process
from isobar_bench.harness.daemons import Daemon, Daemons
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options

LISTENING = re.compile(r"Listening on http://[\d.]+:(\d+)\D")


@dataclass(frozen=True)
class Job:
    """One `isobar run`, not yet started, with a folder of its own."""

    folder: Path
    file: Path
    command: list[str]
    environment: dict[str, str]


@dataclass(frozen=True)
class Outcome:
    usage: process.Usage
    report: dict[str, Any]
    output: Path

    @property
    def printed(self) -> list[Any]:
        return read_rows(self.output)


def prepare(options: Options, script: str) -> Job:
    folder = Path(mkdtemp(dir=options.scratch))
    script_file = folder / "script.sql"
    script_file.write_text(script, encoding="utf-8")
    command = [str(options.isobar), "run", str(script_file)]
    return Job(folder, script_file, command, environment(folder))


def prepare_topology(options: Options, topology: Path, settings: Mapping[str, object]) -> Job:
    folder = Path(mkdtemp(dir=options.scratch))
    command = [str(options.isobar), "run", str(topology), *flags(settings)]
    return Job(folder, topology, command, environment(folder))


def environment(folder: Path) -> dict[str, str]:
    """Keeps the optimizer's samples in `folder`: no run gains from an earlier one's, and the
    user's own stay untouched. The user's server and token are left out too."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("ISOBAR_")}
    return {**inherited, "XDG_DATA_HOME": str(folder)}


def flags(settings: Mapping[str, object]) -> list[str]:
    return [f"--set={key}={value}" for key, value in settings.items()]


def wait_for_port(daemons: Daemons, daemon: Daemon) -> int:
    """The port that a process with `--listen` says it has taken."""
    listening = daemons.wait_for(daemon.name, lambda: LISTENING.search(daemon.log.read_text()))
    return int(listening[1])


def optimizer(options: Options, *arguments: object) -> Any:
    """The JSON answer of `isobar optimizer`."""
    folder = Path(mkdtemp(dir=options.scratch))
    command = [str(options.isobar), "optimizer", *map(str, arguments), "--json"]
    process.measure(command, environment=environment(folder), stdout=folder / "answer.json")
    return json.loads((folder / "answer.json").read_bytes())


def run(
    options: Options,
    script: str,
    *,
    rows: int | None,
    settings: Mapping[str, object] | None = None,
    cpus: Collection[int] | None = None,
    stdin: Path = process.NO_INPUT,
) -> Outcome:
    """Measures a job, which must process all of its `rows`, if they are given."""
    job = prepare(options, script)
    report_file = job.folder / "report.json"
    output = job.folder / "output"
    command = [*job.command, "--report", str(report_file), "--format", "jsonl"]
    command += flags(settings or {})
    usage = process.measure(
        command, cpus=cpus, environment=job.environment, stdin=stdin, stdout=output
    )
    report = read_report(report_file, state="finished", late_rows=0, bad_rows=0)
    if rows is not None:
        require_fields(report, rows_in=rows)
    return Outcome(usage, report, output)


def least_cpu(options: Options, script: str, *, rows: int) -> process.Usage:
    usages = (run(options, script, rows=rows).usage for _ in range(options.runs))
    return min(usages, key=lambda usage: usage.cpu_seconds)


def read_rows(path: Path) -> list[Any]:
    """What a job printed with `--format jsonl`."""
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_report(path: Path, **expected: object) -> dict[str, Any]:
    try:
        report: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BenchError(f"isobar left no readable report: {error}") from error
    require_fields(report, **expected)
    return report


def require_fields(report: Mapping[str, Any], **expected: object) -> None:
    for field, value in expected.items():
        if report.get(field) != value:
            raise BenchError(f"isobar reports {field} = {report.get(field)!r}, not {value!r}")


def tasks(report: Mapping[str, Any]) -> list[Any]:
    return [task for component in report["components"] for task in component["tasks"]]


def state_bytes(report: Mapping[str, Any]) -> int:
    return sum(task["state_bytes"] for task in tasks(report))


def generate(options: Options, script: str, output_format: str) -> Path:
    """A file of the script's rows. The optimizer is off, so that they stay in order."""
    job = prepare(options, script)
    path = job.folder / f"events.{output_format}"
    command = [*job.command, "--format", output_format, "--set=optimizer.policy=off"]
    process.measure(command, environment=job.environment, stdout=path)
    return path


def answer(options: Options, script: str) -> answers.Answer:
    return answers.read(print_rows(options, script))


def print_rows(options: Options, script: str, *, stdin: Path = process.NO_INPUT) -> Path:
    """A file of the script's final rows, as JSON lines."""
    job = prepare(options, script)
    output = job.folder / "answer.jsonl"
    process.measure(
        [*job.command, "--format", "jsonl"], environment=job.environment, stdin=stdin, stdout=output
    )
    return output
