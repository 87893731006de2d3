"""Queries of one feature each, over the tables of `wide_flights`."""

import tomllib
from dataclasses import dataclass

from isobar_bench.inputs.sql import FOLDER


@dataclass(frozen=True)
class Feature:
    name: str
    sql: str
    duckdb: str | None = None
    """The same query, if DuckDB spells it otherwise."""
    has_peer: bool = True
    """Whether a batch engine can give its answer."""
    sink: str | None = None
    """The format of the files that it writes. Without one, its rows are discarded."""


def load(name: str) -> list[Feature]:
    """An entry of the file is a query, or a table of the other fields."""
    entries = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return [
        Feature(key, entry) if isinstance(entry, str) else Feature(key, **entry)
        for key, entry in entries.items()
    ]
