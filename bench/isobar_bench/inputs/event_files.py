"""Folders of seeded JSON events, a millisecond apart, in files that are named in time order."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from isobar_bench.inputs import sql
from isobar_bench.inputs.cache import cached_path

KEYS = 10_000
FIRST_MILLISECOND = 1_700_000_000_000
COLUMNS = {"id": "BIGINT", "k": "BIGINT", "amount": "BIGINT", "page": "STRING", "ts": "TIMESTAMP"}
# Part of the cached folder's name. Raise it with any change to the files' contents.
LAYOUT_VERSION = 1


@dataclass(frozen=True)
class Events:
    """With `hot_key`, half of the rows, at random, have the key 0."""

    rows: int
    files: int = 24
    hot_key: bool = False
    seed: int = 1

    def cached_folder(self, cache: Path) -> Path:
        keys = "hot" if self.hot_key else "even"
        name = f"events-v{LAYOUT_VERSION}-{self.rows}-{self.files}-{keys}-{self.seed}"
        return cached_path(cache / name, f"{self.rows:,} events", self._write)

    def select(self, ids: range | None = None) -> str:
        """DuckDB's query for these events, or for those with the given ids."""
        if ids is None:
            ids = range(self.rows)
        key = f"bits % {KEYS}"
        if self.hot_key:
            key = f"CASE WHEN bits >> 63 = 0 THEN 0 ELSE {key} END"
        return f"""
SELECT id, ({key})::BIGINT AS k, ((bits >> 20) % 1000)::BIGINT AS amount,
  '/page/' || (bits >> 40) % 997 AS page, epoch_ms({FIRST_MILLISECOND} + id) AS ts
FROM (SELECT id, hash(id + ({self.seed}::BIGINT << 40)) AS bits
  FROM range({ids.start}, {ids.stop}) AS ids(id))"""

    def _write(self, folder: Path) -> None:
        folder.mkdir()
        with duckdb.connect() as database:
            for file in range(self.files):
                ids = range(file * self.rows // self.files, (file + 1) * self.rows // self.files)
                path = sql.escape(folder / f"part-{file:03}.json")
                database.execute(f"COPY ({self.select(ids)}) TO '{path}' (FORMAT json)")
