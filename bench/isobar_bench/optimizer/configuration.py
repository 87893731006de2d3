"""A fixed configuration of a job."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from isobar_bench.harness.errors import BenchError


@dataclass(frozen=True)
class Configuration:
    executors: Mapping[str, int]
    batch_rows: int
    linger_ms: int
    workers: int = 1

    def __str__(self) -> str:
        """As `optimizer.candidates` takes it."""
        batching = {"batch.rows": self.batch_rows, "batch.linger": f"{self.linger_ms}ms"}
        parts = {"workers": self.workers, **self.executors, **batching}
        return ",".join(f"{key}={value}" for key, value in parts.items())

    def settings(self) -> dict[str, object]:
        return {
            "optimizer.policy": "off",
            "optimizer.candidates": self,
            "topology.workers": self.workers,
            "resources.min-workers": self.workers,
        }

    def require(self, shape: Any) -> None:
        """A run counts as this configuration's only if its report has this shape."""
        executors = {name: shape["executors"].get(name, 0) for name in self.executors}
        actual = Configuration(executors, shape["batch_rows"], shape["linger_ms"], shape["workers"])
        if actual != self:
            raise BenchError(f"the job was fixed at {self}, but ran at {actual}")
