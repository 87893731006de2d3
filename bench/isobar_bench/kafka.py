"""The `kafka` benchmark: a backlog of small JSON messages, beside a file and beside Flink."""

from pathlib import Path

from isobar_bench import isobar, process
from isobar_bench.daemons import Daemons
from isobar_bench.display import megabytes, progress, table, verdict
from isobar_bench.errors import BenchError
from isobar_bench.flink import Flink, Heap, Timing, Tuning
from isobar_bench.options import Options
from isobar_bench.services import start_kafka

TARGET_ROWS = 500_000
FLINK_CONNECTOR = "flink-sql-connector-kafka:5.0.0-2.2"
PARTITIONS = 4

COLUMNS = "id BIGINT, user_id INT, page STRING, ts TIMESTAMP(3)"
FILL = """
CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
  'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');
INSERT INTO clicks SELECT n, CAST(MOD(n * 7919, 100000) AS INT),
  CONCAT('/page/', CAST(MOD(n * n, 997) AS STRING)), TO_TIMESTAMP_LTZ(1357000000000 + n, 3)
FROM numbers;
"""
QUERY = """
SELECT window_start, page, COUNT(*) AS n, MAX(id) AS last_id, SUM(user_id) AS users
FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end, page
"""
DISCARD = """
CREATE TABLE counts (w TIMESTAMP(3), page STRING, n BIGINT, last_id BIGINT, users INT)
WITH ('connector' = 'blackhole');
INSERT INTO counts
"""
CHECKSUM = "SELECT COUNT(*) AS n, SUM(id * user_id) AS total, MAX(ts) AS latest FROM copies"


def run(options: Options) -> None:
    flink = Flink(options.scratch, connector_jar(options.cache))
    with Daemons(options.scratch) as daemons:
        server = start_kafka(daemons, PARTITIONS)

        def topic(name: str) -> str:
            return (
                f"'connector' = 'kafka', 'topic' = '{name}', "
                f"'properties.bootstrap.servers' = '{server}', "
                "'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'"
            )

        in_file = clicks(f"'connector' = 'filesystem', 'path' = '{options.scratch / 'clicks'}'")
        in_kafka = clicks(topic("clicks"))
        progress(f"Writing {options.rows:,} rows to a topic and to a file")
        for place in (in_kafka, in_file):
            isobar.run(options, place + FILL.format(rows=options.rows), rows=options.rows)
        if isobar.answer(options, in_kafka + QUERY) != isobar.answer(options, in_file + QUERY):
            raise BenchError("the topic and the file give different answers")

        def copies(name: str) -> str:
            return (
                f"CREATE TABLE copies ({COLUMNS}) WITH ({topic(name)}, 'format' = 'json', "
                "'sink.delivery-guarantee' = 'exactly-once', "
                f"'sink.transactional-id-prefix' = '{name}', "
                "'properties.transaction.timeout.ms' = '600000', "
                "'properties.isolation.level' = 'read_committed');\n"
            )

        copy = "INSERT INTO copies SELECT * FROM clicks"
        scripts = {
            "Windows over the file": in_file + DISCARD + QUERY,
            "Windows over the topic": in_kafka + DISCARD + QUERY,
            "A copy to another topic, exactly once": in_kafka + copies("ours") + copy,
        }
        best: dict[str, process.Usage | Timing] = {
            name: isobar.least_cpu(options, script, rows=options.rows)
            for name, script in scripts.items()
        }
        progress("The copy on Flink")
        best["The same copy on Flink"] = flink.time(
            in_kafka + copies("theirs") + copy,
            Tuning(Heap.LARGE, checkpoints=True),
            warmups=options.warmups,
            runs=options.runs,
        )
        for name, times in (("ours", options.runs), ("theirs", options.warmups + options.runs)):
            (row,) = isobar.answer(options, copies("clicks") + CHECKSUM)
            truth = {key: it * times if isinstance(it, int) else it for key, it in row}
            if [dict(it) for it in isobar.answer(options, copies(name) + CHECKSUM)] != [truth]:
                raise BenchError(f"the topic {name} does not hold {times} copies of each row")
    of_file, of_topic, *_ = (usage.cpu_seconds for usage in best.values())
    table(
        f"{options.rows:,} JSON rows in {PARTITIONS} partitions, best of {options.runs}",
        ["Job", "Rows/CPU s", "CPU against the file's", "Memory"],
        [
            [
                name,
                f"{options.rows / usage.cpu_seconds:,.0f}",
                f"{usage.cpu_seconds / of_file:.1f}x",
                megabytes(usage.peak_rss_bytes),
            ]
            for name, usage in best.items()
        ],
    )
    met = options.rows / of_topic >= TARGET_ROWS
    print(verdict(f"{TARGET_ROWS:,} rows a CPU second from the topic", met))


def clicks(connector: str) -> str:
    watermark = "WATERMARK FOR ts AS ts - INTERVAL '1' MINUTE"
    return f"CREATE TABLE clicks ({COLUMNS}, {watermark}) WITH ({connector}, 'format' = 'json');\n"


def connector_jar(cache: Path) -> Path:
    jar = cache / f"{FLINK_CONNECTOR.replace(':', '-')}.jar"
    if not jar.exists():
        wanted = [f"-Dartifact=org.apache.flink:{FLINK_CONNECTOR}", f"-DoutputDirectory={cache}"]
        process.measure(["mvn", "--batch-mode", "--quiet", "dependency:copy", *wanted])
    return jar
