from isobar_bench.inputs.features import Feature, Store, load, parse


def test_a_store_is_a_format_of_files_or_a_table_of_fields() -> None:
    entry = {"sql": "q", "source": {"connector": "jdbc", "rows": "r"}, "sink": "csv"}
    source, sink = Store("jdbc", rows="r"), Store("filesystem", "csv")
    assert parse("f", entry) == Feature("f", "q", source=source, sink=sink)


def test_every_source_is_filled_and_read() -> None:
    for feature in load("breadth") + load("breadth-held-out"):
        assert bool(feature.source and feature.source.rows) == ("stored" in feature.sql)
