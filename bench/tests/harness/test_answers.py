import pytest

from isobar_bench.harness.answers import parse, require_agreement
from isobar_bench.harness.errors import BenchError


def test_order_and_spelling_of_numbers_do_not_matter() -> None:
    ours = parse(['{"a": 1, "b": null}', '{"a": 2.50, "b": "x"}'])
    theirs = parse(['{"b": "x", "a": 2.5}', '{"b": null, "a": 1.0}'])
    require_agreement("q", isobar=ours, flink=theirs)


def test_a_duplicate_row_is_a_disagreement() -> None:
    with pytest.raises(BenchError, match=r"only from isobar: 1\n.*'a': 1.*\n.*only from Flink: 0"):
        require_agreement("q", isobar=parse(['{"a": 1}'] * 2), flink=parse(['{"a": 1}']))


@pytest.mark.parametrize("other", ['{"a": null}', '{"a": "0"}', '{"a": 0.001}', '{"b": 0}'])
def test_another_value_or_column_is_a_disagreement(other: str) -> None:
    with pytest.raises(BenchError, match="disagree on q"):
        require_agreement("q", isobar=parse(['{"a": 0}']), flink=parse([other]))


def test_two_empty_answers_prove_nothing() -> None:
    with pytest.raises(BenchError, match="no rows"):
        require_agreement("q", isobar=parse([]), flink=parse([]))


@pytest.mark.parametrize("line", ["starting up", "[1]"])
def test_a_stray_line_is_named(line: str) -> None:
    with pytest.raises(BenchError, match="line 2"):
        parse(["{}", line])
