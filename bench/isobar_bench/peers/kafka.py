"""The `kafka` benchmark: a backlog of small JSON messages, beside a file and beside Flink."""

from pathlib import Path

from isobar_bench.engines import isobar
from isobar_bench.engines.flink import Flink, Heap, Tuning
from isobar_bench.engines.services import start_kafka, topic_options
from isobar_bench.harness import process
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.display import Cost, megabytes, progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import sql

TARGET_ROWS = 500_000
FLINK_CONNECTOR = "flink-sql-connector-kafka:5.0.0-2.2"
PARTITIONS = 4

COLUMNS = "id BIGINT, user_id INT, page STRING, ts TIMESTAMP(3)"
FILL = """
INSERT INTO clicks SELECT n, CAST(MOD(n * 7919, 100000) AS INT),
  CONCAT('/page/', CAST(MOD(n * n, 997) AS STRING)), TO_TIMESTAMP_LTZ(1357000000000 + n, 3)
FROM numbers;
"""
# Several writers would mix the rows up, and some would then be late.
IN_ORDER = {"optimizer.policy": "off", "batch.rows": 8192}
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
COPY = "INSERT INTO copies SELECT * FROM clicks"
CHECKSUM = "SELECT COUNT(*) AS n, SUM(id * user_id) AS total, MAX(ts) AS latest FROM copies"


def run(options: Options) -> None:
    flink = Flink(options.scratch, connector_jar(options.cache))
    with Daemons(options.scratch) as daemons:
        broker = start_kafka(daemons, PARTITIONS)
        in_file = clicks(f"'connector' = 'filesystem', 'path' = '{options.scratch / 'clicks'}'")
        in_kafka = clicks(topic(broker, "clicks"))
        progress(f"Writing {options.rows:,} rows to a topic and to a file")
        for source in (in_kafka, in_file):
            filling = source + sql.numbers(options.rows) + FILL
            isobar.run(options, filling, rows=options.rows, settings=IN_ORDER)
        if isobar.answer(options, in_kafka + QUERY) != isobar.answer(options, in_file + QUERY):
            raise BenchError("the topic and the file give different answers")

        file_windows = isobar.least_cpu(options, in_file + DISCARD + QUERY, rows=options.rows)
        topic_windows = isobar.least_cpu(options, in_kafka + DISCARD + QUERY, rows=options.rows)
        our_script = in_kafka + copies(broker, "ours") + COPY
        our_copy = isobar.least_cpu(options, our_script, rows=options.rows)
        progress("The copy on Flink")
        their_copy = flink.time(
            in_kafka + copies(broker, "theirs") + COPY,
            Tuning(Heap.LARGE, checkpoints=True),
            warmups=options.warmups,
            runs=options.runs,
        )
        require_copies(options, broker, "ours", times=options.runs)
        require_copies(options, broker, "theirs", times=options.warmups + options.runs)

    def row(job: str, cost: Cost) -> list[str]:
        return [
            job,
            f"{options.rows / cost.cpu_seconds:,.0f}",
            f"{cost.cpu_seconds / file_windows.cpu_seconds:.1f}x",
            megabytes(cost.peak_rss_bytes),
        ]

    table(
        f"{options.rows:,} JSON rows in {PARTITIONS} partitions, best of {options.runs}",
        ["Job", "Rows/CPU s", "CPU against the file's", "Memory"],
        [
            row("Windows over the file", file_windows),
            row("Windows over the topic", topic_windows),
            row("A copy to another topic, exactly once", our_copy),
            row("The same copy on Flink", their_copy),
        ],
    )
    met = options.rows / topic_windows.cpu_seconds >= TARGET_ROWS
    print(verdict(f"{TARGET_ROWS:,} rows a CPU second from the topic", met))


def require_copies(options: Options, broker: str, name: str, *, times: int) -> None:
    (original,) = isobar.answer(options, copies(broker, "clicks") + CHECKSUM)
    truth = {key: value * times if isinstance(value, int) else value for key, value in original}
    copied = isobar.answer(options, copies(broker, name) + CHECKSUM)
    if [dict(row) for row in copied] != [truth]:
        raise BenchError(f"the topic {name} does not hold {times} copies of each row")


def topic(broker: str, name: str) -> str:
    return sql.table_options(topic_options(broker, name))


def copies(broker: str, name: str) -> str:
    return (
        f"CREATE TABLE copies ({COLUMNS}) WITH ({topic(broker, name)}, 'format' = 'json', "
        "'sink.delivery-guarantee' = 'exactly-once', "
        f"'sink.transactional-id-prefix' = '{name}', "
        "'properties.transaction.timeout.ms' = '600000', "
        "'properties.isolation.level' = 'read_committed');\n"
    )


def clicks(connector: str) -> str:
    watermark = "WATERMARK FOR ts AS ts - INTERVAL '1' MINUTE"
    return f"CREATE TABLE clicks ({COLUMNS}, {watermark}) WITH ({connector}, 'format' = 'json');\n"


def connector_jar(cache: Path) -> Path:
    jar = cache / f"{FLINK_CONNECTOR.replace(':', '-')}.jar"
    if not jar.exists():
        wanted = [f"-Dartifact=org.apache.flink:{FLINK_CONNECTOR}", f"-DoutputDirectory={cache}"]
        process.measure(["mvn", "--batch-mode", "--quiet", "dependency:copy", *wanted])
    return jar
