//! Forms of query that neither the conformance cases nor the comparison with DuckDB reach.

use crate::harness::{Job, Outcome};

const TABLES: &str = "
CREATE TABLE t (k STRING, v INT, ts AS TO_TIMESTAMP_LTZ(s, 0), s INT, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  WITH ('connector' = 'filesystem', 'path' = 't.csv', 'format' = 'csv');
CREATE TABLE rates (k STRING PRIMARY KEY NOT ENFORCED, rate INT, s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'filesystem', 'path' = 'rates.csv', 'format' = 'csv');";

fn run(query: &str) -> Outcome {
    let job =
        Job::new(&format!("{TABLES}{query}")).file("t.csv", "a,1,1\nb,2,3\na,4,4\na,3,2\nb,,9\na,5,7\n");
    job.file("rates.csv", "a,10,2\na,20,4\nb,30,5\n").run()
}

#[test]
fn a_temporal_join_takes_the_version_at_each_rows_time() {
    let join = |kind, more| {
        run(&format!(
            "SELECT t.s, rate FROM t {kind} rates FOR SYSTEM_TIME AS OF t.ts AS r ON t.k = r.k {more}"
        ))
    };
    assert_eq!(join("LEFT JOIN", "").sorted_rows(), ["1,", "2,10", "3,", "4,20", "7,20", "9,30"]);
    // An older version that passes the test does not stand in for a newer one that fails it.
    assert_eq!(join("JOIN", "AND rate < 20").rows(), ["2,10"]);
    assert_eq!(join("JOIN", "WHERE rate < 20").rows(), ["2,10"]);
    assert_eq!(join("LEFT JOIN", "AND rate < 20 WHERE t.k = 'a'").sorted_rows(), ["1,", "2,10", "4,", "7,"]);
}

#[test]
fn a_lookup_waits_for_its_whole_table_and_retracts_nothing() {
    let query =
        "SELECT t.s, rate FROM t LEFT JOIN rates FOR SYSTEM_TIME AS OF PROCTIME() AS r ON t.v * 10 = r.rate";
    assert_eq!(run(query).sorted_rows(), ["1,10", "2,30", "3,20", "4,", "7,", "9,"]);
}

#[test]
fn a_natural_full_join_shows_each_shared_column_once() {
    let outcome = run(
        "SELECT * FROM (VALUES (1, 'x')) AS l (k, a) NATURAL FULL JOIN (VALUES ('y', 2)) AS r (b, k) ORDER BY k",
    );
    assert_eq!(outcome.stdout, "k,a,b\n1,x,\n2,,y\n");
}

#[test]
fn a_scalar_subquery_with_two_rows_fails_the_job() {
    assert_eq!(run("SELECT (SELECT rate FROM rates AS r WHERE r.s = t.s) FROM t WHERE v = 4").rows(), ["20"]);
    run("SELECT (SELECT rate FROM rates AS r WHERE r.k = t.k) FROM t")
        .assert_fails(1, &["rows; aggregate them"]);
}

#[test]
fn several_values_are_not_in_a_subquery_only_if_no_row_could_match() {
    assert_eq!(
        run("SELECT s FROM t WHERE (k, v) NOT IN (SELECT k, rate / 10 FROM rates)").sorted_rows(),
        ["2", "3", "4", "7"]
    );
}

#[test]
fn a_map_unnests_with_positions() {
    let outcome = run("SELECT x, y, n FROM UNNEST(MAP['a', 7, 'b', 8]) WITH ORDINALITY AS u (x, y, n)");
    assert_eq!(outcome.rows(), ["a,7,1", "b,8,2"]);
    assert_eq!(run("SELECT x FROM t, LATERAL UNNEST(ARRAY[v, s]) AS u (x) WHERE v = 5").rows(), ["5", "7"]);
}

#[test]
fn results_come_in_the_order_that_is_asked_for() {
    assert_eq!(run("SELECT v FROM t ORDER BY ts").rows(), ["1", "3", "2", "4", "5", ""]);
    assert_eq!(run("SELECT s FROM t ORDER BY k DESC, v").rows(), ["9", "3", "1", "2", "4", "7"]);
    assert_eq!(
        run("SELECT k FROM t GROUP BY k ORDER BY COUNT(*) OFFSET 0 ROWS FETCH FIRST 2 ROWS ONLY").rows(),
        ["b", "a"]
    );
    assert_eq!(run("SELECT s FROM t LIMIT 2 OFFSET 1").rows(), ["3", "4"]);
    assert_eq!(run("SELECT s FROM t LIMIT 0").rows(), [""; 0]);
}

#[test]
fn deduplication_keeps_the_first_or_the_last_row_by_either_time() {
    let kept = |order| {
        run(&format!(
            "SELECT s FROM t WHERE s < 5 QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY {order}) = 1"
        ))
    };
    for (order, rows) in [
        ("ts", ["1", "3"]),
        ("ts DESC", ["3", "4"]),
        ("PROCTIME()", ["1", "3"]),
        ("PROCTIME() DESC", ["2", "3"]),
    ] {
        assert_eq!(kept(order).sorted_rows(), rows, "{order}");
    }
}

#[test]
fn windows_of_a_number_of_rows_leave_out_an_unfinished_one() {
    assert_eq!(
        run("SELECT k, SUM(s) FROM t GROUP BY k, TUMBLE(ts, 2)").sorted_rows(),
        ["a,11", "a,3", "b,12"]
    );
    assert_eq!(run("SELECT SUM(s) FROM t GROUP BY HOP(ts, 2, 3)").rows(), ["6", "14"]);
}

#[test]
fn aggregates_that_gather_values() {
    let aggregates = [
        ("ARRAY_AGG(v)", "[2, NULL]"),
        ("ARRAY_AGG(v IGNORE NULLS)", "[2]"),
        ("COLLECT(k)", "{b=2}"),
        ("COLLECT(k) FILTER (WHERE s < 0)", "{}"),
        ("PERCENTILE(s, 0.25)", "4.5"),
        ("PERCENTILE(s, 1) - PERCENTILE(s, 0)", "6.0"),
        ("LAST_VALUE(v) RESPECT NULLS IS NULL", "TRUE"),
        ("CHAR_LENGTH(JSON_ARRAYAGG(v))", "3"),
        ("JSON_VALUE(JSON_OBJECTAGG(KEY 'n' || s VALUE v), '$.n3')", "2"),
    ];
    for (aggregate, result) in aggregates {
        let outcome = run(&format!("SELECT CAST({aggregate} AS STRING) FROM t WHERE k = 'b'"));
        assert_eq!(outcome.rows()[0].trim_matches('"'), result);
    }
}

#[test]
fn a_hint_changes_a_tables_options_for_one_use() {
    assert_eq!(run("SELECT COUNT(*) FROM t /*+ OPTIONS('path' = 'rates.csv') */ AS r, t").rows(), ["18"]);
}

#[test]
fn a_table_takes_its_columns_from_its_query() {
    assert_eq!(
        run("CREATE TABLE out WITH ('connector' = 'print') AS SELECT k, s FROM t WHERE v = 5").stdout,
        "+I[a, 7]\n"
    );
}

#[test]
fn one_row_can_match_more_than_one_call_emits() {
    let outcome = Job::new(
        "CREATE TABLE n (i BIGINT) WITH ('connector' = 'datagen', 'fields.i.kind' = 'sequence', 'fields.i.start' = '1', 'fields.i.end' = '600');
         SELECT COUNT(*), SUM(a.i * b.i) FROM n AS a, n AS b WHERE a.i <> b.i",
    );
    assert_eq!(
        outcome.arguments("--set drill.rescale-interval=5ms --set batch.linger=1s").run().rows(),
        ["359400,32435909900"]
    );
}
