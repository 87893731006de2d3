"""Runs one feature over one size of the flights, on isobar and on DuckDB."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from isobar_bench.engines import duckdb, duckdb_extended, isobar
from isobar_bench.harness.options import Options
from isobar_bench.harness.process import NO_INPUT
from isobar_bench.inputs import wide_flights
from isobar_bench.inputs.features import Feature, Store
from isobar_bench.peers.stores import Stores, Table, declare

T = TypeVar("T")
Rows = Iterable[Iterable[object]]


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    rows_in: int
    rows_out: int

    @property
    def seconds_a_row(self) -> float:
        return self.cpu_seconds / max(1, self.rows_in + self.rows_out)


class Trial:
    """The feature's source is filled at once, untimed, and lasts as long as `endings`."""

    def __init__(
        self, options: Options, stores: Stores, feature: Feature, rows: int, endings: ExitStack
    ) -> None:
        self._options = options
        self._stores = stores
        self._feature = feature
        folder = wide_flights.cached_folder(options.cache, rows)
        self._query = (feature.duckdb or feature.sql).replace("$rows", str(rows))
        self._tables = wide_flights.for_isobar(folder) + feature.tables.replace("$rows", str(rows))
        self._stdin = NO_INPUT
        self._views = wide_flights.for_duckdb(folder)
        self._extension = ""
        if source := feature.source:
            table, declared = endings.enter_context(self._table("stored", source, source.rows))
            self._tables += declared
            self._extension = table.extension
            self._stdin = table.stdin
            self._on_duckdb(duckdb.fetch, table.duckdb_write)
            self._views += f"CREATE VIEW stored AS {table.duckdb_read};\n"
            if not table.is_shared:
                isobar.run(options, f"{self._tables}INSERT INTO stored {source.rows}", rows=None)

    def isobar_cost(self) -> Cost:
        if self._feature.sink:
            with self._table("sink", self._feature.sink, self._query) as (_, declared):
                return self._run(f"{declared}INSERT INTO sink")
        return self._run("CREATE TABLE sink WITH ('connector' = 'blackhole') AS")

    def duckdb_seconds(self) -> float:
        timer = duckdb.statement_cpu_seconds
        if self._feature.sink:
            with self._table("sink", self._feature.sink, self._query) as (table, _):
                return self._on_duckdb(timer, "", table.duckdb_write, extension=table.extension)
        return self._on_duckdb(timer, "", f"EXPLAIN ANALYZE {self._query}")

    def isobar_rows(self) -> Rows:
        """Its answer, as the sink holds it if there is one."""
        sink = self._feature.sink
        if sink is None:
            return self._printed(self._feature.sql)
        with self._table("sink", sink, self._query) as (table, declared):
            if sink.connector == "print":
                script = f"{self._tables}{declared}INSERT INTO sink {self._feature.sql}"
                lines = isobar.print_rows(self._options, script).read_text().splitlines()
                return [line.removeprefix("+I[").removesuffix("]").split(", ") for line in lines]
            self._run(f"{declared}INSERT INTO sink")
            if sink.connector == "jdbc":
                return self._on_duckdb(duckdb.fetch, table.duckdb_read, extension=table.extension)
            return self._printed(f"{declared}SELECT * FROM sink")

    def duckdb_rows(self) -> Rows:
        """Likewise."""
        if self._feature.sink is None:
            return self._on_duckdb(duckdb.fetch, self._query)
        with self._table("sink", self._feature.sink, self._query) as (table, _):
            round_trip = f"{table.duckdb_write}; {table.duckdb_read}"
            return self._on_duckdb(duckdb.fetch, round_trip, extension=table.extension)

    def final_rows(self) -> int:
        ((count,),) = self._on_duckdb(duckdb.fetch, f"SELECT COUNT(*) FROM ({self._query})")
        return int(count)

    @contextmanager
    def _table(self, name: str, store: Store, rows: str) -> Iterator[tuple[Table, str]]:
        """An empty table for those rows, and its declaration to isobar."""
        described = self._on_duckdb(duckdb.fetch, f"DESCRIBE {rows}")
        columns = {column: kind for column, kind, *_ in described}
        with self._stores.table(store, columns, rows) as table:
            yield table, declare(name, store, columns, table)

    def _run(self, into_sink: str) -> Cost:
        script = f"{self._tables}{into_sink} {self._feature.sql}"
        outcome = isobar.run(self._options, script, rows=None, stdin=self._stdin)
        report = outcome.report
        return Cost(outcome.usage.cpu_seconds, report["rows_in"], report["rows_out"])

    def _printed(self, statements: str) -> Rows:
        printed = isobar.print_rows(self._options, self._tables + statements, stdin=self._stdin)
        return [row.values() for row in isobar.read_rows(printed)]

    def _on_duckdb(
        self, function: Callable[..., T], first: str, *rest: str, extension: str = ""
    ) -> T:
        """Calls the function with the declarations before its first argument."""
        extension = extension or self._extension
        statements = (extension + self._views + first, *rest)
        if extension:
            return duckdb_extended.call(self._options.cache, function, *statements)
        return function(*statements)
