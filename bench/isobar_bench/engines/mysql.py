"""Starts MySQL on the loopback, with the database `shop`."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from isobar_bench.engines.services import installed
from isobar_bench.harness import process
from isobar_bench.harness.daemons import LOOPBACK, Daemons, free_port, is_listening

USER = "isobar"
SETTINGS = (
    "--no-defaults --user=root --mysqlx=OFF --gtid-mode=ON --enforce-gtid-consistency=ON "
    "--innodb-flush-log-at-trx-commit=2 --sync-binlog=0 --net-write-timeout=3600"
)


@dataclass(frozen=True)
class Database:
    port: int
    password: str
    client: str

    def run(self, statements: str, database: str = "shop") -> None:
        address = [f"--host={LOOPBACK}", f"--port={self.port}", "--user=root"]
        process.measure([self.client, "--no-defaults", *address, database, "-e", statements])


@contextmanager
def running() -> Iterator[Database]:
    database = Database(free_port(), secrets.token_hex(), installed("mysql"))
    with TemporaryDirectory(prefix="isobar-mysql-") as folder, Daemons(Path(folder)) as own:
        server = [installed("mysqld"), *SETTINGS.split(), f"--datadir={folder}/data"]
        process.measure([*server, "--initialize-insecure"])
        address = [f"--bind-address={LOOPBACK}", f"--port={database.port}", "--socket=socket"]
        own.start("mysql", [*server, *address])
        own.wait_for("MySQL", lambda: is_listening(database.port))
        user = f"CREATE USER {USER} IDENTIFIED BY '{database.password}'"
        database.run(f"CREATE DATABASE shop; {user}; GRANT ALL ON *.* TO {USER}", "mysql")
        yield database
