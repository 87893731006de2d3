import json
from pathlib import Path

import pytest

from isobar_bench.harness.errors import BenchError
from isobar_bench.inputs.event_files import Events
from isobar_bench.scaling import machines, workloads
from isobar_bench.scaling.workloads import BY_NAME, FILTER, Workload


def lines_of(events: Events, cache: Path) -> list[str]:
    files = sorted(events.cached_folder(cache).iterdir())
    return [line for file in files for line in file.read_text().splitlines()]


def test_files_are_in_time_order_and_half_of_the_rows_are_hot(tmp_path: Path) -> None:
    rows = [json.loads(line) for line in lines_of(Events(2_000, files=3, hot_key=True), tmp_path)]
    assert [row["id"] for row in rows] == list(range(2_000))
    assert 900 < sum(row["k"] == 0 for row in rows) < 1_100


def test_only_the_true_rows_pass_in_any_order(tmp_path: Path) -> None:
    events = Events(100, files=2)
    workload = Workload("filter", FILTER, {"events": events})
    truth = workloads.true_digest(workload)
    kept = [line for line in lines_of(events, tmp_path) if json.loads(line)["amount"] < 500]

    def check(lines: list[str]) -> None:
        output = tmp_path / "output.json"
        output.write_text("\n".join(lines))
        workloads.require_output(workload, [output], truth)

    check(kept[::-1])
    for wrong in (kept[1:], [kept[1], *kept[1:]], [*kept, "{"]):
        with pytest.raises(BenchError):
            check(wrong)


def test_the_target_is_judged_on_four_machines_against_one() -> None:
    results = {1: machines.Result(12, 3), 4: machines.Result(4, 3)}
    one, four = machines.table_rows(BY_NAME["filter"], results)
    assert one[-1] == ""
    assert (four[4], four[-1]) == ("3.00x", "3.5x: MISSED")
    (alone,) = machines.table_rows(BY_NAME["filter"], {4: results[4]})
    assert alone[4] == alone[-1] == ""
