"""The `capture` benchmark: a backlog in a database's log, beside Debezium's embedded engine."""

import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from isobar_bench.engines import isobar, mysql, postgresql
from isobar_bench.engines.debezium import Debezium
from isobar_bench.engines.isobar_live import LiveJob
from isobar_bench.harness import procfs
from isobar_bench.harness.daemons import LOOPBACK, Daemons
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import sql

TARGET = 5.0
TABLE = """
CREATE TABLE orders (id bigint PRIMARY KEY, customer int, status varchar(20), amount decimal(10, 2),
  placed {time}(3), note varchar(100));
CREATE TABLE fifty (n int); INSERT INTO fifty VALUES {numbers}
"""
SCRIPT = """
CREATE TABLE orders (id BIGINT PRIMARY KEY NOT ENFORCED, customer INT, status STRING,
  amount DECIMAL(10, 2), placed TIMESTAMP(3), note STRING) WITH ({options});
CREATE TABLE sink WITH ('connector' = 'blackhole') AS SELECT * FROM orders
"""
# Three transactions, of 50 inserts, 40 updates and 10 deletes, from the id `base` on.
ROUND = """
INSERT INTO orders SELECT base + n, MOD(base + n * 7919, 100000), 'new',
  MOD(base, 9973) / 7.0, NOW(), CONCAT('a note for the order ', base + n) FROM fifty; COMMIT;
UPDATE orders SET status = 'paid', amount = amount + 1 WHERE id BETWEEN base AND base + 39; COMMIT;
DELETE FROM orders WHERE id BETWEEN base + 20 AND base + 29; COMMIT;
"""
ROUND_CHANGES = 100
ROUND_IDS = 50


@dataclass(frozen=True)
class Source:
    name: str
    ours: Mapping[str, object]
    theirs: Mapping[str, object]
    change: Callable[[int, int], None]
    """Plays the rounds from the first id up to the second."""


def run(options: Options) -> None:
    changes = options.rows // 5 // ROUND_CHANGES * ROUND_CHANGES
    rows = []
    ratios = []
    for start in (postgresql_source, mysql_source):
        with start() as source:
            ours, theirs = compare(options, source, changes)
        ratios.append(theirs / ours)
        rates = [f"{changes / seconds:,.0f}" for seconds in (ours, theirs)]
        rows.append([source.name, *rates, f"{ratios[-1]:.1f}x"])
    header = ["Database", "isobar changes/CPU s", "Debezium changes/CPU s", "Ratio"]
    table(f"{changes:,} changes", header, rows)
    print(verdict(f"Least {min(ratios):.1f}x, target {TARGET}x", min(ratios) >= TARGET))


def compare(options: Options, source: Source, changes: int) -> tuple[float, float]:
    """The CPU seconds of each for the same changes. Debezium has been warmed by half as many."""
    ids = changes // ROUND_CHANGES * ROUND_IDS
    warming = ids // 2 // ROUND_IDS * ROUND_IDS
    ours = {**source.ours, "table-name": "orders", "scan.startup.mode": "latest-offset"}
    job = isobar.prepare(options, SCRIPT.format(options=sql.table_options(ours)))
    with Daemons(Path(mkdtemp(dir=options.scratch))) as daemons:
        progress(f"capture: {source.name}")
        debezium = Debezium(daemons, options.cache, source.theirs)
        source.change(0, warming)
        debezium.drain(warming // ROUND_IDS * ROUND_CHANGES)
        run_until(job, lambda status: status["components"][0]["backlog_rows"] is not None)
        source.change(warming, warming + ids)
        theirs = debezium.drain(changes)
    return run_until(job, lambda status: has_read(status, changes)), theirs


def has_read(status: Any, changes: int) -> bool:
    if status["rows_in"] > changes:
        raise BenchError(f"isobar has read {status['rows_in']} of {changes} changes")
    return bool(status["rows_in"] == changes)


def run_until(job: isobar.Job, holds: Callable[[Any], bool]) -> float:
    """Runs the job on its state, and stops it. Gives the CPU seconds of its process until then."""
    command = [*job.command, "--state-dir", f"{job.folder}/state", "--listen", f"{LOOPBACK}:0"]
    with Daemons(job.folder) as daemons:
        live = LiveJob(daemons, command, job.file.stem)
        daemons.wait_for(
            "the changes", lambda: (status := live.status())["components"] and holds(status)
        )
        seconds = procfs.own_cpu_seconds(live.pid)
        live.end_with(signal.SIGTERM)
    return seconds


def create_table(time_type: str) -> str:
    return TABLE.format(time=time_type, numbers=", ".join(f"({n})" for n in range(ROUND_IDS)))


def addresses(port: int, user: str, password: str) -> tuple[dict[str, object], dict[str, object]]:
    """As isobar takes them, and as Debezium does."""
    shared = {"hostname": LOOPBACK, "port": port, "password": password}
    theirs = {f"database.{key}": value for key, value in {**shared, "user": user}.items()}
    return {**shared, "username": user}, theirs


@contextmanager
def postgresql_source() -> Iterator[Source]:
    with postgresql.running(["wal_level=logical", "wal_sender_timeout=0"]) as database:
        database.run(create_table("timestamp"))
        ours, theirs = addresses(database.port, postgresql.ROLE, database.password)
        ours |= {"connector": "postgres-cdc", "database-name": "postgres", "slot.name": "isobar"}
        theirs |= {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "table.include.list": "public.orders",
        }

        def change(first: int, end: int) -> None:
            loop = f"FOR base IN {first}..{end - 1} BY {ROUND_IDS} LOOP {ROUND} END LOOP"
            database.run(f"DO $$ BEGIN {loop}; END $$")

        yield Source("PostgreSQL", ours, theirs, change)


@contextmanager
def mysql_source() -> Iterator[Source]:
    with mysql.running() as database:
        database.run(create_table("datetime"))
        loop = f"WHILE base < last DO {ROUND} SET base = base + {ROUND_IDS}; END WHILE"
        database.run(f"DELIMITER //\nCREATE PROCEDURE play(base bigint, last bigint) {loop} //")
        ours, theirs = addresses(database.port, mysql.USER, database.password)
        ours |= {"connector": "mysql-cdc", "database-name": "shop"}
        theirs |= {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.server.id": 5400,
            "table.include.list": "shop.orders",
        }
        yield Source(
            "MySQL", ours, theirs, lambda first, end: database.run(f"CALL play({first}, {end})")
        )
