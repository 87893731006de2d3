"""Random queries, each of which gives the columns k, v and s, so that any can read any other.

One seed gives the same query in both dialects. Sorting always goes on to every column, so rows
that tie are alike and any order among them gives the same result.
"""

import random

TABLES = ("a", "b", "c")
COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
JOINS = ("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")


class Queries:
    def __init__(self, seed, *, streaming):
        self.random = random.Random(seed)
        self.streaming = streaming

    def pick(self, *choices):
        return self.random.choice(choices)

    def number(self):
        return self.random.randint(-2, 9)

    def value(self, t):
        return self.pick(
            f"{t}.v",
            f"{t}.v + {t}.k",
            f"COALESCE({t}.v, {self.number()})",
            f"CASE WHEN {t}.s = 'x' THEN {t}.k ELSE {t}.v END",
            f"NULLIF({t}.v % 4, 1)",
        )

    def test(self, t):
        return self.pick(
            f"{self.value(t)} {self.pick(*COMPARISONS[1:])} {self.number()}",
            f"{t}.s IS NOT NULL",
            f"({t}.v IS NULL OR {t}.k > 1)",
            f"{t}.s IN ('x', 'y')",
            f"{t}.k BETWEEN 1 AND 4",
        )

    def link(self, left, right):
        key = self.pick(
            f"{left}.k = {right}.k",
            f"{left}.k = {right}.k",
            f"{left}.k IS NOT DISTINCT FROM {right}.k",
            f"{right}.k = {left}.v AND {left}.s = {right}.s",
            f"{left}.k > {right}.v + 3",
        )
        rest = self.pick(f"{left}.v < {right}.v", self.test(left), self.test(right), "TRUE", "TRUE")
        return f"({key}) AND {rest}"

    def aggregate(self, t):
        function = self.pick("SUM(%s)", "MIN(%s)", "MAX(%s)", "COUNT(%s)", "COUNT(DISTINCT %s)")
        return self.pick(*[function.replace("%s", self.value(t))] * 3, "COUNT(*)")

    def order(self):
        keys = self.random.sample(["t.v", "t.s", "t.k"], 3)
        ways = ("", " DESC", " NULLS LAST", " DESC NULLS FIRST")
        return ", ".join(key + self.pick(*ways) for key in keys)

    def query(self, depth):
        if depth == 0:
            plain = [self.table] * 4
            return self.pick(*plain, self.interval_join, self.window_join, self.timed_over)()
        shapes = [self.filter, self.group, self.grouping_sets, self.set_operation, self.limit]
        shapes += [self.join, self.subquery] * 3 + [self.top, self.over, self.lateral, self.unnest]
        return self.pick(*shapes)(f"({self.query(depth - 1)})")

    def other(self):
        return f"({self.query(self.pick(0, 0, 1))})"

    def table(self):
        return f"SELECT k, v, s FROM {self.pick(*TABLES)}"

    def pair(self, source):
        columns = self.pick("COALESCE(l.k, r.k) AS k, r.v, l.s", "l.k, l.v - r.v AS v, r.s")
        where = self.pick("TRUE", "TRUE", self.test("l"), self.test("r"), "l.v <= r.v")
        return f"SELECT {columns} FROM {source} WHERE {where}"

    def interval_join(self):
        low = self.random.randint(-6, 3)
        after = f"r.ts {self.pick('>', '>=')} l.ts + INTERVAL '{low}' SECOND"
        before = f"l.ts + INTERVAL '{low + self.pick(1, 4, 9)}' SECOND {self.pick('>', '>=')} r.ts"
        on = f"{self.link('l', 'r')} AND {after} AND {before}"
        left, right = self.pick(*TABLES), self.pick(*TABLES)
        if self.pick(True, False, False):
            exists = f"{self.pick('', 'NOT')} EXISTS (SELECT 1 FROM {right} AS r WHERE {on})"
            return f"SELECT k, v, s FROM {left} AS l WHERE {exists}"
        return self.pair(f"{left} AS l {self.pick(*JOINS)} {right} AS r ON {on}")

    def windows(self):
        table, size = self.pick(*TABLES), "INTERVAL '10' SECOND"
        start = f"time_bucket({size}, ts)"
        rows = f"(SELECT *, {start} AS window_start, {start} + {size} AS window_end FROM {table})"
        if self.streaming:
            rows = f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(ts), {size}))"
        window = "window_start, window_end"
        place = f"ROW_NUMBER() OVER (PARTITION BY {window} ORDER BY {self.order()})"
        return self.pick(
            f"(SELECT k, v, s, {window} FROM {rows})",
            f"(SELECT k, CAST({self.aggregate('t')} AS INT) AS v, MAX(s) AS s, {window} "
            f"FROM {rows} AS t GROUP BY k, {window})",
            f"(SELECT k, v, s, {window} FROM {rows} AS t QUALIFY {place} <= 3)",
        )

    def window_join(self):
        same = "l.window_start = r.window_start AND l.window_end = r.window_end"
        sides = f"{self.windows()} AS l {self.pick(*JOINS)} {self.windows()} AS r"
        return self.pair(f"{sides} ON {self.link('l', 'r')} AND {same}")

    def timed_over(self):
        by_rows = f"ORDER BY ts, id ROWS BETWEEN {self.pick(1, 3, 'UNBOUNDED')} PRECEDING AND"
        by_time = "ORDER BY ts RANGE BETWEEN INTERVAL '7' SECOND PRECEDING AND CURRENT ROW"
        function, window = self.pick(
            (self.aggregate("t"), f"{by_rows} {self.pick('CURRENT ROW', '1 PRECEDING')}"),
            (self.aggregate("t"), self.pick(by_time, "ORDER BY ts")),
            (self.pick("LAG(v)", "LAG(v, 2, k)", "ROW_NUMBER()"), "ORDER BY ts, id"),
            (self.pick("RANK()", "DENSE_RANK()"), "ORDER BY ts"),
        )
        over = f"{function} OVER ({self.pick('PARTITION BY k', '')} {window})"
        return f"SELECT k, CAST({over} AS INT) AS v, s FROM {self.pick(*TABLES)} AS t"

    def filter(self, rows):
        columns = f"{self.pick('', 'DISTINCT')} k, {self.value('t')} AS v, s"
        return f"SELECT {columns} FROM {rows} AS t WHERE {self.test('t')}"

    def group(self, rows):
        value = f"CAST({self.aggregate('t')} % 20 AS INT)"
        having = f"COUNT(*) {self.pick('> 0', '> 1', '< 6')}"
        return f"SELECT k, {value} AS v, MIN(s) AS s FROM {rows} AS t GROUP BY k HAVING {having}"

    def grouping_sets(self, rows):
        sets = self.pick("ROLLUP (k, s)", "CUBE (k, s)", "GROUPING SETS ((k), (s), (k))")
        value = f"CAST({self.aggregate('t')} % 20 + GROUPING(k, s) AS INT)"
        return f"SELECT k, {value} AS v, s FROM {rows} AS t GROUP BY {sets} HAVING COUNT(*) > 0"

    def set_operation(self, rows):
        operator = f"{self.pick('UNION', 'INTERSECT', 'EXCEPT')} {self.pick('', 'ALL')}"
        columns = self.pick("k, v, s", "k, k AS v, s")
        return f"SELECT {columns} FROM {rows} AS t {operator} SELECT {columns} FROM {self.other()}"

    def limit(self, rows):
        limit = f"LIMIT {self.pick(1, 5, 20)} OFFSET {self.pick(0, 0, 2)}"
        return f"SELECT k, v, s FROM {rows} AS t ORDER BY {self.order()} {limit}"

    def join(self, rows):
        sides = [rows, self.other()]
        self.random.shuffle(sides)
        if self.pick(True, False, False, False, False):
            both = f"{sides[0]} AS l {self.pick(*JOINS)} {sides[1]} AS r USING (k)"
            return f"SELECT k, l.v, r.s FROM {both}"
        on = self.link("l", "r")
        return self.pair(f"{sides[0]} AS l {self.pick(*JOINS)} {sides[1]} AS r ON {on}")

    def subquery(self, rows):
        where = self.pick(self.link("l", "t"), self.link("l", "t"), self.test("t"), "t.k > 99")
        inner, comparison = f"FROM {self.other()} AS t WHERE {where}", self.pick(*COMPARISONS)
        scalar = self.pick(
            f"(SELECT CAST({self.aggregate('t')} % 20 AS INT) {inner})",
            f"(SELECT t.v {inner} ORDER BY {self.order()} LIMIT 1)",
        )
        test = self.pick(
            f"{self.pick('', 'NOT')} EXISTS (SELECT 1 {inner})",
            f"l.v {self.pick('IN', 'NOT IN')} (SELECT {self.value('t')} {inner})",
            f"l.v {comparison} {self.pick('ANY', 'ALL')} (SELECT t.v {inner})",
            f"l.v IN (SELECT MAX(t.v) {inner} GROUP BY t.s)",
            f"l.v {comparison} {scalar}",
        )
        return self.pick(
            f"SELECT k, v, s FROM {rows} AS l WHERE {test}",
            f"SELECT k, v, s FROM {rows} AS l WHERE {test} {self.pick('AND', 'OR')} l.k > 2",
            f"SELECT k, CAST({test} AS INT) AS v, s FROM {rows} AS l",
            f"SELECT k, {scalar} AS v, s FROM {rows} AS l",
        )

    def lateral(self, rows):
        inner = f"FROM {self.other()} AS t WHERE {self.link('l', 't')}"
        right = self.pick(
            f"SELECT t.k, t.v, t.s {inner} ORDER BY {self.order()} LIMIT 2",
            f"SELECT MIN(t.k) AS k, CAST(COUNT(*) AS INT) AS v, MAX(t.s) AS s {inner}",
        )
        return self.pair(f"{rows} AS l {self.pick(*JOINS[:2])} LATERAL ({right}) AS r ON TRUE")

    def unnest(self, rows):
        return f"SELECT k, u.v, s FROM {rows} AS t CROSS JOIN UNNEST(ARRAY[t.v, t.k]) AS u (v)"

    def top(self, rows):
        place = f"ROW_NUMBER() OVER ({self.pick('PARTITION BY k', '')} ORDER BY {self.order()})"
        test = self.pick("n = 1", "n <= 3", "n = 2", "n BETWEEN 2 AND 4", "3 > n AND v > 0")
        value = self.pick("v", "CAST(n AS INT) AS v")
        return f"SELECT k, {value}, s FROM (SELECT *, {place} AS n FROM {rows} AS t) WHERE {test}"

    def over(self, rows):
        start = self.pick("UNBOUNDED PRECEDING", "2 PRECEDING", "CURRENT ROW")
        end = self.pick("CURRENT ROW", "1 FOLLOWING", "UNBOUNDED FOLLOWING")
        function, window = self.pick(
            (self.aggregate("t"), f"ORDER BY {self.order()} ROWS BETWEEN {start} AND {end}"),
            (self.aggregate("t"), f"ORDER BY v {self.pick('', 'DESC')} RANGE {start}"),
            (self.aggregate("t"), ""),
            (self.pick("RANK()", "DENSE_RANK()"), "ORDER BY v"),
            (self.pick("LEAD(v)", "LAG(k, 2)", "NTILE(3)"), f"ORDER BY {self.order()}"),
        )
        over = f"{function} OVER ({self.pick('PARTITION BY k', 'PARTITION BY s', '')} {window})"
        return f"SELECT k, CAST({over} % 20 AS INT) AS v, s FROM {rows} AS t"
