"""The ready-made miners, and the public data that they are measured on."""

import gzip
from dataclasses import dataclass, field
from pathlib import Path

from isobar_bench.accuracy.overload import AccuracyParameter
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables, topologies

KDD_FEATURES = [1, 5, 6, *range(8, 12), *range(13, 21), *range(23, 42)]


@dataclass(frozen=True)
class Miner(AccuracyParameter):
    topology: Path
    data: str
    settings: dict[str, object] = field(default_factory=dict)


CLUSTREAM = Miner(
    job_name="CluStream",
    name="micro-clusters",
    most_accurate=110,
    least_accurate=10,
    topology=topologies.CLUSTREAM,
    data="kdd99/kddcup.data_10_percent.gz",
    settings={"features": ",".join(map(str, KDD_FEATURES))},
)
ITEMSETS = Miner(
    job_name="Itemsets",
    name="tolerance",
    most_accurate=0.0001,
    least_accurate=0.0045,
    topology=topologies.FREQUENT_ITEMSETS,
    data="itemsets/T10I4D100K.dat.gz",
)


def unpack(options: Options, data: str) -> Path:
    folder, name = data.split("/")
    plain = options.scratch / name.removesuffix(".gz")
    plain.write_bytes(gzip.decompress((tables.folder(options, folder) / name).read_bytes()))
    return plain
