"""Rewrites a streaming script over a file as DuckDB statements that give its final answer."""

import re

INTERVAL = r"(INTERVAL '\d+' \w+)"
EPOCH = "TIMESTAMP '1970-01-01'"
TABLE = re.compile(r"CREATE TABLE (\w+) \((.*)\) WITH \((.*)\)", re.DOTALL)
MACROS = """
CREATE MACRO DATE_FORMAT(ts, pattern) AS
  strftime(ts, replace(replace(pattern, 'yyyy-MM-dd', '%Y-%m-%d'), 'HH:mm', '%H:%M'));
CREATE MACRO SPLIT_INDEX(text, mark, nth) AS string_split(text, mark)[nth + 1];
CREATE MACRO COUNT_CHAR(text, mark) AS strlen(text) - strlen(replace(text, mark, ''))
"""
REWRITES = [
    (r"--.*\n", ""),
    (r"`", '"'),
    (r"ROW<([^>]*)>", r"STRUCT(\1)"),
    (r"TIMESTAMP\(3\)", "TIMESTAMP"),
    (r",\s*WATERMARK FOR .*", ""),
    # Flink's average of whole numbers is whole, and its match of nothing is NULL.
    (r"AVG\((\w+)\)", r"(SUM(\1) // COUNT(\1))"),
    (r"REGEXP_EXTRACT\(.*, \d\)", r"NULLIF(\g<0>, '')"),
    (
        rf"TABLE\(TUMBLE\(TABLE (\w+), DESCRIPTOR\((\w+)\), {INTERVAL}\)\)",
        rf"(SELECT *, time_bucket(\3, \2, {EPOCH}) AS window_start,"
        r" window_start + \3 AS window_end,"
        r" window_end - INTERVAL 1 MILLISECOND AS window_time FROM \1)",
    ),
    (
        rf"TABLE\(HOP\(TABLE (\w+), DESCRIPTOR\((\w+)\), {INTERVAL}, {INTERVAL}\)\)",
        rf"(SELECT *, time_bucket(\3, \2, {EPOCH}) - hop * \3 AS window_start,"
        r" window_start + \4 AS window_end"
        r" FROM \1, range((epoch(\4) / epoch(\3))::INT) AS hops(hop))",
    ),
    (
        rf"TABLE\(SESSION\(TABLE (\w+) PARTITION BY (\w+), DESCRIPTOR\((\w+)\), {INTERVAL}\)\)",
        r"(SELECT *, MIN(\3) OVER run AS window_start, MAX(\3) OVER run + \4 AS window_end FROM"
        r" (SELECT *, COUNT_IF(starts) OVER (PARTITION BY \2 ORDER BY \3) AS nth FROM"
        r" (SELECT *, COALESCE(\3 > LAG(\3) OVER (PARTITION BY \2 ORDER BY \3) + \4, TRUE)"
        r" AS starts FROM \1)) WINDOW run AS (PARTITION BY \2, nth))",
    ),
]


def translate(script: str, *, load_once: bool) -> list[str]:
    """The last statement is the query. With `load_once`, the file is first read into a table."""
    for pattern, replacement in REWRITES:
        script = re.sub(pattern, replacement, script)
    statements = [
        statement.strip() for statement in f"{MACROS};{script}".split(";") if statement.strip()
    ]
    return [over_file(statement, "TABLE" if load_once else "VIEW") for statement in statements]


def over_file(statement: str, kind: str) -> str:
    if not (table := TABLE.fullmatch(statement)):
        return statement
    name, declared, options = table.groups()
    if not (path := re.search(r"'path' = ('(?:[^']|'')*')", options)):
        return ""
    # The commas that are in no brackets.
    columns = [column.strip().split(maxsplit=1) for column in re.split(r",(?![^(]*\))", declared)]
    stored = ", ".join(
        f"'{column}': '{spec}'" for column, spec in columns if not spec.startswith("AS ")
    )
    computed = "".join(
        f", {spec.removeprefix('AS ')} AS {column}"
        for column, spec in columns
        if spec.startswith("AS ")
    )
    reader = (
        f"read_json({path[1]}, format = 'newline_delimited'"
        if "'json'" in options
        else f"read_csv({path[1]}, header = false, auto_detect = false"
    )
    return f"CREATE {kind} {name} AS SELECT *{computed} FROM {reader}, columns = {{{stored}}})"
