from isobar_bench.inputs.traces import peak_ratio


def test_a_spike_shorter_than_a_second_rises_above_the_high_load() -> None:
    assert peak_ratio([1, 1, 6, 2, 1, 1], seconds=3) == 1.5
