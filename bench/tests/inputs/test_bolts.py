import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from isobar_bench.inputs.topologies import BOLT_SETTINGS

OPENING = [{"conf": {}}, {"stream": "__heartbeat"}]
ACK = {"command": "ack", "id": "9"}


def replies(kind: str, argument: object, value: object = 7) -> list[Any]:
    """To a tuple of `value`, when the bolt is started as the topologies start it."""
    command = [sys.executable, "-I", str(BOLT_SETTINGS["bolts"]), kind, str(argument)]
    messages = [*OPENING, {"stream": "default", "id": "9", "tuple": [value]}]
    text = "".join(f"{json.dumps(message)}\nend\n" for message in messages)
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


def test_the_splitting_bolt_emits_each_word_and_notes_its_cpu(tmp_path: Path) -> None:
    *emits, last = replies("split", tmp_path / "cpu", "rain  sun")
    assert [emit["tuple"] for emit in emits] == [["rain"], ["sun"]]
    assert last == ACK
    assert float((tmp_path / "cpu").read_text()) > 0


def test_the_splitting_bolt_passes_a_marker_on(tmp_path: Path) -> None:
    emit, _ = replies("split", tmp_path / "cpu", 0)
    assert emit["tuple"] == [0]
