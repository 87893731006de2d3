"""Programs that, like those on storm.py, send no sync after an error. An argument names one."""

import json
import os
import sys
import time


def send(**message):
    print(json.dumps(message), "end", sep="\n", flush=True)


def messages():
    """All that come after the handshake, which this answers."""
    texts = (json.loads(line) for line in sys.stdin if line != "end\n")
    next(texts)
    send(pid=os.getpid())
    return texts


def tuples():
    for message in messages():
        if message["stream"] == "__heartbeat":
            send(command="sync")
        else:
            yield message


def raising_spout():
    next(messages())
    send(command="error", msg="the queue went away")


def complaining_bolt():
    for count, tup in enumerate(tuples(), 1):
        send(command="emit", tuple=[count], need_task_ids=False)
        send(command="ack", id=tup["id"])
        send(command="error", msg="something is odd")


def slow_bolt():
    for count, _ in enumerate(tuples(), 1):
        time.sleep(0.05)
        if count == 80:
            send(command="emit", tuple=[count], need_task_ids=False)


globals()[sys.argv[1]]()
