"""A multilang bolt that passes each tuple on: `passing_bolt.py MICROSECONDS`.

It first hashes for that much CPU time, so that a tuple costs the same while the machine's speed
drifts. It imports little, since its memory is measured.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from itertools import takewhile


def messages() -> Iterator[str]:
    while text := "".join(takewhile(lambda line: line != "end\n", sys.stdin)):
        yield text


def send(*outgoing: dict[str, object]) -> None:
    sys.stdout.write("".join(f"{json.dumps(message)}\nend\n" for message in outgoing))
    sys.stdout.flush()


def compute(seconds: float) -> None:
    until, digest = time.thread_time() + seconds, 1
    while time.thread_time() < until:
        for byte in range(100):
            digest = (digest * 31 + byte) % 1_000_003


def main() -> None:
    seconds = int(sys.argv[1]) / 1e6
    incoming = map(json.loads, messages())
    next(incoming)
    send({"pid": os.getpid()})
    for message in incoming:
        if message["stream"] == "__heartbeat":
            send({"command": "sync"})
            continue
        if seconds:
            compute(seconds)
        emit = {"command": "emit", "tuple": message["tuple"], "anchors": [message["id"]]}
        send({**emit, "need_task_ids": False}, {"command": "ack", "id": message["id"]})


if __name__ == "__main__":
    main()
