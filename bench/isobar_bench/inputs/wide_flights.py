"""The flights with a column of each type, and two small tables to join them with."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from isobar_bench.inputs import flights
from isobar_bench.inputs.cache import cached_path
from isobar_bench.inputs.sql import escape

# Part of the cached folder's name. Raise it with any change to its contents.
LAYOUT_VERSION = 1
FLAT_COLUMNS = """
  id INT, sched_dep TIMESTAMP(3), actual_dep TIMESTAMP(3), carrier STRING, flight INT,
  tailnum STRING, origin STRING, dest STRING, dep_delay INT, arr_delay INT, air_time INT,
  distance INT"""
ADDED_COLUMNS = """
  fare DECIMAL(10, 2), speed DOUBLE, cancelled BOOLEAN, dep_date DATE, booking BIGINT,
  url STRING, details STRING, stops ARRAY<STRING>, route ROW<origin STRING, miles INT>,
  one INT, scattered TIMESTAMP(3)"""
# `booking` has a value for every four rows, and `url` and `details` one for each.
# `one` is constant, and `scattered` has the times of all the rows, in no order.
FLIGHTS = """
SELECT *,
  CAST(distance * 0.137 + id % 1000 * 0.01 AS DECIMAL(10, 2)) AS fare,
  distance / air_time * 60 AS speed,
  actual_dep IS NULL AS cancelled,
  CAST(sched_dep AS DATE) AS dep_date,
  CAST(hash(id) % ({rows} // 4) AS BIGINT) AS booking,
  'https://example.com/' || lower(origin) || '/' || dest || '?ticket=' || id AS url,
  json_object('seat', id % 40, 'crew', json_object('base', origin), 'id', id)::VARCHAR AS details,
  [origin, dest, carrier] AS stops,
  {{'origin': origin, 'miles': distance}} AS route,
  1 AS one,
  TIMESTAMP '2013-01-01' + to_seconds(CAST(id AS BIGINT) * 1000003 % {rows}) AS scattered
FROM read_csv('{csv}', header = false, columns = {{{columns}}})
"""
PLANES = """
SELECT tailnum, CAST(50 + hash(tailnum) % 300 AS INT) AS seats, MIN(carrier) AS owner
FROM flights WHERE tailnum IS NOT NULL GROUP BY tailnum
"""
BOOKINGS = """
SELECT DISTINCT booking, CAST(booking % 9 AS INT) AS passengers, 'agent-' || booking % 500 AS agent
FROM flights
"""


@dataclass(frozen=True)
class Table:
    name: str
    file: str
    columns: str
    options: str = "'format' = 'parquet'"


def timed(column: str, days: int) -> str:
    watermark = f"WATERMARK FOR {column} AS {column} - INTERVAL '{days}' DAY(3)"
    return f"{FLAT_COLUMNS}, {ADDED_COLUMNS}, {watermark}"


TABLES = (
    Table("flights", "flights.parquet", f"{FLAT_COLUMNS}, {ADDED_COLUMNS}"),
    Table("departures", "flights.parquet", timed("sched_dep", 1)),
    Table("shuffled", "flights.parquet", timed("scattered", 999)),
    Table("planes", "planes.parquet", "tailnum STRING, seats INT, owner STRING"),
    Table("bookings", "bookings.parquet", "booking BIGINT, passengers INT, agent STRING"),
    Table("flights_csv", "flights.csv", FLAT_COLUMNS, "'format' = 'csv', 'csv.null-literal' = ''"),
    Table("flights_json", "flights.json", FLAT_COLUMNS, "'format' = 'json'"),
)


def cached_folder(cache: Path, rows: int) -> Path:
    csv = flights.cached_file(cache, rows)

    def write(folder: Path) -> None:
        folder.mkdir()
        (folder / "flights.csv").hardlink_to(csv)
        query = FLIGHTS.format(rows=rows, csv=escape(csv), columns=flat_types())
        flat = ", ".join(column.split()[0] for column in FLAT_COLUMNS.split(","))
        with duckdb.connect() as database:
            database.execute(f"CREATE TABLE flights AS {query}")
            for select, name in [
                ("FROM flights", "flights.parquet"),
                (PLANES, "planes.parquet"),
                (BOOKINGS, "bookings.parquet"),
                (f"SELECT {flat} FROM flights", "flights.json"),
            ]:
                database.execute(f"COPY ({select}) TO '{escape(folder / name)}'")

    return cached_path(cache / f"wide-flights-v{LAYOUT_VERSION}-{rows}", "wide flights", write)


def flat_types() -> str:
    """As DuckDB's readers of text take them."""
    columns = (column.replace("(3)", "").split() for column in FLAT_COLUMNS.split(","))
    return ", ".join(f"'{name}': '{kind}'" for name, kind in columns)


def for_isobar(folder: Path) -> str:
    return "".join(
        f"CREATE TABLE {table.name} ({table.columns}) WITH ('connector' = 'filesystem',"
        f" 'path' = '{escape(folder / table.file)}', {table.options});\n"
        for table in TABLES
    )


def for_duckdb(folder: Path) -> str:
    readers = {
        ".parquet": "read_parquet('{path}')",
        ".csv": "read_csv('{path}', header = false, auto_detect = false, columns = {{{types}}})",
        ".json": "read_json('{path}', format = 'newline_delimited', columns = {{{types}}})",
    }
    views = []
    for table in TABLES:
        path = folder / table.file
        reader = readers[path.suffix].format(path=escape(path), types=flat_types())
        views.append(f"CREATE VIEW {table.name} AS FROM {reader};\n")
    return "".join(views)
