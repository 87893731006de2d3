"""The table that a feature reads or writes, on each engine: in files, a pipe or a service."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from isobar_bench.engines import duckdb, duckdb_extended, postgresql, services
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.options import Options
from isobar_bench.harness.process import NO_INPUT
from isobar_bench.inputs import debezium, sql
from isobar_bench.inputs.features import Store

ISOBAR_TYPES = {"VARCHAR": "STRING", "TIMESTAMP": "TIMESTAMP(3)"}


@dataclass(frozen=True)
class Table:
    """It starts empty."""

    isobar_options: Mapping[str, object]
    duckdb_read: str
    duckdb_write: str
    extension: str = ""
    """The statements that load the extension that DuckDB needs, if it needs one."""
    is_shared: bool = True
    """Whether isobar reads what DuckDB wrote."""
    stdin: Path = NO_INPUT


def declare(name: str, store: Store, columns: Mapping[str, str], table: Table) -> str:
    """To isobar. The columns have DuckDB's types."""
    parts = [f"`{column}` {ISOBAR_TYPES.get(kind, kind)}" for column, kind in columns.items()]
    if store.key:
        parts.append(f"PRIMARY KEY ({store.key}) NOT ENFORCED")
    if store.event_time:
        parts.append(f"WATERMARK FOR {store.event_time} AS {store.event_time}")
    options = sql.table_options({**table.isobar_options, **store.options})
    return f"CREATE TABLE {name} ({', '.join(parts)}) WITH ({options});\n"


class Stores:
    """Starts each server when it is first needed. They end with `endings`."""

    def __init__(self, options: Options, endings: ExitStack) -> None:
        self._options = options
        self._endings = endings
        self._daemons = endings.enter_context(Daemons(options.scratch))
        self._numbers = count()

    @contextmanager
    def table(self, store: Store, columns: Mapping[str, str], rows: str) -> Iterator[Table]:
        """A new table, for the rows of that query."""
        name = f"stored_{next(self._numbers)}"
        folder = self._options.scratch / name
        folder.mkdir()
        match store.connector:
            case "jdbc":
                with self._in_postgresql(name, store, columns, rows) as table:
                    yield table
            case "kafka" | "upsert-kafka":
                yield self._in_kafka(folder, store, columns, rows)
            case "s3":
                # DuckDB gets a file on the disk.
                file = in_files(folder, store, columns, rows)
                options = {**file.isobar_options, "path": f"{self._bucket}/{name}"}
                yield replace(file, isobar_options=options, is_shared=False)
            case "stdin":
                options = {"connector": "stdin", "format": store.format}
                file = in_files(folder, store, columns, rows)
                yield replace(file, isobar_options=options, stdin=folder / "rows")
            case "print":
                file = in_files(folder, replace(store, format="csv"), columns, rows)
                as_text = f"SELECT COLUMNS(*)::VARCHAR {file.duckdb_read}"
                yield Table({"connector": "print"}, as_text, file.duckdb_write)
            case _ if store.format == "avro":
                yield self._in_avro_file(folder, store, columns, rows)
            case _:
                yield in_files(folder, store, columns, rows)
        shutil.rmtree(folder)

    @contextmanager
    def _in_postgresql(
        self, name: str, store: Store, columns: Mapping[str, str], rows: str
    ) -> Iterator[Table]:
        cache = self._options.cache
        attach = duckdb_extended.load(cache, "postgres_scanner")
        attach += f"ATTACH '{self._database.uri}' AS pg (TYPE postgres);\n"
        fields = ", ".join(f"{column} {kind}" for column, kind in columns.items())
        key = f", PRIMARY KEY ({store.key})" if store.key else ""
        staged = f"{name}_staged"
        create = f"CREATE TABLE pg.{name} ({fields}{key}); CREATE TABLE pg.{staged} ({fields})"
        duckdb_extended.call(cache, duckdb.fetch, attach + create)
        write = f"INSERT INTO pg.{name} {rows};"
        if store.key:
            # DuckDB copies in bulk, and leaves the merging to the server.
            updates = ", ".join(f"{column} = excluded.{column}" for column in columns)
            merge = f"INSERT INTO {name} TABLE {staged} ON CONFLICT ({store.key}) DO UPDATE"
            write = f"INSERT INTO pg.{staged} {rows};"
            write += f"CALL postgres_execute('pg', '{merge} SET {updates}');"
        # DuckDB divides a scan, and plans a join, by the server's statistics.
        write += f"CALL postgres_execute('pg', 'ANALYZE {name}')"
        yield Table(self._database.table_options(name), f"FROM pg.{name}", write, attach)
        drop = f"DROP TABLE pg.{name}; DROP TABLE pg.{staged}"
        duckdb_extended.call(cache, duckdb.fetch, attach + drop)

    def _in_kafka(self, folder: Path, store: Store, columns: Mapping[str, str], rows: str) -> Table:
        """DuckDB has no Kafka and no Protobuf, so it gets an Avro file of the same rows."""
        options = services.topic_options(self._broker, folder.name)
        if store.connector == "upsert-kafka":
            options |= {"connector": store.connector, "key.format": store.format}
        options["value.format" if store.key else "format"] = store.format
        if store.format.endswith("-confluent"):
            options[f"{store.format}.url"] = self._registry
        file = self._in_avro_file(folder, store, columns, rows)
        return replace(file, isobar_options=options, is_shared=False)

    def _in_avro_file(
        self, folder: Path, store: Store, columns: Mapping[str, str], rows: str
    ) -> Table:
        file = in_files(folder, replace(store, format="avro"), columns, rows)
        return replace(file, extension=duckdb_extended.load(self._options.cache, "avro"))

    @cached_property
    def _database(self) -> postgresql.Database:
        return self._endings.enter_context(postgresql.running())

    @cached_property
    def _broker(self) -> str:
        return services.start_kafka(self._daemons, partitions=1)

    @cached_property
    def _bucket(self) -> str:
        """isobar inherits the variables that lead to it."""
        os.environ.update(services.start_s3(self._daemons))
        return "s3://bench"

    @cached_property
    def _registry(self) -> str:
        return services.start_schema_registry(self._daemons)


def in_files(folder: Path, store: Store, columns: Mapping[str, str], rows: str) -> Table:
    path = sql.escape(folder / "rows")
    file_format = store.format.removeprefix("debezium-")
    read = f"FROM read_{file_format}('{path}')"
    if store.format == "debezium-json" and store.key:
        rows = debezium.changes(rows, store.key)
        read = debezium.final_rows(path, columns, store.key)
    elif store.format == "debezium-json":
        rows = debezium.creations(rows)
        read = f"SELECT after.* {read}"
    options = {"connector": "filesystem", "path": folder, "format": store.format}
    if store.format == "raw":
        read = f"FROM read_csv('{path}', header = false, delim = '|', quote = '')"
        return Table(
            options, read, f"COPY ({rows}) TO '{path}' (FORMAT csv, HEADER false, QUOTE '')"
        )
    return Table(options, read, f"COPY ({rows}) TO '{path}' (FORMAT {file_format})")
