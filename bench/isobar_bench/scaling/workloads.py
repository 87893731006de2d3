"""The jobs whose scaling is measured: their inputs, their scripts and their true answers."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import duckdb

from isobar_bench.engines import duckdb_sql, isobar
from isobar_bench.harness.errors import BenchError, SkippedError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import event_files, sql
from isobar_bench.inputs.event_files import Events

WINDOW_COLUMNS = {"k": "BIGINT", "window_start": "TIMESTAMP", "n": "BIGINT", "total": "BIGINT"}
WATERMARK = "WATERMARK FOR ts AS ts - INTERVAL '1' SECOND"

Connector = Mapping[str, object]
"""The options of a table's `WITH`."""


class Medium(Enum):
    """Where a job writes. With `KAFKA` it reads a topic too, and otherwise files."""

    FILES = auto()
    BLACKHOLE = auto()
    KAFKA = auto()


@dataclass(frozen=True)
class Query:
    """`name` is that of its file in `queries/`, and `columns` are those of its result."""

    name: str
    columns: Mapping[str, str]


@dataclass(frozen=True)
class Workload:
    """`target` is the least throughput of four machines over that of one."""

    name: str
    query: Query
    inputs: Mapping[str, Events]
    medium: Medium = Medium.FILES
    target: float | None = None

    @property
    def rows(self) -> int:
        return sum(events.rows for events in self.inputs.values())

    def scaled(self, factor: float) -> "Workload":
        inputs = {
            table: replace(events, rows=max(events.files, round(events.rows * factor)))
            for table, events in self.inputs.items()
        }
        return replace(self, inputs=inputs)

    def script(self, sources: Mapping[str, Connector], sink: Connector) -> str:
        tables = [events_table(name, connector) for name, connector in sources.items()]
        tables.append(declare("sink", self.query.columns, sink))
        return f"{''.join(tables)}INSERT INTO sink\n{sql.load(self.query.name)}"


FILTER = Query("scaling-filter", event_files.COLUMNS)
WINDOW = Query("scaling-window", WINDOW_COLUMNS)
SELECTED_WINDOW = Query("scaling-selected-window", WINDOW_COLUMNS)
JOIN = Query("scaling-join", {"id": "BIGINT", "k": "BIGINT", "total": "BIGINT"})

# Each takes about 12 s on a quarter of a core.
FILTER_ROWS = 6_000_000
WINDOW_ROWS = 10_000_000
JOIN_ROWS = 1_800_000
KAFKA_ROWS = 1_800_000
WORKLOADS = (
    Workload("filter", FILTER, {"events": Events(FILTER_ROWS)}, target=3.5),
    Workload("window", WINDOW, {"events": Events(WINDOW_ROWS)}, target=3.2),
    Workload("hot-key", WINDOW, {"events": Events(WINDOW_ROWS, hot_key=True)}, target=3.0),
    Workload(
        "join",
        JOIN,
        {"events": Events(JOIN_ROWS), "others": Events(JOIN_ROWS, seed=2)},
        Medium.BLACKHOLE,
        target=2.8,
    ),
    Workload("kafka", WINDOW, {"events": Events(KAFKA_ROWS, files=1)}, Medium.KAFKA, target=3.0),
    Workload("one-file", FILTER, {"events": Events(FILTER_ROWS, files=1)}),
)
BY_NAME = {workload.name: workload for workload in WORKLOADS}


class Digest(NamedTuple):
    """Stands for a multiset of rows."""

    rows: int
    checksum: int


class FileJob:
    """A workload over files, which can be run many times. Each run must be checked."""

    def __init__(
        self, options: Options, workload: Workload, connector_tasks: int | None = None
    ) -> None:
        self.workload = workload
        self._truth = true_digest(workload)
        self._output = Path(mkdtemp(dir=options.scratch)) / "output"
        self._sources = {
            table: json_files(events.cached_folder(options.cache))
            for table, events in workload.inputs.items()
        }
        self._sink: dict[str, object] = {"connector": "blackhole"}
        if workload.medium is Medium.FILES:
            self._sink = json_files(self._output)
        if connector_tasks:
            self._sink["sink.parallelism"] = connector_tasks
            for source in self._sources.values():
                source["scan.parallelism"] = connector_tasks

    def script(self) -> str:
        return self.workload.script(self._sources, self._sink)

    def check(self, report: Mapping[str, Any]) -> None:
        """Deletes the output too, which makes room for the next run's."""
        require_counts(self.workload, report, self._truth)
        if self.workload.medium is Medium.FILES:
            # A hidden file is not committed.
            files = [path for path in self._output.glob("[!._]*") if path.is_file()]
            require_output(self.workload, files, self._truth)
            shutil.rmtree(self._output)


def chosen(options: Options, workloads: list[Workload]) -> list[Workload]:
    """Those that `--case` names, at the size that `--scale` gives."""
    named = [workload for workload in workloads if workload.name in options.cases]
    if not named:
        raise SkippedError(f"its cases are {', '.join(workload.name for workload in workloads)}")
    return [workload.scaled(options.scale) for workload in named]


def json_files(folder: Path) -> dict[str, object]:
    return {"connector": "filesystem", "path": folder, "format": "json"}


def events_table(name: str, connector: Connector) -> str:
    return declare(name, event_files.COLUMNS, connector, WATERMARK)


def declare(name: str, columns: Mapping[str, str], connector: Connector, *clauses: str) -> str:
    fields = [
        f"{column} {kind.replace('TIMESTAMP', 'TIMESTAMP(3)')}" for column, kind in columns.items()
    ]
    options = sql.table_options(connector)
    return f"CREATE TABLE {name} ({', '.join([*fields, *clauses])}) WITH ({options});\n"


def true_digest(workload: Workload) -> Digest:
    tables = ", ".join(f"{name} AS ({events.select()})" for name, events in workload.inputs.items())
    *_macros, query = duckdb_sql.translate(sql.load(workload.query.name), load_once=False)
    return digest(f"(WITH {tables} {query})", workload.query.columns)


def digest(relation: str, columns: Mapping[str, str]) -> Digest:
    values = ", ".join(f"{column}::{kind}" for column, kind in columns.items())
    query = f"SELECT COUNT(*), COALESCE(SUM(hash({values})), 0) FROM {relation}"
    with duckdb.connect() as database:
        (row,) = database.execute(query).fetchall()
    return Digest(*row)


def require_counts(workload: Workload, report: Mapping[str, Any], truth: Digest) -> None:
    isobar.require_fields(
        report, rows_in=workload.rows, rows_out=truth.rows, late_rows=0, bad_rows=0
    )


def require_output(workload: Workload, files: list[Path], truth: Digest) -> None:
    columns = workload.query.columns
    paths = ", ".join(f"'{sql.escape(path)}'" for path in files)
    relation = f"read_json([{paths}], format = 'newline_delimited', columns = {dict(columns)})"
    try:
        found = digest(relation, columns) if files else Digest(rows=0, checksum=0)
    except duckdb.Error as error:
        raise BenchError(f"the output of {workload.name} is unreadable: {error}") from error
    if found != truth:
        raise BenchError(f"the output of {workload.name} has {found}, and DuckDB's has {truth}")


def keep_report(options: Options, name: str, report: Mapping[str, Any]) -> None:
    options.reports.mkdir(parents=True, exist_ok=True)
    (options.reports / f"{name}.json").write_text(json.dumps(report, indent=1))
