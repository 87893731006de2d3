"""A file of a thousand rows a second of event time, whose keys are scattered and repeat evenly."""

from isobar_bench.engines import isobar
from isobar_bench.harness.options import Options
from isobar_bench.inputs import sql

EVENTS = """
SELECT n, MOD(n * 618031, {keys}) AS k, TO_TIMESTAMP_LTZ(n, 3) AS ts FROM numbers
"""
TABLE = """
CREATE TABLE events (n BIGINT, k BIGINT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = 'csv', 'csv.header' = 'true');
"""


def generate(options: Options, rows: int, keys: int) -> str:
    """Writes the file, and gives the statement that declares it as the table `events`."""
    path = isobar.generate(options, sql.numbers(rows) + EVENTS.format(keys=keys), "csv")
    return TABLE.format(path=sql.escape(path))
