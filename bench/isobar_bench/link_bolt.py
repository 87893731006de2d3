"""A multilang bolt that is as slow as a link. A file holds its bytes a second."""

import json
import os
import sys
import time
from pathlib import Path

from isobar_bench.waiting_bolt import messages, send


def main() -> None:
    incoming = messages()
    next(incoming)
    send(pid=os.getpid())
    for message in incoming:
        if message["stream"] == "__heartbeat":
            send(command="sync")
            continue
        time.sleep(len(json.dumps(message["tuple"])) / float(Path(sys.argv[1]).read_text()))
        send(command="ack", id=message["id"])


if __name__ == "__main__":
    main()
