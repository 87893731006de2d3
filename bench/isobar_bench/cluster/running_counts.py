"""A stateful job whose exact output is known, and whose seeded input flows until it is checked."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.paths import BENCH

NAME = "counts"
SCRIPT = BENCH / "queries" / "running-counts.sql"
SETTINGS = {
    "optimizer.policy": "off",
    "parallelism.default": 3,
    "execution.checkpointing.interval": "500ms",
}
ACCOUNTS = 100
ROWS_IN_A_FILE = 100
PAUSE_SECONDS = 0.1


class Row(NamedTuple):
    """`place` counts the account's rows, from 1."""

    id: int
    account: int
    place: int


class RunningCounts:
    """`folder` is where the job's paths start."""

    def __init__(self, daemons: Daemons, folder: Path) -> None:
        self._daemons = daemons
        self._folder = folder
        self._accounts: list[int] = []
        self._finished = Event()
        self._feeder = Thread(target=self._feed)

    @contextmanager
    def feeding(self) -> Iterator[None]:
        (self._folder / "payments").mkdir()
        self._feeder.start()
        try:
            yield
        finally:
            self._finish_input()

    def await_progress(self) -> None:
        """Until the job has committed a row that is written only after this call."""
        later = len(self._accounts)
        self._daemons.wait_for("new output", lambda: any(row.id >= later for row in self._output()))

    def check(self) -> int:
        """Ends the input and waits for the output, which must be exact. Gives its rows."""
        self._finish_input()
        ids = set(range(len(self._accounts)))
        # If they never come, the fault says how many are missing.
        with suppress(BenchError):
            self._daemons.wait_for("all rows", lambda: ids <= {row.id for row in self._output()})
        if fault := find_fault(self._accounts, self._output()):
            raise BenchError(f"of {len(ids):,} rows, {fault}")
        return len(ids)

    def _finish_input(self) -> None:
        self._finished.set()
        self._feeder.join()

    def _feed(self) -> None:
        generator = random.Random(1)
        unfinished = self._folder / "unfinished.csv"
        while not self._finished.wait(PAUSE_SECONDS):
            first = len(self._accounts)
            accounts = generator.choices(range(ACCOUNTS), k=ROWS_IN_A_FILE)
            self._accounts += accounts
            lines = (f"{number},{account}\n" for number, account in enumerate(accounts, first))
            unfinished.write_text("".join(lines))
            unfinished.rename(self._folder / "payments" / f"{first:09}.csv")

    def _output(self) -> list[Row]:
        files = self._folder.glob("numbered/part-*")
        lines = (line for file in files for line in file.read_text().splitlines())
        return [Row(*map(int, line.split(","))) for line in lines]


def find_fault(accounts: Sequence[int], output: Sequence[Row]) -> str | None:
    """`accounts` has that of each id. The job may have read the rows in any order."""
    expected = Counter(enumerate(accounts))
    written = Counter((row.id, row.account) for row in output)
    if written != expected:
        return f"{(expected - written).total()} are lost and {(written - expected).total()} doubled"
    counts = Counter(accounts)
    places = {(row.account, row.place) for row in output if 1 <= row.place <= counts[row.account]}
    if len(places) < len(accounts):
        return f"{len(accounts) - len(places)} have a wrong count"
    return None
