//! Small inputs that would take no end of time or memory, were nothing to bound them.

use nix::sys::signal::Signal;

use crate::harness::Job;
use crate::harness::workspace::{Workspace, files, files_in, lines};

#[test]
fn a_constant_that_builds_a_huge_value_is_refused() {
    let workspace = Workspace::empty();
    for value in [
        "REPEAT('x', 2000000000)",
        "REPEAT(REPEAT('x', 130000), 130000)",
        "LPAD('x', 2000000000, 'y')",
        "REPLACE(REPEAT('x', 130000), 'x', REPEAT('y', 130000))",
        "REGEXP_REPLACE(REPEAT('x', 130000), 'x', REPEAT('y', 130000))",
    ] {
        workspace.write("job.sql", &format!("SELECT CHAR_LENGTH({value})"));
        // With a gigabyte of data at most, a command that built the value would abort.
        let limited = |arguments| workspace.start_under(&["prlimit", "--data=1000000000"], arguments);
        assert!(matches!(limited("explain job.sql").wait_to_exit(), Some(0 | 2)), "{value}");
        let mut job = limited("run job.sql");
        assert!(job.wait_to_exit() > Some(0) && job.log().contains("limit"), "{value}: {}", job.log());
    }
}

#[test]
fn windows_that_all_close_at_once_leave_in_batches() {
    let script = format!(
        "CREATE TABLE t (k INT, ts AS TO_TIMESTAMP_LTZ(0, 0), WATERMARK FOR ts AS ts) WITH ({});
         CREATE TABLE out WITH ('connector' = 'blackhole') AS SELECT k, window_end, COUNT(*) AS n
         FROM TABLE(CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '1' DAY)) GROUP BY k, window_start, window_end",
        files("in.csv", "csv")
    );
    let outcome = Job::new(&script).file("in.csv", lines(0..4000)).run();
    assert_eq!(outcome.report["rows_out"], 4000 * 1440, "{}", outcome.stderr);
    assert!(
        outcome.report["peak_rss_bytes"].as_u64() < Some(130 << 20),
        "{}",
        outcome.report["peak_rss_bytes"]
    );
}

#[test]
fn thousands_of_compressed_partitions_fit_in_the_memory_limit() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", &lines(0..6000));
    let out = format!(
        "CREATE TABLE out (n INT, p INT) PARTITIONED BY (p) WITH ({}, 'sink.compression' = 'gzip');",
        files("out", "csv")
    );
    let outcome = workspace.try_query(&format!(
        "SET 'resources.max-memory' = '200 mb'; CREATE TABLE t (n INT) WITH ({}); {out} INSERT INTO out SELECT n, MOD(n, 3000) FROM t",
        files("in.csv", "csv")
    ));
    outcome.assert_fails(0, &[]);
    assert!(
        outcome.report["peak_rss_bytes"].as_u64() < Some(200 << 20),
        "{}",
        outcome.report["peak_rss_bytes"]
    );
    assert_eq!(files_in(&workspace.path("out")).len(), 3000);
    assert_eq!(workspace.query(&(out + "SELECT COUNT(DISTINCT n), COUNT(*) FROM out")), ["6000,6000"]);
}

#[test]
fn a_limit_ends_a_query_over_an_endless_table() {
    let workspace = Workspace::empty();
    let endless = "CREATE TABLE t (n INT) WITH ('connector' = 'datagen');";
    assert_eq!(workspace.query(&format!("{endless} SELECT n FROM t LIMIT 3")).len(), 3);
    assert_eq!(
        workspace
            .query(&format!("{endless} SET 'parallelism.default' = '3'; SELECT n FROM t WHERE n > 0 LIMIT 5"))
            .len(),
        5
    );

    // Another statement has no end, so the job has none.
    let script = format!(
        "{endless} CREATE TABLE few (n INT) WITH ('connector' = 'blackhole'); CREATE TABLE s (n INT) WITH ('connector' = 'stdin', 'format' = 'csv');
         INSERT INTO few SELECT n FROM t LIMIT 1; SELECT n FROM s"
    );
    let mut job = Job::new(&script).arguments("--format jsonl").start();
    for n in 0..20 {
        job.send(&format!("{n}\n"));
        assert_eq!(job.line(), format!(r#"{{"n":{n}}}"#));
    }
    assert_eq!(job.signal(Signal::SIGTERM).status, Some(0));
}
