from collections import Counter
from pathlib import Path

import pytest

from isobar_bench.harness import answers
from isobar_bench.harness.errors import BenchError
from isobar_bench.inputs import text

TO = '{"word": "to", "count": 2}'
BE = '{"word": "be", "count": 1}'


@pytest.fixture
def truth(tmp_path: Path) -> answers.Answer:
    path = tmp_path / "text"
    path.write_text("to  be\n\n\tto\n")
    return text.true_counts(path)


def test_the_text_is_the_same_every_time() -> None:
    assert list(text.lines(100)) == list(text.lines(200))[:100]


def test_lines_average_twelve_words_with_zipfs_frequencies() -> None:
    counts = Counter(word for line in text.lines(20_000) for word in line.split())
    assert counts.total() / 20_000 == pytest.approx(12, rel=0.01)
    ranked = [count for _, count in counts.most_common(10)]
    assert ranked[0] / ranked[9] == pytest.approx(10, rel=0.1)


def test_right_counts_pass_in_any_order(truth: answers.Answer) -> None:
    answers.require_truth("Storm", answers.parse([BE, TO]), truth)


@pytest.mark.parametrize("rows", [[], [TO], [TO, BE, BE], [TO.replace("2", "3"), BE]])
def test_missing_repeated_and_wrong_counts_fail(truth: answers.Answer, rows: list[str]) -> None:
    with pytest.raises(BenchError, match="Storm gave a wrong answer"):
        answers.require_truth("Storm", answers.parse(rows), truth)
