"""The multilang bolts of `bench/topologies`: `bolts.py KIND ARGUMENT`.

The engine runs this file by its path under `python -I`, so it can import only the standard library.
Its memory is measured, so a bolt that needs `pathlib` or `socket` imports it for itself.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from itertools import takewhile

WAIT_SECONDS = 0.005
REQUEST_CPU_SECONDS = 0.0007

Message = dict[str, object]


def send(*messages: Message) -> None:
    sys.stdout.write("".join(f"{json.dumps(message)}\nend\n" for message in messages))
    sys.stdout.flush()


def receive() -> str:
    """The next message, or nothing at the end of the input."""
    return "".join(takewhile(lambda line: line != "end\n", sys.stdin))


def tuples() -> Iterator[tuple[str, list[object]]]:
    """The id and the values of each tuple. The handshake and heartbeats are answered here."""
    receive()
    send({"pid": os.getpid()})
    while text := receive():
        message = json.loads(text)
        if message["stream"] == "__heartbeat":
            send({"command": "sync"})
        else:
            yield message["id"], message["tuple"]


def ack(tuple_id: str) -> Message:
    return {"command": "ack", "id": tuple_id}


def burn_cpu(seconds: float) -> None:
    """By the CPU's clock, so that a tuple costs the same while the machine's speed drifts."""
    until = time.thread_time() + seconds
    digest = 1
    while time.thread_time() < until:
        for byte in range(100):
            digest = (digest * 31 + byte) % 1_000_003


def emit(tuple_id: str, values: list[object]) -> Message:
    return {"command": "emit", "tuple": values, "anchors": [tuple_id], "need_task_ids": False}


def compute(microseconds: str) -> None:
    """Passes each tuple on, after that much CPU time."""
    seconds = int(microseconds) / 1e6
    for tuple_id, values in tuples():
        if seconds:
            burn_cpu(seconds)
        send(emit(tuple_id, values), ack(tuple_id))


def pause(microseconds: str) -> None:
    """Passes each tuple on, after sleeping that long."""
    for tuple_id, values in tuples():
        time.sleep(int(microseconds) / 1e6)
        send(emit(tuple_id, values), ack(tuple_id))


def call(port: str) -> None:
    """Computes for each tuple, and passes it on once the service on the loopback has answered."""
    import socket

    with socket.socket() as service:
        service.connect(("127.0.0.1", int(port)))
        for tuple_id, values in tuples():
            burn_cpu(REQUEST_CPU_SECONDS)
            service.sendall(b"?")
            if not service.recv(1):
                sys.exit("the service hung up")
            send(emit(tuple_id, values), ack(tuple_id))


def wait(folder: str) -> None:
    """Waits for each tuple, and notes in a file in `folder` when it is done with it."""
    from pathlib import Path

    with Path(folder, f"{os.getpid()}.times").open("w", buffering=1) as times:
        for tuple_id, values in tuples():
            time.sleep(WAIT_SECONDS)
            print(values[0], time.monotonic(), file=times)
            send(ack(tuple_id))


def throttle(bandwidth_file: str) -> None:
    """Is as slow as a link. The file holds its bytes a second, and may change."""
    from pathlib import Path

    for tuple_id, values in tuples():
        bytes_per_second = float(Path(bandwidth_file).read_text())
        time.sleep(len(json.dumps(values)) / bytes_per_second)
        send(ack(tuple_id))


def split(cpu_file: str) -> None:
    """Emits each word of a line, and leaves its own CPU seconds in the file if its input ends.

    A number passes through, since the topology on Storm marks the end of a pass with one.
    """
    from pathlib import Path

    for tuple_id, (line,) in tuples():
        words = line.split() if isinstance(line, str) else [line]
        send(*(emit(tuple_id, [word]) for word in words), ack(tuple_id))
    Path(cpu_file).write_text(str(time.process_time()))


BOLTS = {bolt.__name__: bolt for bolt in (compute, pause, call, wait, throttle, split)}

if __name__ == "__main__":
    kind, argument = sys.argv[1:]
    BOLTS[kind](argument)
