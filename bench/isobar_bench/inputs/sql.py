"""Turns the files in `queries/` into complete SQL scripts."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from string import Template

from isobar_bench.harness.paths import BENCH
from isobar_bench.inputs.flights import WATERMARK_DELAY

FOLDER = BENCH / "queries"
QUERIES = ("filter", "tumble", "hop", "distinct")
INSERT_LINE = "INSERT INTO sink\n"


def load(name: str, **values: object) -> str:
    """The file `name`.sql, with each `${placeholder}` inside a SQL string filled in."""
    escaped = {key: escape(value) for key, value in values.items()}
    return Template((FOLDER / f"{name}.sql").read_text(encoding="utf-8")).substitute(escaped)


def escape(value: object) -> str:
    """As it is written between the quotes of a SQL string."""
    return str(value).replace("'", "''")


def table_options(options: Mapping[str, object]) -> str:
    """As they are written between the brackets of `WITH`."""
    return ", ".join(f"'{key}' = '{escape(value)}'" for key, value in options.items())


def numbers(rows: int) -> str:
    """The table `numbers`, whose column `n` counts from 1 to `rows` as fast as it is read."""
    return f"""
CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
  'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');"""


def timed(query: str, data: Path) -> str:
    """The query over the flights in `data`, writing to a blackhole table."""
    table = load("flights", path=data, watermark_hours=WATERMARK_DELAY // timedelta(hours=1))
    return f"{table}\n{load(query)}"


def bare_select(query: str, data: Path) -> str:
    """The timed script less its INSERT line, so that the result is printed."""
    before, after = timed(query, data).split(INSERT_LINE)
    return before + after
