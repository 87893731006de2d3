//! Corners of expressions that the conformance cases do not reach.

use crate::harness::Job;

/// Each expression is evaluated over a row with `zero` and `nothing`, and its result cast to text.
fn assert_values(cases: &[(&str, &str)]) {
    let outputs: Vec<_> =
        cases.iter().map(|(expr, _)| format!("IFNULL(CAST({expr} AS STRING), 'NULL')")).collect();
    let script = format!(
        "SELECT CONCAT_WS('|', {}) AS v FROM (VALUES (0, CAST(NULL AS INT))) AS t (zero, nothing)",
        outputs.join(", ")
    );
    let outcome = Job::new(&script).arguments("--format jsonl").run();
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    let row: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    let actual: Vec<_> =
        cases.iter().map(|(expr, _)| *expr).zip(row["v"].as_str().unwrap().split('|')).collect();
    assert_eq!(actual, cases);
}

#[test]
fn a_branch_that_no_row_takes_cannot_fail() {
    assert_values(&[
        ("CASE WHEN zero <> 0 THEN 1 / zero ELSE -1 END", "-1"),
        ("zero <> 0 AND 1 / zero > 0", "FALSE"),
        ("zero = 0 OR CAST('x' AS INT) > 0", "TRUE"),
        ("COALESCE(zero, 1 / zero)", "0"),
        ("1 / NULLIF(zero, 0)", "NULL"),
        ("nothing / zero", "NULL"),
    ]);
    Job::new("SELECT 1 / n FROM (VALUES (0)) AS t (n)").run().assert_fails(1, &["divided by zero", "NULLIF"]);
    Job::new("SELECT CAST(s AS INT) FROM (VALUES ('x')) AS t (s)")
        .run()
        .assert_fails(1, &["'x' cannot be read as INT", "TRY_CAST"]);
}

#[test]
fn numbers() {
    assert_values(&[
        ("2147483647 + zero + 1", "-2147483648"),
        ("-7 / 2", "-3"),
        ("ROUND(2.675e0 + zero, 2)", "2.68"),
        ("ROUND(-125 + zero, -1)", "-130"),
        ("TRUNCATE(-1.999, 1)", "-1.9"),
        ("1.0 / 3", "0.333333333333"),
        ("CAST(99.99 AS DECIMAL(3, 1))", "NULL"),
        ("CAST(0.1 AS FLOAT)", "0.1"),
        ("-0e0 = 0e0 + zero", "TRUE"),
        ("1 IN (2, nothing)", "NULL"),
    ]);
}

#[test]
fn times() {
    assert_values(&[
        ("DATE '2013-01-31' + INTERVAL '1' MONTH", "2013-02-28"),
        ("TIMESTAMP '2013-01-01 00:00:00' - INTERVAL '1 02:03' DAY TO MINUTE", "2012-12-30 21:57:00"),
        ("TIME '23:30:00' + INTERVAL '1' HOUR", "00:30:00"),
        ("TIMESTAMPADD(HOUR, 25 + zero, DATE '2013-01-01')", "2013-01-02 01:00:00.000000"),
        ("TIMESTAMPDIFF(MONTH, DATE '2013-03-15', DATE '2013-01-16')", "-1"),
        ("TO_TIMESTAMP('5 Mar 13, 1:07 PM', 'd MMM yy, h:mm a')", "2013-03-05 13:07:00.000"),
        ("TO_TIMESTAMP('soon')", "NULL"),
        ("CONVERT_TZ('2013-07-01 12:00:00', 'UTC', 'America/New_York')", "2013-07-01 08:00:00"),
        ("FROM_UNIXTIME(UNIX_TIMESTAMP('2013-01-01 05:15:00') + 60, 'HH:mm')", "05:16"),
    ]);
}

#[test]
fn text_is_counted_in_characters_and_patterns_are_only_patterns() {
    assert_values(&[
        ("SUBSTRING('Zürich ✈', 2, 2)", "ür"),
        ("POSITION('✈' IN 'Zürich ✈')", "8"),
        ("LPAD('é', 3, 'ab')", "abé"),
        ("'a.c' LIKE 'a_c' AND NOT 'abc' LIKE 'a.c'", "TRUE"),
        ("'50%' LIKE '50!%' ESCAPE '!'", "TRUE"),
        ("REGEXP_REPLACE('é1', '\\w', '$0')", "é$0"),
        ("ROW(1, ARRAY['a', NULL], MAP['k', 2])", "(1, [a, NULL], {k=2})"),
    ]);
}

/// Flink works in floats, and gives 1 for the second.
#[test]
fn the_variance_of_whole_numbers_is_the_exact_one_truncated() {
    let script = "SELECT VAR_POP(a), VAR_SAMP(b) FROM (VALUES (1, 2), (2, 0), (4, 3), (8, 1), (10, 2), (13, 4)) AS t (a, b)";
    assert_eq!(Job::new(script).run().rows(), ["18,2"]);
}

