import os
import subprocess
import sys

from isobar_bench.harness.footprint import FootprintMeter, tree

BURN = "import time\nwhile time.process_time() < 0.2: pass"


def test_a_tree_can_leave_out_its_first_generations() -> None:
    parent_of = {2: 1, 3: 2, 4: 2, 5: 4, 6: 1}
    assert tree(parent_of, 2, skip=0) == [2, 3, 4, 5]
    assert tree(parent_of, 2, skip=2) == [5]


def test_a_child_that_ends_between_samples_is_counted() -> None:
    meter = FootprintMeter(os.getpid())
    meter.sample()
    subprocess.run([sys.executable, "-c", BURN], check=True)
    meter.sample()
    assert meter.footprint().cpu_seconds > 0.15
    assert meter.footprint().pss_bytes > 1_000_000
