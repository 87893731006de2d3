import json
from pathlib import Path

from isobar_bench.engines import duckdb
from isobar_bench.inputs.features import Store
from isobar_bench.peers.stores import Table, declare, in_files

COLUMNS = {"k": "BIGINT", "n": "BIGINT"}
# The tenth and the twentieth row delete the key 1.
VERSIONS = "SELECT IF(n % 10 = 0 OR n = 11, 1, 2) AS k, n FROM range(1, 22) AS numbers (n)"


def written(folder: Path, table: Table) -> list[dict[str, object]]:
    duckdb.fetch(table.duckdb_write)
    return [json.loads(line) for line in (folder / "rows").read_text().splitlines()]


def test_keyed_changes_create_update_and_delete(tmp_path: Path) -> None:
    table = in_files(tmp_path, Store(format="debezium-json", key="k"), COLUMNS, VERSIONS)
    messages = written(tmp_path, table)
    assert "".join(str(message["op"]) for message in messages) == f"c{'u' * 8}c{'u' * 8}du"
    assert messages[-2] == {"before": {"k": 1, "n": 11}, "after": None, "op": "d", "ts_ms": 20}
    assert duckdb.fetch(table.duckdb_read) == [(2, 21)]


def test_rows_without_a_key_are_creations(tmp_path: Path) -> None:
    table = in_files(tmp_path, Store(format="debezium-json"), COLUMNS, "SELECT 1 AS k, 2 AS n")
    assert written(tmp_path, table) == [{"before": None, "after": {"k": 1, "n": 2}, "op": "c"}]
    assert duckdb.fetch(table.duckdb_read) == [(1, 2)]


def test_a_declaration_has_isobars_types_and_the_stores_clauses() -> None:
    store = Store(key="k", event_time="t", options={"b": 2})
    assert declare("s", store, {"k": "VARCHAR", "t": "TIMESTAMP"}, Table({"a": 1}, "", "")) == (
        "CREATE TABLE s (`k` STRING, `t` TIMESTAMP(3), PRIMARY KEY (k) NOT ENFORCED,"
        " WATERMARK FOR t AS t) WITH ('a' = '1', 'b' = '2');\n"
    )
