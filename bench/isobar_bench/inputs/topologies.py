"""The topologies that the benchmarks run, and the settings that find their Python bolts."""

import sys
from pathlib import Path

from isobar_bench.harness.paths import BENCH, REPOSITORY

WORD_COUNT = REPOSITORY / "topologies" / "word-count.yaml"
CLUSTREAM = REPOSITORY / "topologies" / "clustream.yaml"
FREQUENT_ITEMSETS = REPOSITORY / "topologies" / "frequent-itemsets.yaml"

CALIBRATION = BENCH / "topologies" / "calibration.yaml"
MULTILANG_WORD_COUNT = BENCH / "topologies" / "multilang-word-count.yaml"
ONE_BOLT = BENCH / "topologies" / "one-bolt.yaml"
THROTTLED = BENCH / "topologies" / "throttled.yaml"
WAITING = BENCH / "topologies" / "waiting.yaml"

BOLT_SETTINGS: dict[str, object] = {
    "python": sys.executable,
    "bolts": Path(__file__).resolve().with_name("bolts.py"),
}
