from isobar_bench.harness.recorder import split


def test_a_line_arrives_with_its_last_byte() -> None:
    assert list(split([(1, b"a\nb"), (2, b"c\nd")])) == [(1, b"a"), (2, b"bc")]
