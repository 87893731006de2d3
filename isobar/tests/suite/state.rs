//! State goes away when it should, and has one owner however it is moved.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use serde_json::Value;

use crate::harness::Job;
use crate::harness::process::wait_until;
use crate::harness::workspace::{FULL_SPEED, Workspace, files_in};

fn component<'a>(report: &'a Value, id: &str) -> &'a Value {
    report["components"]
        .as_array()
        .unwrap()
        .iter()
        .find(|component| component["id"] == id)
        .unwrap_or(&Value::Null)
}

fn keys(report: &Value, id: &str) -> Option<u64> {
    component(report, id)["tasks"].as_array()?.iter().map(|task| task["state_keys"].as_u64()).sum()
}

#[test]
fn closed_sessions_leave_nothing_in_memory_or_in_checkpoints() {
    let script = |rate: u32| {
        format!(
            "SET 'execution.checkpointing.interval' = '50 ms';
             CREATE TABLE t (id BIGINT, ts AS TO_TIMESTAMP_LTZ(id / 1000000 * 60, 0), WATERMARK FOR ts AS ts) WITH (
               'connector' = 'datagen', 'rows-per-second' = '{rate}',
               'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '9000000000000');
             CREATE TABLE out WITH ('connector' = 'blackhole') AS
             SELECT id, COUNT(*) AS n FROM t WHERE id <= 10000 GROUP BY id, SESSION(ts, INTERVAL '10' SECOND)"
        )
    };
    let mut workspace = Workspace::empty();
    let folder = workspace.path("state/state");
    let stored =
        || files_in(&folder).iter().flat_map(fs::metadata).map(|metadata| metadata.len()).sum::<u64>();
    workspace.write("job.sql", &script(10_000));
    let open = workspace.listen("run job.sql --state-dir state");
    workspace.wait_for_report("job", "open sessions", |report| keys(report, "session-1") == Some(10_000));
    workspace.wait_for_progress();
    assert!(stored() > 100_000, "{}", stored());
    drop(open);

    workspace.write("job.sql", &script(1_000_000));
    let _closing = workspace.listen("run job.sql --state-dir state");
    workspace.wait_for_report("job", "no sessions", |report| {
        report["rows_out"] == 10_000 && keys(report, "session-1") == Some(0)
    });
    wait_until("checkpoints to shrink", || stored() < 5_000);
}

#[test]
fn state_expires_at_its_time_to_live_though_no_key_is_read_again() {
    for (id, query) in [
        ("join-1", "SELECT a.k FROM t AS a JOIN t AS b ON a.k = b.k"),
        ("group-1", "SELECT k, COUNT(*) FROM t GROUP BY k"),
        ("rank-1", "SELECT k FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY PROCTIME()) = 1"),
        ("over-1", "SELECT k, COUNT(*) OVER (PARTITION BY k ORDER BY PROCTIME()) FROM t"),
    ] {
        let mut workspace = Workspace::empty();
        assert!(Command::new("mkfifo").arg(workspace.path("pipe")).status().unwrap().success());
        let table =
            "CREATE TABLE t (k INT) WITH ('connector' = 'filesystem', 'path' = 'pipe', 'format' = 'csv')";
        workspace.write("job.sql", &format!("SET 'table.exec.state.ttl' = '200 ms'; {table}; {query}"));
        let mut pipe = File::options().read(true).write(true).open(workspace.path("pipe")).unwrap();
        let _job = workspace.listen("run job.sql --changelog");
        for key in 0..2000 {
            writeln!(pipe, "{key}").unwrap();
        }
        workspace.wait_for_report("job", id, |report| {
            report["rows_out"].as_u64() >= Some(2000) && keys(report, id) == Some(0)
        });
    }
}

#[test]
fn a_join_with_a_time_to_live_levels_off_on_keys_that_never_repeat() {
    let mut workspace = Workspace::empty();
    workspace.write(
        "job.sql",
        "SET 'table.exec.state.ttl' = '200 ms';
         CREATE TABLE t (k BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '10000');
         CREATE TABLE out WITH ('connector' = 'blackhole') AS SELECT a.k FROM t AS a JOIN t AS b ON a.k = b.k",
    );
    // A linger that outlasts the time-to-live would leave the state either empty or one whole batch.
    let _job = workspace.listen("run job.sql --set batch.linger=10ms");
    for rows in [20_000, 40_000] {
        workspace.wait_for_report("job", "a level", |report| {
            report["rows_in"].as_u64() > Some(rows) && matches!(keys(report, "join-1"), Some(1..5000))
        });
    }
}

#[test]
fn explain_warns_of_the_state_that_nothing_removes() {
    let workspace = Workspace::empty();
    let table =
        "CREATE TABLE t (k INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen');";
    let join = "SELECT a.k FROM t a JOIN t b ON a.k = b.k";
    let ttl = "SET 'table.exec.state.ttl' = '1 h';";
    for (script, warns) in [
        (join.to_owned(), true),
        (format!("{ttl}{join}"), false),
        (format!("{join} AND a.ts BETWEEN b.ts AND b.ts + INTERVAL '1' HOUR"), false),
        ("SELECT DISTINCT k FROM t".into(), true),
        ("SELECT COUNT(*) FROM t".into(), false),
        ("SELECT k FROM t GROUP BY k, TUMBLE(ts, INTERVAL '1' HOUR)".into(), false),
        ("SELECT SUM(k) OVER (PARTITION BY k ORDER BY ts) FROM t".into(), true),
        (
            "SELECT SUM(k) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '1' HOUR PRECEDING) FROM t".into(),
            false,
        ),
    ] {
        workspace.write("job.sql", &format!("{table}{script}"));
        assert_eq!(
            workspace.succeed("explain job.sql").contains("warning: state grows without bound"),
            warns,
            "{script}"
        );
    }
}

/// Every key's windows are open and are updated at each size, and one sink's file is never committed.
fn assert_exact_through(executors: &[usize]) {
    let mut workspace = Workspace::new();
    let _server = workspace.listen("serve --state-dir state");
    workspace.succeed("submit job.sql");
    for count in executors {
        let report = workspace.json(&format!("rescale job window-1={count}"));
        assert_eq!(component(&report, "window-1")["executors"], *count);
        workspace.wait_for_progress();
    }
    workspace.finish();
    workspace.assert_output_is_exact();
}

#[test]
fn open_windows_and_files_go_from_three_executors_to_one() {
    assert_exact_through(&[3, 2, 1]);
}

#[test]
fn a_key_that_moves_away_and_back_finds_no_stale_copy() {
    assert_exact_through(&[1, 2, 1, 2]);
}

#[test]
fn a_checkpoint_of_fused_operators_restores_apart_and_back() {
    let mut workspace = Workspace::new();
    for (executors, is_fused) in [(1, true), (2, false), (1, true)] {
        let _job =
            workspace.listen(&format!("run job.sql --state-dir state --set parallelism.default={executors}"));
        assert_eq!(component(&workspace.wait_for_progress(), "window-1")["fused"], is_fused);
    }
    workspace.succeed(&format!("run job.sql --state-dir state {FULL_SPEED}"));
    workspace.assert_output_is_exact();
}

/// Otherwise the next operator would forget a group that is still in use.
#[test]
fn under_a_time_to_live_a_result_that_has_not_changed_is_sent_again() {
    for query in [
        "SELECT k, MAX(v) FROM t GROUP BY k",
        "SELECT k, v FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY PROCTIME() DESC) = 1",
    ] {
        for (ttl, expected) in [("0 d", "+I,1,5"), ("1 d", "+I,1,5 -U,1,5 +U,1,5")] {
            let mut job = Job::new(&format!(
                "SET 'table.exec.state.ttl' = '{ttl}'; CREATE TABLE t (k INT, v INT) WITH ('connector' = 'stdin', 'format' = 'csv'); {query}"
            ))
            .arguments("--changelog")
            .start();
            job.send("1,5\n");
            let first = [job.line(), job.line()];
            job.send("1,5\n");
            assert_eq!(
                format!("{} {}", first[1], job.finish().stdout.replace('\n', " ")).trim(),
                expected,
                "{query}"
            );
        }
    }
}
