"""Starts PostgreSQL on the loopback."""

import os
import secrets
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from isobar_bench.engines.services import installed
from isobar_bench.harness import process
from isobar_bench.harness.daemons import LOOPBACK, Daemons, free_port

ROLE = "isobar"
NOBODY = 65534


@dataclass(frozen=True)
class Database:
    port: int
    password: str

    @property
    def uri(self) -> str:
        return f"postgresql://{ROLE}:{self.password}@{LOOPBACK}:{self.port}/postgres"

    def run(self, statements: str) -> None:
        process.measure([installed("psql"), "--no-psqlrc", self.uri, "--command", statements])

    def table_options(self, name: str) -> dict[str, object]:
        return {
            "connector": "jdbc",
            "url": f"jdbc:postgresql://{LOOPBACK}:{self.port}/postgres",
            "table-name": name,
            "username": ROLE,
            "password": self.password,
        }


@contextmanager
def running(settings: Sequence[str] = ()) -> Iterator[Database]:
    """It refuses to run as root, so it has a folder of its own that another user can reach."""
    programs = Path(installed("initdb")).resolve().parent
    user = NOBODY if os.getuid() == 0 else None
    database = Database(free_port(), secrets.token_hex())
    with TemporaryDirectory(prefix="isobar-postgresql-") as folder, Daemons(Path(folder)) as own:
        (own.folder / "password").write_text(database.password)
        if user is not None:
            for path in (own.folder, own.folder / "password"):
                os.chown(path, user, user)
        initdb = [str(programs / "initdb"), "--pgdata=data", f"--username={ROLE}", "--no-sync"]
        initdb += ["--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        setup = own.start("initdb", initdb, user=user)
        own.expect_exit(setup)
        if setup.child.wait() != 0:
            raise setup.failure("failed")
        address = ["-h", LOOPBACK, "-p", str(database.port)]
        postgres = [str(programs / "postgres"), "-D", "data", "-k", "", "-F", *address]
        postgres += [f"--{setting}" for setting in settings]
        server = own.start("postgresql", postgres, user=user)
        try:
            is_ready = [str(programs / "pg_isready"), "--quiet", *address]
            own.wait_for("PostgreSQL", lambda: subprocess.call(is_ready) == 0)
            yield database
        finally:
            # If it were killed, it would leave its shared memory behind.
            server.child.send_signal(signal.SIGQUIT)
            server.child.wait()
