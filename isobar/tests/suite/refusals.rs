//! A wrong script is refused before anything runs, with its place and what to do.

use crate::harness::Job;

const TABLE: &str = "CREATE TABLE t (id INT, name STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen');";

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
        ("SELECT * FROM t JOIN ^t AS u ON t.id = u.id", "JOIN is not supported"),
        ("SELECT ^SUM(id) OVER (ORDER BY ts) FROM t", "OVER is not supported"),
        ("SELECT id FROM t ORDER BY ^id", "ORDER BY is not supported"),
        ("SELECT id FROM t LIMIT ^5", "LIMIT is not supported"),
        ("SELECT id FROM t ^/*+ OPTIONS('a' = 'b') */", "a hint is not supported"),
        ("SELECT id FROM t WHERE ^id IN (SELECT id FROM t)", "a subquery in an expression is not supported"),
        (
            "^SELECT COUNT(*) FROM (SELECT RAND() AS r FROM t GROUP BY id) GROUP BY r",
            "NOW() or RAND() is not supported",
        ),
        (
            "^SELECT COUNT(*) FROM (SELECT UNIX_TIMESTAMP() AS r FROM t GROUP BY id) GROUP BY r",
            "NOW() or RAND() is not supported",
        ),
        ("CREATE TABLE u (id INT) WITH (^'connector' = 'kafka'); SELECT * FROM u", "'kafka'"),
        ("SET 'table.local-time-zone' = 'Asia/Tokyo'; SELECT ^NOW()", "instead of UTC is not supported"),
    ]);
}

#[test]
fn scripts_past_a_limit() {
    let doubling: String = (0..40)
        .map(|at| format!("CREATE VIEW v{} AS SELECT * FROM v{at} UNION ALL SELECT * FROM v{at};", at + 1))
        .collect();
    let scripts = [
        (format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), "nested deeper"),
        (format!("SELECT 1{}", " + id".repeat(40_000)), "nested deeper"),
        (format!("SELECT 1{}", "+1".repeat(200_000)), "tokens"),
        (
            format!("SELECT {}id > 0{} FROM t", "(".repeat(40), ") BETWEEN FALSE AND TRUE".repeat(40)),
            "too large",
        ),
        (format!("CREATE VIEW v0 AS SELECT id FROM t; {doubling} SELECT * FROM v40"), "operators"),
        // A parser that went back and tried again at each level would never finish these.
        (format!("SELECT {}1{}", "SUBSTRING(".repeat(40), ", 1, 1, 1)".repeat(40)), "takes 2 to 3"),
        (format!("SELECT {}1{}", "POSITION(".repeat(40), ")".repeat(40)), "expected IN"),
        (" ".repeat(2 << 20), "1 MiB"),
    ];
    for (script, message) in scripts {
        Job::new(&format!("{TABLE}{script}")).run().assert_fails(2, &[message]);
    }
}
