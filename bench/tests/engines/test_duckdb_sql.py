from isobar_bench.engines import duckdb


def test_windows_give_the_streaming_answer(tmp_path):
    rows = tmp_path / "in.csv"
    rows.write_text("".join(f"a,{n},2013-01-01 00:00:{n:02}\n" for n in (1, 4, 12)))
    table = (
        "CREATE TABLE t (k STRING, n INT, ts TIMESTAMP(3),\n WATERMARK FOR ts AS ts\n) "
        f"WITH ('connector' = 'filesystem', 'path' = '{rows}', 'format' = 'csv');"
    )

    def windows(function):
        query = f"SELECT window_end, AVG(n) AS mean FROM TABLE({function}) GROUP BY window_end"
        answer = map(dict, duckdb.answer(table + query))
        return sorted((int(row["window_end"][17:19]), row["mean"]) for row in answer)

    five = "INTERVAL '5' SECOND"
    ten = "INTERVAL '10' SECOND"
    assert windows(f"TUMBLE(TABLE t, DESCRIPTOR(ts), {ten})") == [(10, 2), (20, 12)]
    hops = windows(f"HOP(TABLE t, DESCRIPTOR(ts), {five}, {ten})")
    assert hops == [(5, 2), (10, 2), (15, 12), (20, 12)]
    assert windows(f"SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), {five})") == [(9, 2), (17, 12)]
