"""Runs streaming scripts on DuckDB, in this process, as batch queries."""

import time
from collections import Counter
from datetime import datetime
from typing import Any

import duckdb

from isobar_bench.engines import duckdb_sql
from isobar_bench.harness import answers

VERSION = duckdb.__version__


def cpu_seconds(script: str, *, load_once: bool) -> float:
    """EXPLAIN ANALYZE runs the query and discards its rows, as a blackhole does."""
    *declarations, query = duckdb_sql.translate(script, load_once=load_once)
    return statement_cpu_seconds("", ";".join([*declarations, f"EXPLAIN ANALYZE {query}"]))


def statement_cpu_seconds(untimed: str, timed: str) -> float:
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(untimed)
        started = time.process_time()
        database.execute(timed).fetchall()
        return time.process_time() - started


def fetch(statements: str) -> list[tuple[Any, ...]]:
    with duckdb.connect() as database:
        return database.execute(statements).fetchall()


def answer(script: str) -> answers.Answer:
    def as_printed(value: object) -> object:
        return value.isoformat(" ", "milliseconds") if isinstance(value, datetime) else value

    with duckdb.connect() as database:
        result = database.execute(";".join(duckdb_sql.translate(script, load_once=False)))
        names = [column[0] for column in result.description]
        rows = (zip(names, map(as_printed, row), strict=True) for row in result.fetchall())
        return Counter(tuple(sorted(row)) for row in rows)
