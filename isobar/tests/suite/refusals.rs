//! A wrong script is refused before anything runs, with its place and what to do.

use crate::harness::Job;

pub const TABLE: &str = "CREATE TABLE t (id INT, name STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen');";

/// The `^` in each statement is where its error must point.
fn assert_refused(cases: &[(&str, &str)]) {
    for (statement, message) in cases {
        let column = statement.chars().position(|character| character == '^').unwrap() + 1;
        let outcome = Job::new(&format!("{TABLE}\n{}", statement.replace('^', ""))).run();
        outcome.assert_fails(2, &[&format!("job.sql, line 2, column {column}: "), message]);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn mistakes() {
    assert_refused(&[
        ("^SELCT id FROM t", "expected CREATE, SET, SELECT or INSERT INTO"),
        ("SELECT id, ^FROM t", "expected an expression"),
        ("SELECT (id^", "found the end of the script"),
        ("SELECT 'é', ^nmae FROM t", "did you mean `name`?"),
        ("SELECT ^ID FROM t", "case-sensitive"),
        ("SELECT id FROM ^tt", "did you mean `t`?"),
        ("SELECT ^\"id\" FROM t", "write `id` for a name"),
        ("SELECT ^UPER(name) FROM t", "did you mean UPPER?"),
        ("SELECT SAFE_CAST(^1 AS foo)", "write a cast as"),
        ("SELECT ^ARRAY_SORT(ARRAY[2, 1], 'desc')", "BOOLEAN"),
        (
            "CREATE TABLE u (id INT) WITH ('connector' = 'stdin', 'format' = 'csv', ^'csv.field-delimiter' = '\\u000a'); SELECT * FROM u",
            "one ASCII character",
        ),
        ("SELECT ^LPAD(name) FROM t", "takes 3 arguments"),
        ("SELECT ^REGEXP(name, '(') FROM t", "not a valid pattern"),
        ("SELECT id FROM t WHERE ^id = 'one'", "INT cannot be compared with STRING"),
        ("SELECT id FROM t WHERE ^ts > 'noon'", "'noon' cannot be read as TIMESTAMP"),
        ("SELECT id FROM t WHERE ^COUNT(*) > 1", "use HAVING"),
        ("SELECT ^name FROM t GROUP BY id", "add it to GROUP BY"),
        ("SELECT id + 1 AS n FROM t GROUP BY ^n", "repeat its expression"),
        ("SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(^id), INTERVAL '1' HOUR))", "use `ts`"),
        ("SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL ^'0' HOUR))", "above zero"),
        ("CREATE TABLE u (id ^INTEGR) WITH ('connector' = 'print')", "expected a type"),
        (
            "CREATE TABLE u (id INT) WITH ('connector' = 'print'); INSERT INTO ^u SELECT name FROM t",
            "CAST it",
        ),
        (
            "CREATE TABLE u (id INT) WITH ('connector' = 'datagen', ^'rows-per-secnd' = '1'); SELECT * FROM u",
            "did you mean 'rows-per-second'?",
        ),
        (
            "CREATE TABLE ^u (id INT) WITH ('connector' = 'filesystem'); SELECT * FROM u",
            "needs the option 'path'",
        ),
        (
            "CREATE TABLE a (n INT) WITH ('connector' = 'stdin', 'format' = 'csv'); CREATE TABLE ^b LIKE a; SELECT * FROM a UNION ALL SELECT * FROM b",
            "`a` already reads standard input",
        ),
        ("SET ^'slo.latency' = 'fast'; SELECT 1", "such as '200 ms'"),
    ]);
}

#[test]
fn unsupported_features_are_named() {
    assert_refused(&[
        ("SELECT ^/*+ BROADCAST(t) */ id FROM t", "the hint BROADCAST is not supported"),
        ("SELECT * FROM t JOIN t AS u ON t.id = (^SELECT 1)", "a subquery in a join's ON is not supported"),
        ("SELECT (SELECT ^t.id FROM t AS u) FROM t", "outside the subquery's WHERE is not supported"),
        (
            "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts PATTERN (A ^| B) DEFINE A AS TRUE)",
            "a PATTERN with | is not supported",
        ),
        (
            "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts ^ALL ROWS PER MATCH PATTERN (A))",
            "ALL ROWS PER MATCH is not supported",
        ),
        ("^SELECT * FROM (SELECT RAND() AS r FROM t GROUP BY id), t", "NOW() or RAND() is not supported"),
        ("CREATE FUNCTION ^f AS 'org.example.F'; SELECT 1", "write it in Rust"),
        (
            "^SELECT COUNT(*) FROM (SELECT RAND() AS r FROM t GROUP BY id) GROUP BY r",
            "NOW() or RAND() is not supported",
        ),
        (
            "^SELECT COUNT(*) FROM (SELECT UNIX_TIMESTAMP() AS r FROM t GROUP BY id) GROUP BY r",
            "NOW() or RAND() is not supported",
        ),
        ("CREATE TABLE u (id INT) WITH (^'connector' = 'pulsar'); SELECT * FROM u", "'pulsar'"),
    ]);
}

#[test]
fn mistakes_in_joins_orders_and_patterns() {
    assert_refused(&[
        ("SELECT ^id FROM t, t AS u", "name its table too, as in t.id"),
        ("SELECT * FROM t, ^t", "give one an alias"),
        ("SELECT * FROM t JOIN ^t AS u", "needs ON or USING"),
        (
            "SELECT * FROM t JOIN t FOR SYSTEM_TIME AS OF ^t.ts AS u ON t.id = u.id",
            "a table with a PRIMARY KEY",
        ),
        ("^SELECT * FROM t JOIN t FOR SYSTEM_TIME AS OF PROCTIME() AS u ON t.id = u.id", "a table that ends"),
        ("SELECT * FROM t CROSS JOIN UNNEST(^id)", "takes an array or a map"),
        ("SELECT id FROM t WHERE id IN (^SELECT id, name FROM t)", "gives 2 columns, and must give 1"),
        ("^SELECT id FROM t ORDER BY id", "add a LIMIT"),
        ("SELECT id FROM t ORDER BY ^2 LIMIT 1", "from 1 to 1"),
        ("SELECT DISTINCT id FROM t ORDER BY ^name LIMIT 1", "only the outputs"),
        ("SELECT id FROM t LIMIT ^1.5", "must be whole"),
        ("SELECT ^RANK() FROM t", "needs OVER"),
        ("SELECT id FROM t WHERE ^RANK() OVER (ORDER BY id) = 1", "OVER cannot be used in WHERE"),
        ("SELECT SUM(id) OVER ^w FROM t", "there is no window w"),
        (
            "SELECT ^SUM(id) OVER (ORDER BY ts RANGE 3 PRECEDING) FROM t",
            "INTERVAL '1' HOUR for a RANGE of time",
        ),
        ("SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ^id PATTERN (A))", "ORDER BY event time"),
        (
            "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts PATTERN (A ^B+))",
            "add a variable for the row that ends it",
        ),
        ("SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts PATTERN (A) DEFINE ^B AS TRUE)", "has no variable B"),
        ("SELECT id FROM t AS u ^/*+ OPTIONS('a' = 'b') */", "straight after a table's name"),
        ("SELECT id FROM t ^/*+ OPTIONS('rows-per-secnd' = '1') */", "did you mean 'rows-per-second'?"),
        ("SELECT ^JSON_VALUE(name, 'a.b') FROM t", "is not a JSON path"),
        ("SET ^'table.local-time-zone' = 'Mars'; SELECT 1", "is not a time zone"),
    ]);
}
