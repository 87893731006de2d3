"""The `iceberg` benchmark: the CPU of writing an Iceberg table, beside that of plain Parquet."""

import shutil
from dataclasses import dataclass, field

from isobar_bench.engines import duckdb, isobar
from isobar_bench.harness.display import table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import sql, wide_flights

TARGET = 1.3
COLUMNS = "id BIGINT, sched_dep TIMESTAMP(3), carrier STRING, dep_delay INT, fare DECIMAL(10, 2)"
QUERY = "SELECT id, sched_dep, carrier, dep_delay, CAST(fare AS DECIMAL(10, 2)) FROM flights"


@dataclass(frozen=True)
class Case:
    name: str
    parquet: dict[str, object] = field(default_factory=dict)
    iceberg: dict[str, object] = field(default_factory=dict)
    clause: str = ""
    key: str = ""


SNAPPY: dict[str, object] = {"write.parquet.compression-codec": "snappy"}
CASES = [
    Case("Appends, with Snappy", iceberg=SNAPPY),
    Case("Appends, with zstd", parquet={"parquet.compression": "ZSTD"}),
    Case("Appends to 16 partitions", iceberg=SNAPPY, clause="PARTITIONED BY (carrier)"),
    Case(
        "Upserts, against Parquet's appends", iceberg=SNAPPY, key=", PRIMARY KEY (id) NOT ENFORCED"
    ),
]


def run(options: Options) -> None:
    folder = options.scratch / "written"
    rows = []
    ratios = []
    for case in CASES:
        parquet = {"connector": "filesystem", "path": folder, "format": "parquet", **case.parquet}
        iceberg = {
            "connector": "iceberg",
            "catalog-type": "hadoop",
            "warehouse": folder,
            **case.iceberg,
        }
        plain, ours = (
            min(cpu_seconds(options, declaration) for _ in range(options.runs))
            for declaration in (
                f"({COLUMNS}) {case.clause} WITH ({sql.table_options(parquet)})",
                f"({COLUMNS}{case.key}) {case.clause} WITH ({sql.table_options(iceberg)})",
            )
        )
        ratios += [] if case.key else [ours / plain]
        rows.append([case.name, f"{plain:.2f}", f"{ours:.2f}", f"{ours / plain:.2f}x"])
    title = f"CPU seconds for {options.rows:,} flights, best of {options.runs}"
    table(title, ["Job", "Parquet", "Iceberg", "Ratio"], rows)
    print(
        verdict(f"Appends take at most {max(ratios):.2f}x, target {TARGET}x", max(ratios) <= TARGET)
    )


def cpu_seconds(options: Options, declaration: str) -> float:
    """The files must hold each row once. Those of deleted keys have no other column."""
    folder = options.scratch / "written"
    flights = wide_flights.for_isobar(wide_flights.cached_folder(options.cache, options.rows))
    script = f"{flights}CREATE TABLE sink {declaration}; INSERT INTO sink {QUERY}"
    usage = isobar.run(options, script, rows=options.rows).usage
    files = f"read_parquet('{sql.escape(folder)}/**/*.parquet', union_by_name = true)"
    counts = duckdb.fetch(
        f"SELECT COUNT(*), COUNT(DISTINCT id) FROM {files} WHERE sched_dep IS NOT NULL"
    )
    if counts != [(options.rows, options.rows)]:
        raise BenchError(f"the files hold {counts} rows and ids, and not {options.rows}")
    shutil.rmtree(folder)
    return usage.cpu_seconds
