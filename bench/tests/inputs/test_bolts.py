import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from isobar_bench.inputs.topologies import BOLT_SETTINGS

INPUT = [{"conf": {}}, {"stream": "__heartbeat"}, {"stream": "default", "id": "9", "tuple": [7]}]
ACK = {"command": "ack", "id": "9"}


def replies(kind: str, argument: object) -> list[Any]:
    """To the tuple, when the bolt is started as the topologies start it."""
    command = [sys.executable, "-I", str(BOLT_SETTINGS["bolts"]), kind, str(argument)]
    text = "".join(f"{json.dumps(message)}\nend\n" for message in INPUT)
    output = subprocess.check_output(command, input=text, text=True)
    handshake, sync, *rest = map(json.loads, output.split("\nend\n")[:-1])
    assert "pid" in handshake
    assert sync == {"command": "sync"}
    return rest


def test_the_computing_bolt_passes_a_tuple_on() -> None:
    emit = {"command": "emit", "tuple": [7], "anchors": ["9"], "need_task_ids": False}
    assert replies("compute", 100) == [emit, ACK]


def test_the_waiting_bolt_notes_each_tuple(tmp_path: Path) -> None:
    assert replies("wait", tmp_path) == [ACK]
    (times,) = tmp_path.glob("*.times")
    assert times.read_text().split()[0] == "7"


def test_the_throttling_bolt_only_acks(tmp_path: Path) -> None:
    bandwidth = tmp_path / "bandwidth"
    bandwidth.write_text("1000")
    assert replies("throttle", bandwidth) == [ACK]
