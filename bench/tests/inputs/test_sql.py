from pathlib import Path

import pytest

from isobar_bench.inputs import sql


@pytest.mark.parametrize("query", sql.QUERIES)
def test_the_checked_select_is_the_timed_one(query: str) -> None:
    timed = sql.timed(query, Path("flights.csv"))
    select = sql.bare_select(query, Path("flights.csv"))
    assert "INSERT" not in select
    assert select.replace("\nSELECT", "\nINSERT INTO sink\nSELECT") == timed


def test_a_quote_in_the_path_is_escaped() -> None:
    assert "'path' = 'o''hare.csv'" in sql.timed("filter", Path("o'hare.csv"))
