"""The ready-made miners, and the public data that they are measured on."""

import gzip
from dataclasses import dataclass, field
from pathlib import Path

from isobar_bench import tables
from isobar_bench.options import Options
from isobar_bench.overload import Dial

TOPOLOGIES = Path(__file__).parents[2] / "topologies"
KDD_FEATURES = [1, 5, 6, *range(8, 12), *range(13, 21), *range(23, 42)]


@dataclass(frozen=True)
class Miner(Dial):
    topology: Path
    data: str
    settings: dict[str, object] = field(default_factory=dict)


CLUSTREAM = Miner(
    "CluStream",
    "micro-clusters",
    110,
    10,
    TOPOLOGIES / "clustream.yaml",
    "kdd99/kddcup.data_10_percent.gz",
    {"features": ",".join(map(str, KDD_FEATURES))},
)
ITEMSETS = Miner(
    "Itemsets",
    "tolerance",
    0.0001,
    0.0045,
    TOPOLOGIES / "frequent-itemsets.yaml",
    "itemsets/T10I4D100K.dat.gz",
)


def unpack(options: Options, data: str) -> Path:
    folder, name = data.split("/")
    plain = options.scratch / name.removesuffix(".gz")
    plain.write_bytes(gzip.decompress((tables.folder(options, folder) / name).read_bytes()))
    return plain
