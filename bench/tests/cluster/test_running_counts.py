from isobar_bench.cluster.running_counts import Row, find_fault

ACCOUNTS = [7, 8, 7]
FIRST_TWO = [Row(0, 7, 2), Row(1, 8, 1)]


def test_rows_may_be_counted_in_any_order() -> None:
    assert find_fault(ACCOUNTS, [*FIRST_TWO, Row(2, 7, 1)]) is None


def test_a_doubled_row_does_not_make_up_for_a_lost_one() -> None:
    assert find_fault(ACCOUNTS, [*FIRST_TWO, Row(0, 7, 1)]) == "1 are lost and 1 doubled"


def test_state_that_is_behind_or_ahead_is_found() -> None:
    assert find_fault(ACCOUNTS, [*FIRST_TWO, Row(2, 7, 2)]) == "1 have a wrong count"
    assert find_fault(ACCOUNTS, [*FIRST_TWO, Row(2, 7, 3)]) == "1 have a wrong count"
