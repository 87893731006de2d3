from pathlib import Path

import pytest

from isobar_bench.harness.cgroups import CpuGroup, locate
from isobar_bench.harness.errors import SkippedError

MOUNTS = """\
39 36 0:35 / /cg/cpuset rw - cgroup cgroup rw,cpuset
37 36 0:33 /outer /cg/cpu rw shared:9 - cgroup cgroup rw,cpu,cpuacct
46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw
"""


def test_version_1_is_found_beneath_the_root_of_its_mount() -> None:
    memberships = "3:cpuset:/\n1:cpu,cpuacct:/outer/own\n0::/other\n"
    assert locate(memberships, MOUNTS) == CpuGroup(Path("/cg/cpu/own"), 1)


def test_version_2_has_the_controller_if_version_1_does_not() -> None:
    assert locate("3:cpuset:/\n0::/own\n", MOUNTS) == CpuGroup(Path("/cg/unified/own"), 2)


def test_without_a_mount_the_benchmark_is_skipped() -> None:
    with pytest.raises(SkippedError):
        locate("0::/own\n", "")


def test_version_2_is_limited_only_where_it_has_the_controller(tmp_path: Path) -> None:
    group = CpuGroup(tmp_path, 2)
    with pytest.raises(SkippedError):
        group.limit()
    (tmp_path / "cpu.max").touch()
    (tmp_path / "cgroup.type").write_text("domain invalid\n")
    group.limit()
    assert (tmp_path / "cpu.max").read_text() == "5000 20000"
    assert (tmp_path / "cgroup.type").read_text() == "threaded"
