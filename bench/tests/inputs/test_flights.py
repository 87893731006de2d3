from datetime import datetime

import pytest

from isobar_bench.harness.errors import BenchError
from isobar_bench.inputs.flights import Flight, csv_lines, in_departure_order, parse, repeat


def flight(day: int, hour: int, delay: str) -> Flight:
    when = {"year": "2013", "month": "12", "day": str(day), "hour": str(hour), "minute": "0"}
    route = {"carrier": "UA", "flight": "7", "tailnum": "NA", "origin": "EWR", "dest": "IAH"}
    numbers = {"dep_delay": delay, "arr_delay": "NA", "air_time": "NA", "distance": "1400"}
    return parse(when | route | numbers)


def test_each_copy_is_shifted_and_ids_run_on() -> None:
    year = [flight(31, 6, "NA"), flight(31, 23, "90")]
    assert list(csv_lines(repeat(year, 4))) == [
        "1,2013-12-31 06:00:00,,UA,7,,EWR,IAH,,,,1400\n",
        "2,2013-12-31 23:00:00,2014-01-01 00:30:00,UA,7,,EWR,IAH,90,,,1400\n",
        "3,2014-12-31 06:00:00,,UA,7,,EWR,IAH,,,,1400\n",
        "4,2014-12-31 23:00:00,2015-01-01 00:30:00,UA,7,,EWR,IAH,90,,,1400\n",
    ]


def test_the_last_copy_is_cut_short_and_a_leap_year_leaves_no_gap() -> None:
    flights = list(repeat([flight(31, 6, "0"), flight(31, 7, "0")], 7))
    assert len(flights) == 7
    assert flights[-1].scheduled == datetime(2016, 12, 30, 6)


def test_flights_are_ordered_by_departure_and_cancelled_ones_by_schedule() -> None:
    delayed = flight(1, 6, "180")
    cancelled = flight(1, 8, "NA")
    early = flight(1, 8, "-5")
    assert in_departure_order([delayed, cancelled, early]) == [early, cancelled, delayed]


def test_a_row_behind_the_watermark_is_refused() -> None:
    with pytest.raises(BenchError, match="row 3 would be late"):
        list(csv_lines([flight(2, 6, "0"), flight(1, 7, "1400"), flight(1, 6, "1500")]))
