"""The ready-made miners, and the public data that they are measured on."""

import gzip
from dataclasses import dataclass, field
from pathlib import Path

from isobar_bench import tables
from isobar_bench.options import Options

TOPOLOGIES = Path(__file__).parents[2] / "topologies"
KDD_FEATURES = [1, 5, 6, *range(8, 12), *range(13, 21), *range(23, 42)]


@dataclass(frozen=True)
class Miner:
    name: str
    topology: Path
    data: str
    parameter: str
    most_accurate: float
    least_accurate: float
    settings: dict[str, object] = field(default_factory=dict)

    @property
    def limits(self) -> tuple[float, float]:
        ends = self.most_accurate, self.least_accurate
        return min(ends), max(ends)

    @property
    def width(self) -> float:
        return abs(self.most_accurate - self.least_accurate)

    def starting_at(self, share: float) -> dict[str, object]:
        """The setting for a first value that gives up this share of the range."""
        return {f"initial-{self.parameter}": f"{self.value_at(share):.3g}"}

    def value_at(self, share: float) -> float:
        value = self.most_accurate + share * (self.least_accurate - self.most_accurate)
        return round(value) if isinstance(self.most_accurate, int) else value


CLUSTREAM = Miner(
    "CluStream",
    TOPOLOGIES / "clustream.yaml",
    "kdd99/kddcup.data_10_percent.gz",
    "micro-clusters",
    110,
    10,
    {"features": ",".join(map(str, KDD_FEATURES))},
)
ITEMSETS = Miner(
    "Itemsets",
    TOPOLOGIES / "frequent-itemsets.yaml",
    "itemsets/T10I4D100K.dat.gz",
    "tolerance",
    0.0001,
    0.0045,
)


def unpack(options: Options, data: str) -> Path:
    folder, name = data.split("/")
    plain = options.scratch / name.removesuffix(".gz")
    plain.write_bytes(gzip.decompress((tables.folder(options, folder) / name).read_bytes()))
    return plain
