"""A workload that reads a backlog in one topic, and writes to another exactly once."""

from collections.abc import Mapping
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.engines.services import start_kafka, topic_options
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.display import progress
from isobar_bench.harness.options import Options
from isobar_bench.inputs import event_files
from isobar_bench.scaling import workloads
from isobar_bench.scaling.workloads import Workload

PARTITIONS = 12
# One reader and one writer keep each partition in time order.
IN_ORDER = {"optimizer.policy": "off", "parallelism.default": 1}


class KafkaJob:
    """It starts a broker of its own. Like a `FileJob`, it is run and checked many times."""

    def __init__(self, options: Options, workload: Workload, daemons: Daemons) -> None:
        self.workload = workload
        self._options = options
        self._truth = workloads.true_digest(workload)
        self._broker = start_kafka(daemons, PARTITIONS)
        self.broker_pid = daemons.pid_of("kafka")
        self._checked_runs = 0
        self._fill()

    def script(self) -> str:
        sink = self._results() | {"sink.delivery-guarantee": "exactly-once"}
        return self.workload.script({"events": self._topic("events")}, sink)

    def check(self, report: Mapping[str, Any]) -> None:
        workloads.require_counts(self.workload, report, self._truth)
        table = workloads.declare("results", self.workload.query.columns, self._results())
        committed = isobar.generate(self._options, f"{table}SELECT * FROM results", "jsonl")
        workloads.require_output(self.workload, [committed], self._truth)
        committed.unlink()
        self._checked_runs += 1

    def _fill(self) -> None:
        rows = self.workload.rows
        progress(f"Writing {rows:,} events to a topic")
        folder = self.workload.inputs["events"].cached_folder(self._options.cache)
        topic = self._topic("events")
        evenly = topic | {"sink.partitioner": "round-robin"}
        copy = workloads.events_table("files", workloads.json_files(folder))
        copy += workloads.declare("events", event_files.COLUMNS, evenly)
        copy += "INSERT INTO events SELECT * FROM files"
        isobar.run(self._options, copy, rows=rows, settings=IN_ORDER)
        # Otherwise the first timed run would meet a broker whose code is not yet compiled.
        warm_up = self.workload.script({"events": topic}, {"connector": "blackhole"})
        isobar.run(self._options, warm_up, rows=rows)

    def _results(self) -> dict[str, object]:
        return self._topic(f"results-{self._checked_runs}")

    def _topic(self, name: str) -> dict[str, object]:
        return topic_options(self._broker, name) | {"format": "json"}
