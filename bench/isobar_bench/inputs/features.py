"""Queries of one feature each, over the tables of `wide_flights`."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from isobar_bench.inputs.sql import FOLDER


@dataclass(frozen=True)
class Store:
    """A table that is made for one feature. It has the columns of the query that fills it."""

    connector: str = "filesystem"
    format: str = ""
    key: str | None = None
    event_time: str | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    """More of isobar's options."""
    rows: str = ""
    """The query that fills a source."""


@dataclass(frozen=True)
class Feature:
    name: str
    sql: str
    duckdb: str | None = None
    """The same query, if DuckDB spells it otherwise."""
    has_peer: bool = True
    """Whether a batch engine can give its answer."""
    tables: str = ""
    """More declarations for isobar. There and in `duckdb`, `$rows` is the size of the run."""
    source: Store | None = None
    """The table that it knows as `stored`."""
    sink: Store | None = None
    """Without one, its rows are discarded."""


def load(name: str) -> list[Feature]:
    entries = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return [parse(key, entry) for key, entry in entries.items()]


def parse(name: str, entry: str | dict[str, Any]) -> Feature:
    """An entry is a query or a table of fields. A store is a format of files, or such a table."""
    if isinstance(entry, str):
        return Feature(name, entry)
    stores: dict[str, Any] = {
        role: Store(format=store) if isinstance(store, str) else Store(**store)
        for role, store in entry.items()
        if role in ("source", "sink")
    }
    return Feature(name, **(entry | stores))
