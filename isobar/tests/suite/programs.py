"""Spouts and bolts for the tests, written with pystorm. The first argument names one."""

import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

from pystorm import BatchingBolt, Bolt, Spout


def note(file, *values):
    with Path(file).open("a") as out:
        print(*values, file=out)


def first_time(name):
    """True for one caller, among all processes and their restarts."""
    try:
        Path(f"{name}.once").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


class Numbers(Spout):
    """Emits `count` numbers with ids of every JSON type, and ends once all are acked."""

    def initialize(self, conf, context):
        acked = Path("acked").read_text().split() if Path("acked").exists() else []
        self.left = [n for n in range(conf["count"]) if str(n) not in acked]
        self.unacked = {}

    def send(self, n):
        tup_id = [n, str(n), {"n": n}][n % 3]
        self.unacked[json.dumps(tup_id)] = n
        assert self.emit([n], tup_id=tup_id, need_task_ids=True)

    def next_tuple(self):
        if len(self.left) == self.storm_conf.get("crash.with") and first_time("spout"):
            raise OSError("the queue went away")
        if self.left:
            self.send(self.left.pop(0))
            note("pending", len(self.unacked))
        elif not self.unacked:
            sys.exit(0)

    def ack(self, tup_id):
        note("acked", self.unacked.pop(json.dumps(tup_id)))

    def fail(self, tup_id):
        note("failed", self.unacked[json.dumps(tup_id)])
        self.send(self.unacked[json.dumps(tup_id)])

    def deactivate(self):
        note("deactivated")


class Broken(Spout):
    def next_tuple(self):
        raise OSError(os.environ["REASON"])


class Relay(Bolt):
    """Passes tuples on, but does to some numbers, once, what `mischief` says."""

    auto_ack = False

    def initialize(self, conf, context):
        note(f"{self.component_name}.pids", os.getpid())

    def process(self, tup):
        deed = self.storm_conf.get("mischief", {}).get(str(tup.values[0]))
        if deed == "poison":
            os._exit(3)
        if deed and not first_time(f"{self.component_name}-{tup.values[0]}"):
            deed = None
        if deed == "fail":
            return self.fail(tup)
        if deed == "forget":
            return None
        if deed == "raise":
            raise ValueError("no good")
        if deed == "kill":
            os.write(2, b"my last words\n")
            os.kill(os.getpid(), 9)
        if deed == "rubbish":
            os.write(1, b"debugging\n")
        if deed in ("hang", "rubbish"):
            time.sleep(600)
        time.sleep(self.storm_conf.get("wait.ms", 0) / 1000)
        note(self.component_name, tup.values[0])
        self.emit(list(tup.values), need_task_ids=True)
        return self.ack(tup)


class Count(Bolt):
    """Storm's own word counter, which emits its counts at each tick."""

    def initialize(self, conf, context):
        self.counts = Counter()

    def process(self, tup):
        self.counts[tup.values.word] += 1

    def process_tick(self, tup):
        for word, count in self.counts.items():
            self.emit([word, count])


class Sum(BatchingBolt):
    def process_batch(self, key, tups):
        self.emit([sum(tup.values[0] for tup in tups)])


class Router(Bolt):
    def process(self, tup):
        tasks = sorted(int(t) for t, c in self.context["task->component"].items() if c == "who")
        n = tup.values[0]
        self.emit([n], stream="chosen", direct_task=tasks[n % len(tasks)])
        if n == 0:
            self.emit([{"é": [None, 1.5]}, 10**30, None], stream="odd")


class Who(Bolt):
    def process(self, tup):
        self.emit([tup.values[0], self.task_id])


class Detail(Bolt):
    """Waits as many milliseconds a tuple as its parameter says, until there is a file `quick`."""

    def process(self, tup):
        if tup.stream == "__adaptation":
            self.detail = tup.values[0]
            note(f"told-{self.task_id}", round(self.detail))
            return
        time.sleep(0 if Path("quick").exists() else self.detail / 1000)
        note("done", tup.values[0])


class Hog(Bolt):
    def process(self, tup):
        self.held = b"x" * (300 << 20)
        while time.process_time() < 2:
            pass
        self.emit([sorted(name for name in os.environ if name.startswith("ISOBAR_"))])
        time.sleep(self.storm_conf.get("wait.ms", 0) / 1000)


globals()[sys.argv[1]]().run()
