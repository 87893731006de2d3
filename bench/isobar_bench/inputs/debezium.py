"""DuckDB's SQL for Debezium's messages."""

from collections.abc import Mapping

DELETED_ONE_IN = 10


def creations(query: str) -> str:
    return f"SELECT NULL AS before, created AS after, 'c' AS op FROM ({query}) created"


def changes(query: str, key: str) -> str:
    """Each row of the query creates or updates its key, except for some that delete it."""
    return f"""
SELECT before, after,
  CASE WHEN after IS NULL THEN 'd' WHEN before IS NULL THEN 'c' ELSE 'u' END AS op, ts_ms
FROM (
  SELECT ts_ms, IF(ts_ms % {DELETED_ONE_IN} = 0, NULL, version) AS after,
    LAG(after) OVER (PARTITION BY version.{key} ORDER BY ts_ms) AS before
  FROM (SELECT ROW_NUMBER() OVER () AS ts_ms, version FROM ({query}) version))
WHERE before IS NOT NULL OR after IS NOT NULL ORDER BY ts_ms"""


def final_rows(path: str, columns: Mapping[str, str], key: str) -> str:
    """What a file of `changes` leaves. Of `before`, only the key is decoded."""
    fields = ", ".join(f"{name} {kind}" for name, kind in columns.items())
    types = f"before: 'STRUCT({key} {columns[key]})', after: 'STRUCT({fields})', ts_ms: 'BIGINT'"
    return f"""
SELECT latest.* FROM (
  SELECT arg_max_null(after, ts_ms) AS latest
  FROM read_json('{path}', format = 'newline_delimited', columns = {{{types}}})
  GROUP BY COALESCE(after.{key}, before.{key}))
WHERE latest IS NOT NULL"""
