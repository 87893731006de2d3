import pytest

from isobar_bench.cluster.probes import LEAD, Probes, digest
from isobar_bench.harness.errors import BenchError

PROBES = Probes(keys=80_000)
# Row 1 is the first of its key, and this row is the second.
REVISIT = 2 * LEAD


def line(row: int, *, seen: int = 1, value: str | None = None, kind: str = "+U") -> bytes:
    key = PROBES.key(row)
    return f"2> {kind}[{key}, {seen}, {row}, {value or digest(key).decode()}]".encode()


@pytest.mark.parametrize("keys", [1, 800, 80_000])
def test_a_sweep_touches_every_key(keys: int) -> None:
    probes = Probes(keys)
    assert {probes.key(row) for row in range(0, 2 * keys, 2)} == set(range(keys))


def test_a_replayed_row_keeps_its_first_arrival() -> None:
    lines = [(1.0, line(0)), (2.0, line(1, kind="-U")), (3.0, line(0)), (4.0, line(1))]
    assert PROBES.arrivals(lines, filled_at=0) == {0: 1.0, 1: 4.0}


def test_a_merged_update_shows_both_rows() -> None:
    assert PROBES.arrivals([(1.0, line(REVISIT, seen=2))], filled_at=0) == {1: 1.0, REVISIT: 1.0}


@pytest.mark.parametrize(
    "wrong",
    [line(REVISIT, seen=1), line(REVISIT, seen=3), line(0, value="0badc0de")],
    ids=["lost update", "repeated update", "changed value"],
)
def test_a_wrong_value_is_a_failure(wrong: bytes) -> None:
    with pytest.raises(BenchError, match="wrong output"):
        PROBES.arrivals([(1.0, wrong)], filled_at=0)


def test_a_value_may_be_absent_only_while_filling() -> None:
    lines = [(1.0, line(0, value="null"))]
    assert PROBES.arrivals(lines, filled_at=2) == {0: 1.0}
    with pytest.raises(BenchError, match="wrong output"):
        PROBES.arrivals(lines, filled_at=0)
