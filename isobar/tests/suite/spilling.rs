//! Jobs whose state is four times their memory limit.

use crate::harness::workspace::Workspace;

/// A third of it is the code of a debug build.
const LIMIT_BYTES: u64 = 190 << 20;
const KEYS: u64 = 50_000;
const WIDTH: u64 = 16_000;

/// Each key gets two rows, a whole pass apart, so the second finds its state on disk.
fn script(query: &str) -> String {
    format!(
        "SET 'resources.max-memory' = '{LIMIT_BYTES}'; SET 'batch.rows' = '100'; SET 'resources.max-cores' = '2';
        CREATE TABLE t (n BIGINT, k AS MOD(n, {KEYS}), wide AS LPAD(CAST(n AS STRING), 6, '0') || REPEAT('x', {WIDTH} - 6))
        WITH ('connector' = 'datagen', 'rows-per-second' = '1000000', 'fields.n.kind' = 'sequence',
            'fields.n.start' = '0', 'fields.n.end' = '{}');
        {query}",
        2 * KEYS - 1
    )
}

#[test]
fn the_answer_is_exact_through_a_rescale_and_a_kill() {
    let mut workspace = Workspace::empty();
    let groups = "SELECT k, COUNT(*) AS copies, FIRST_VALUE(wide) AS wide FROM t GROUP BY k";
    let totals = "COUNT(*), SUM(copies), SUM(CAST(LEFT(wide, 6) AS BIGINT)), SUM(CHAR_LENGTH(wide))";
    workspace.write("job.sql", &script(&format!("SELECT {totals} FROM ({groups})")));
    let run = "run job.sql --state-dir state --format csv";

    let paced = format!("--set source.rate-trace=trace.csv --set source.trace-peak={KEYS}");
    workspace.write("trace.csv", "timestamp,value\n0,1\n1,0\n10000,1\n");
    let job = workspace.listen(&format!("{run} {paced} --set execution.checkpointing.interval=1s"));
    workspace.wait_for_report("job", "every key", |report| {
        let tasks = report["components"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|component| component["tasks"].as_array().unwrap());
        tasks.map(|task| task["state_bytes"].as_u64().unwrap()).sum::<u64>() > KEYS * WIDTH
    });
    let checkpoint = workspace.json("rescale job group-1=3")["last_checkpoint"].as_u64().unwrap_or(0);
    workspace.wait_for_report("job", "a checkpoint", |report| {
        report["last_checkpoint"].as_u64() > Some(checkpoint + 1)
    });
    drop(job);

    let resumed = workspace.run(&format!("{run} --report report.json"));
    assert_eq!(resumed.rows(), [format!("{KEYS},{},{},{}", 2 * KEYS, KEYS * (KEYS - 1) / 2, KEYS * WIDTH)]);
    assert!(KEYS * WIDTH > 4 * LIMIT_BYTES && resumed.report["rows_in"] == KEYS);
}

const ROWS: u64 = 150_000;
const ROW_BYTES: u64 = 2000;

/// Asserts that each query gives the number of rows in `t`, which take up half as much again as the limit.
fn assert_each_counts_the_rows(queries: &[String]) {
    const { assert!(ROWS * ROW_BYTES > LIMIT_BYTES * 3 / 2) };
    let table = format!(
        "SET 'resources.max-memory' = '{LIMIT_BYTES}'; SET 'batch.rows' = '500'; SET 'resources.max-cores' = '2';
        CREATE TABLE t (n BIGINT, one AS n / {ROWS}, wide AS LPAD(CAST(n AS STRING), 6, '0') || REPEAT('x', {ROW_BYTES} - 6),
            ts AS TO_TIMESTAMP_LTZ(n, 3), WATERMARK FOR ts AS ts)
        WITH ('connector' = 'datagen', 'rows-per-second' = '1000000', 'fields.n.kind' = 'sequence',
            'fields.n.start' = '0', 'fields.n.end' = '{}');",
        ROWS - 1
    );
    for query in queries {
        assert_eq!(Workspace::empty().query(&format!("{table} {query}")), [ROWS.to_string()], "{query}");
    }
}

#[test]
fn one_key_can_hold_more_than_the_limit() {
    let again = "SELECT wide FROM t UNION ALL SELECT LPAD(CAST(n / 2 AS STRING), 6, '0') || SUBSTRING(wide, 7) FROM t WHERE n % 9000 = 0";
    assert_each_counts_the_rows(&[
        format!("SELECT COUNT(DISTINCT wide) FROM ({again})"),
        format!(
            "SELECT COUNT(NULLIF(wide, '')) FROM t JOIN (SELECT one FROM t WHERE n = {ROWS} - 1) USING (one)"
        ),
        format!("SELECT COUNT(NULLIF(wide, '')) FROM (SELECT wide FROM t ORDER BY n LIMIT {ROWS})"),
    ]);
}

#[test]
fn one_window_can_hold_more_than_the_limit() {
    let distinct = |windows| {
        format!("SELECT COUNT(DISTINCT wide) AS n FROM {windows} GROUP BY window_start, window_end")
    };
    assert_each_counts_the_rows(&[
        distinct("SESSION(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE)"),
        format!(
            "SELECT MAX(n) FROM ({})",
            distinct("CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '2' MINUTE, INTERVAL '4' MINUTE)")
        ),
    ]);
}

#[test]
fn one_maximum_over_updates_can_hold_more_than_the_limit() {
    let updates = "SELECT n, MAX(n) AS most FROM t GROUP BY n";
    let wide = format!("LPAD(CAST(most AS STRING), 6, '0') || REPEAT('x', {ROW_BYTES} - 6)");
    assert_each_counts_the_rows(&[format!("SELECT CAST(LEFT(MAX({wide}), 6) AS INT) + 1 FROM ({updates})")]);
}

#[test]
fn a_folder_that_cannot_take_the_state_is_named() {
    let mut workspace = Workspace::empty();
    workspace.set("TMPDIR", "absent");
    let outcome = workspace.try_query(&script("SELECT COUNT(*) FROM (SELECT DISTINCT wide FROM t)"));
    outcome.assert_fails(1, &["cannot keep state on disk in absent", "TMPDIR"]);
}
