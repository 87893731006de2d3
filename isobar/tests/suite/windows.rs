//! The spellings of windows.

use crate::harness::{Job, Outcome};

fn query(sql: &str) -> Outcome {
    let table = "CREATE TABLE t (k STRING, s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts - INTERVAL '1' MINUTE)
        WITH ('connector' = 'filesystem', 'path' = 'in.csv', 'format' = 'csv');";
    Job::new(&format!("{table}{sql}")).file("in.csv", "a,11\na,12\nb,14\na,23\n").run()
}

fn counts(from: &str) -> String {
    format!(
        "SELECT k, SECOND(window_start), SECOND(window_end), COUNT(*) FROM {from} GROUP BY window_end, k, window_start"
    )
}

fn legacy_counts(function: &str, arguments: &str) -> String {
    let [start, end] = ["START", "END"].map(|part| format!("SECOND({function}_{part}({arguments}))"));
    format!("SELECT k, {start}, {end}, COUNT(*) FROM t GROUP BY {function}({arguments}), k")
}

fn assert_all_give(queries: &[String], expected: &[&str]) {
    for sql in queries {
        assert_eq!(query(sql).sorted_rows(), expected, "{sql}");
    }
}

#[test]
fn tumble() {
    let queries = [
        counts("TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECONDS))"),
        counts("TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '0:10' MINUTE TO SECOND) AS w"),
        counts("TABLE(tumble(SIZE => INTERVAL 10 SECOND, DATA => TABLE t, TIMECOL => DESCRIPTOR(ts)))"),
        counts("TABLE(TUMBLE((SELECT k, ts FROM t), DESCRIPTOR(ts), INTERVAL '10' SECOND))"),
        counts(
            "(SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND)) WHERE window_end > ts)",
        ),
        legacy_counts("TUMBLE", "ts, INTERVAL '10' SECOND"),
    ];
    assert_all_give(&queries, &["a,10,20,2", "a,20,30,1", "b,10,20,1"]);
}

#[test]
fn hop() {
    let queries = [
        counts("TABLE(HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '20' SECOND))"),
        counts(
            "TABLE(HOP(DATA => TABLE t, TIMECOL => DESCRIPTOR(ts), SIZE => INTERVAL '20' SECOND, SLIDE => INTERVAL '10' SECOND))",
        ),
        legacy_counts("HOP", "ts, INTERVAL '10' SECOND, INTERVAL '20' SECOND"),
    ];
    assert_all_give(&queries, &["a,0,20,2", "a,10,30,3", "a,20,40,1", "b,0,20,1", "b,10,30,1"]);
}

#[test]
fn session() {
    let queries = [
        counts("TABLE(SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), INTERVAL '5' SECOND))"),
        counts(
            "TABLE(SESSION(DATA => TABLE t PARTITION BY (k), TIMECOL => DESCRIPTOR(ts), GAP => INTERVAL '5' SECOND))",
        ),
        legacy_counts("SESSION", "ts, INTERVAL '5' SECOND"),
    ];
    assert_all_give(&queries, &["a,11,17,2", "a,23,28,1", "b,14,19,1"]);
    let unpartitioned = counts("TABLE(SESSION(TABLE t, DESCRIPTOR(ts), INTERVAL '5' SECOND))");
    assert_all_give(&[unpartitioned], &["a,11,19,2", "a,23,28,1", "b,11,19,1"]);
}

#[test]
fn without_an_aggregate_each_row_is_given_its_windows() {
    let from = "TABLE(CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '10' SECOND, INTERVAL '3' SECOND))";
    let outcome = query(&format!("SELECT s, SECOND(window_start), CAST(window_time AS TIME(3)) FROM {from}"));
    let expected = [
        "11,3,00:00:12.999",
        "12,3,00:00:12.999",
        "14,13,00:00:17.999",
        "14,13,00:00:22.999",
        "23,23,00:00:27.999",
        "23,23,00:00:32.999",
    ];
    assert_eq!(outcome.rows(), expected);
}

#[test]
fn grouping_by_only_one_bound_gives_an_updating_result() {
    let outcome = query(
        "SELECT SECOND(window_end), COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_end",
    );
    assert_eq!(outcome.rows(), ["20,3", "30,1"]);
}
