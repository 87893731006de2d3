"""Emits each line of a file until it is acked, and ends when all are."""

import sys
from pathlib import Path
from typing import Any

from pystorm import Spout


class Lines(Spout):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.unread = enumerate(Path(sys.argv[1]).open(encoding="utf-8-sig"))  # noqa: SIM115
        self.unacked: dict[int, str] = {}

    def next_tuple(self) -> None:
        if numbered := next(self.unread, None):
            number, line = numbered
            self.unacked[number] = line
            self.emit([line], tup_id=number)
        elif not self.unacked:
            sys.exit(0)

    def ack(self, tup_id: int) -> None:
        del self.unacked[tup_id]

    def fail(self, tup_id: int) -> None:
        self.emit([self.unacked[tup_id]], tup_id=tup_id)


if __name__ == "__main__":
    Lines().run()