#[test]
fn arrays_and_maps() {
    assert_values(&[
        ("ARRAY_DISTINCT(ARRAY[2, nothing, 2, zero, nothing])", "[2, NULL, 0]"),
        ("ARRAY_POSITION(ARRAY[5, 0], zero)", "2"),
        ("ARRAY_REMOVE(ARRAY[0, nothing, 1], nothing)", "[0, 1]"),
        ("ARRAY_REVERSE(ARRAY_APPEND(ARRAY_PREPEND(ARRAY[1], zero), nothing))", "[NULL, 1, 0]"),
        ("ARRAY_CONCAT(ARRAY[zero], ARRAY[1.5])", "[0.0, 1.5]"),
        ("ARRAY_UNION(ARRAY[1, 2], ARRAY[2, zero])", "[1, 2, 0]"),
        ("ARRAY_EXCEPT(ARRAY[1, 2, 2], ARRAY[2, zero])", "[1]"),
        ("ARRAY_INTERSECT(ARRAY[1, 2, 2], ARRAY[2, 2, zero])", "[2]"),
        ("ARRAY_MAX(ARRAY[nothing, 3, 1]) - ARRAY_MIN(ARRAY[nothing, 3, 1])", "2"),
        ("ARRAY_SLICE(ARRAY[1, 2, 3, 4], 2, -2)", "[2, 3]"),
        ("ARRAY_SLICE(ARRAY[1, 2], 5)", "[]"),
        ("ARRAY_SORT(ARRAY[1, nothing, 2], FALSE)", "[2, 1, NULL]"),
        ("ELEMENT(ARRAY[zero])", "0"),
        ("MAP_KEYS(MAP_UNION(MAP['a', 1], MAP['b', zero]))", "[a, b]"),
        ("MAP_VALUES(MAP_UNION(MAP['a', 1], MAP['a', zero]))", "[0]"),
        ("MAP_ENTRIES(MAP['a', zero])[1].`key`", "a"),
        ("TYPEOF(nothing)", "INT"),
    ]);
}

#[test]
fn json() {
    assert_values(&[
        ("'[1]' IS JSON ARRAY AND '1' IS NOT JSON OBJECT AND 'x' IS NOT JSON", "TRUE"),
        (r#"JSON_EXISTS('{"a": 1}', '$.b')"#, "FALSE"),
        (r#"JSON_EXISTS('{"a": 1}', 'strict $.b' TRUE ON ERROR)"#, "TRUE"),
        (r#"JSON_EXISTS('{"a": 1}', 'lax $.b' TRUE ON ERROR)"#, "FALSE"),
        (r#"JSON_VALUE('{"a b": ["x"]}', '$.[''a b''][0]')"#, "x"),
        (r#"JSON_VALUE('{"a": 7}', '$.a' RETURNING INT) + 1"#, "8"),
        (r#"JSON_VALUE('{"a": {}}', '$.a')"#, "NULL"),
        ("JSON_VALUE('{}', 'lax $.a' DEFAULT 'none' ON EMPTY DEFAULT 'bad' ON ERROR)", "none"),
        ("JSON_VALUE('{', '$.a' DEFAULT 'none' ON EMPTY DEFAULT 'bad' ON ERROR)", "bad"),
        (r#"JSON_QUERY('{"a": [{"c": 1}, {"c": 2}]}', '$.a[*].c')"#, "[1,2]"),
        ("JSON_QUERY('[1]', '$' WITH CONDITIONAL ARRAY WRAPPER)", "[1]"),
        ("JSON_QUERY('[1]', '$' WITH UNCONDITIONAL ARRAY WRAPPER)", "[[1]]"),
        ("JSON_QUERY('{}', 'lax $.a' EMPTY OBJECT ON EMPTY)", "{}"),
        (
            "JSON_OBJECT('b' VALUE nothing, KEY 'a' VALUE JSON_ARRAY(zero, nothing, 'x'))",
            r#"{"a":[0,"x"],"b":null}"#,
        ),
        ("JSON_OBJECT('a' VALUE nothing ABSENT ON NULL) || JSON_ARRAY()", "{}[]"),
        ("JSON_ARRAY(nothing, JSON('{ }') NULL ON NULL)", "[null,{}]"),
        ("JSON_STRING(MAP['a', ARRAY[1.5]])", r#"{"a":[1.5]}"#),
        (r#"JSON_UNQUOTE(JSON_QUOTE('a"b'))"#, r#"a"b"#),
    ]);
    Job::new("SELECT JSON_VALUE(s, '$.a' ERROR ON ERROR) FROM (VALUES ('{}')) AS t (s)")
        .run()
        .assert_fails(1, &["no such value"]);
}
