"""Random queries over random rows must end with the table that DuckDB computes in one go.

ISOBAR_SEEDS=1000:5000 tries other seeds than the usual few. The binary is the debug build.
"""

import json
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import duckdb
import pytest

from queries import TABLES, Queries

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[3] / "target")).resolve()
SEEDS = range(*map(int, os.environ.get("ISOBAR_SEEDS", "0:300").split(":")))
COLUMNS = "id INT, k INT, v INT, s STRING, ts TIMESTAMP(3)"
WATERMARK = "WATERMARK FOR ts AS ts - INTERVAL '3' SECOND"
MODES = [
    [],
    ["optimizer.policy=off", "parallelism.default=3", "batch.rows=1"],
    ["batch.rows=3", "source.rate=600", "drill.rescale-interval=5 ms"],
]


def random_rows(generator):
    """No row is behind the watermark."""

    def sometimes(value):
        return value if generator.random() > 0.15 else None

    for number in range(generator.choice([0, *[12, 25, 25] * 4])):
        yield {
            "id": number,
            "k": sometimes(generator.randint(0, 5)),
            "v": sometimes(generator.randint(-2, 9)),
            "s": sometimes(generator.choice("xyz")),
            "ts": f"2013-01-01 00:00:{number * 3 // 2 + generator.randint(0, 3):02}",
        }


@pytest.mark.parametrize("seed", SEEDS)
def test_the_final_table_is_the_batch_result(seed, tmp_path):
    batch, script, generator = duckdb.connect(), "", random.Random(seed)
    batch.execute("SET default_null_order = 'nulls_first_on_asc_last_on_desc'; SET threads = 1")
    for table in TABLES:
        rows = list(random_rows(generator))
        (tmp_path / table).write_text("".join(json.dumps(row) + "\n" for row in rows))
        batch.execute(f"CREATE TABLE {table} ({COLUMNS.replace('(3)', '')})")
        for row in rows:
            batch.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?)", list(row.values()))
        options = f"'connector' = 'filesystem', 'path' = '{table}', 'format' = 'json'"
        script += f"CREATE TABLE {table} ({COLUMNS}, {WATERMARK}) WITH ({options});\n"
    depth = seed // len(MODES) % 4
    query = Queries(seed, streaming=True).query(depth)
    (tmp_path / "query.sql").write_text(script + query)
    command = [TARGET / "debug" / "isobar", "run", "query.sql", "--format", "jsonl"]
    command += [f"--set={setting}" for setting in MODES[seed % len(MODES)]]
    environment = {**os.environ, "XDG_DATA_HOME": str(tmp_path)}

    ran = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=90
    )

    assert ran.returncode == 0, f"{query}\n{ran.stderr}"
    expected = batch.execute(Queries(seed, streaming=False).query(depth)).fetchall()
    found = [tuple(json.loads(line).values()) for line in ran.stdout.splitlines()]
    assert Counter(found) == Counter(expected), query
