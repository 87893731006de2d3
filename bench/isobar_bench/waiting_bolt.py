"""A multilang bolt that waits 5 ms for each tuple, and notes when it is done with it."""

import json
import os
import sys
import time
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

WAIT_SECONDS = 0.005


def messages() -> Iterator[dict[str, Any]]:
    while text := "".join(takewhile(lambda line: line != "end\n", sys.stdin)):
        yield json.loads(text)


def send(**message: object) -> None:
    print(json.dumps(message), "end", sep="\n", flush=True)


def main() -> None:
    incoming = messages()
    next(incoming)
    send(pid=os.getpid())
    with Path(sys.argv[1], f"{os.getpid()}.times").open("w", buffering=1) as times:
        for message in incoming:
            if message["stream"] == "__heartbeat":
                send(command="sync")
                continue
            time.sleep(WAIT_SECONDS)
            print(message["tuple"][0], time.monotonic(), file=times)
            send(command="ack", id=message["id"])


if __name__ == "__main__":
    main()
