//! A job that goes on with a changed script or changed input uses only what still means the same.

use std::fs;
use std::io::Write;
use std::process::Command;

use serde_json::Value;

use crate::harness::process::{output_of, wait_until};
use crate::harness::services::Service;
use crate::harness::workspace::{RESUME, Workspace, committed, files, files_in, has_read, lines};

const WATCHED: &str = "'source.monitor-interval' = '50 ms'";
const LOW_RATE: &str = "SET 'source.rate' = '300'; SET 'batch.rows' = '10';";
const FREQUENT_CHECKPOINTS: &str = "SET 'execution.checkpointing.interval' = '100 ms';";

fn numbers_in(workspace: &Workspace) -> Vec<u64> {
    let first = |line: &String| line.split(',').next().unwrap().parse().unwrap();
    let mut numbers = Vec::from_iter(committed(&workspace.path("out")).iter().map(first));
    numbers.sort_unstable();
    numbers
}

fn copy_script(options: &str) -> String {
    format!(
        "CREATE TABLE t (n BIGINT) WITH ({options}); CREATE TABLE out (n BIGINT) WITH ({}); INSERT INTO out SELECT n FROM t;",
        files("out", "csv")
    )
}

#[test]
fn bad_rows_in_the_next_file_of_a_watched_folder_are_noticed() {
    let mut workspace = Workspace::empty();
    let table = format!("{}, {WATCHED}", files("in", "csv"));
    workspace.write("in/a.csv", &lines(0..2000));
    workspace.stop_when(&copy_script(&table), has_read(2000));
    workspace.write("in/b.csv", &("x\n".repeat(1000) + "2000\n"));
    workspace.resume(&copy_script(&table)).assert_fails(1, &["b.csv, line 1"]);
    let lenient = copy_script(&(table + ", 'csv.ignore-parse-errors' = 'true'"));
    workspace.stop_when(&lenient, |report| report["bad_rows"] == 1000);
}

#[test]
fn a_position_does_not_depend_on_which_rows_are_bad() {
    let mut workspace = Workspace::empty();
    let row = |n| format!("{n},{}\n", if n % 3 == 0 { "x" } else { "1" });
    workspace.write("in.csv", &String::from_iter((0..5000).map(row)));
    let script = |second: &str| {
        format!(
            "CREATE TABLE t (n BIGINT, m INT) WITH ({}, 'csv.ignore-parse-errors' = 'true');
             CREATE TABLE out (n BIGINT, m INT) WITH ({}); INSERT INTO out SELECT n, {second} FROM t;",
            files("in.csv", "csv"),
            files("out", "csv")
        )
    };
    workspace.stop_when(&(script("0") + LOW_RATE), has_read(100));
    workspace.stop_when(&(script("m") + LOW_RATE), has_read(400));
    workspace.resume(&script("0")).assert_fails(0, &[]);
    assert_eq!(numbers_in(&workspace), Vec::from_iter(0..5000));
}

#[test]
fn an_edit_to_how_a_file_starts_shifts_no_row_and_swaps_no_column() {
    let mut workspace = Workspace::empty();
    let table = files("in.csv", "csv");
    workspace.write("in.csv", &lines(0..5000));
    workspace.stop_when(&(copy_script(&table) + LOW_RATE), has_read(100));
    workspace.resume(&copy_script(&format!("{table}, 'csv.skip-lines' = '10'"))).assert_fails(0, &[]);
    assert_eq!(numbers_in(&workspace), Vec::from_iter(0..5000));

    let mut workspace = Workspace::empty();
    workspace.write("in.csv", &("b,a\n".to_owned() + &"x,y\n".repeat(5000)));
    let script =
        |other| format!("CREATE TABLE t (a STRING, {other} STRING) WITH ({table}); SELECT a FROM t;");
    workspace.stop_when(&(script("b") + LOW_RATE), has_read(100));
    workspace.resume(&script("c")).assert_fails(1, &["began to read in.csv with a header"]);
}

#[test]
fn a_watermark_is_forgotten_when_its_column_is_worked_out_otherwise() {
    let mut workspace = Workspace::empty();
    let table = |time| {
        format!(
            "CREATE TABLE t (n BIGINT, ts AS TO_TIMESTAMP_LTZ({time}, 3), WATERMARK FOR ts AS ts) WITH ({}, {WATCHED});",
            files("in", "csv")
        )
    };
    workspace.write("in/a", "1700000000\n");
    workspace.stop_when(&(table("n * 1000") + "SELECT ts FROM t"), has_read(1));
    workspace.write("in/b", "1600000000000\n1600900000000\n");
    let (report, _) = workspace.stop_when(
        &(table("n") + "SELECT COUNT(*) FROM t GROUP BY TUMBLE(ts, INTERVAL '1' DAY)"),
        |report| report["rows_out"] == 1 || report["late_rows"] != 0,
    );
    assert_eq!(report["late_rows"], 0);
}

#[test]
fn a_final_table_of_another_column_is_refused() {
    let mut workspace = Workspace::empty();
    workspace.write("in.csv", &String::from_iter((0..5000).map(|n| format!("{n},-{n}\n"))));
    let script = |name| {
        format!(
            "CREATE TABLE t (a INT, b INT) WITH ({}); SELECT {name} FROM t ORDER BY {name};",
            files("in.csv", "csv")
        )
    };
    workspace.stop_when(&(script("a") + LOW_RATE), has_read(100));
    workspace.resume(&script("b")).assert_fails(2, &["--drop-state"]);
    assert_eq!(workspace.resume(&script("a")).rows().len(), 5000);
}

#[test]
fn a_folder_that_was_being_read_can_be_watched() {
    let mut workspace = Workspace::empty();
    let table = files("in", "csv");
    workspace.write("in/a.csv", &lines(0..50));
    workspace.write("in/b.csv", &lines(50..5000));
    workspace.stop_when(&(copy_script(&table) + LOW_RATE), has_read(100));
    workspace.write("in/0.csv", &lines(5000..5010));
    let out = workspace.path("out");
    workspace.stop_when(&(copy_script(&format!("{table}, {WATCHED}")) + FREQUENT_CHECKPOINTS), move |_| {
        committed(&out).len() >= 5010
    });
    assert_eq!(numbers_in(&workspace), Vec::from_iter(0..5010));
}

#[test]
fn a_join_keeps_its_rows_when_it_is_given_a_time_to_live() {
    for join in ["JOIN", "FULL JOIN"] {
        let mut workspace = Workspace::empty();
        let script = format!(
            "CREATE TABLE a (k INT) WITH ({}, {WATCHED}); CREATE TABLE b (k INT, n INT) WITH ({}, {WATCHED});
             SELECT b.n, a.k FROM a {join} b ON a.k = b.k;",
            files("a", "csv"),
            files("b", "csv")
        );
        workspace.write("a/0", "1\n");
        workspace.write("b/0", "1,100\n");
        workspace.stop_when(&script, has_read(2));
        workspace.write("job.sql", &format!("SET 'table.exec.state.ttl' = '1 d'; {script}"));
        let job = workspace.start(&format!("{RESUME} --changelog"));
        for n in 101..105 {
            workspace.write(&format!("b/{n}"), &format!("1,{n}\n"));
            assert_eq!(job.wait_for_log(&format!("+I,{n},")), "1", "{join}");
        }
    }
}

#[test]
fn state_keeps_its_age_through_moves_and_restores() {
    let mut workspace = Workspace::empty();
    workspace.write("in/a.csv", &lines(0..500));
    let script = format!(
        "SET 'table.exec.state.ttl' = '3 s'; CREATE TABLE t (k INT) WITH ({}, {WATCHED}); SELECT k, COUNT(*) FROM t GROUP BY k;",
        files("in", "csv")
    );
    let keys = |report: &Value| -> u64 {
        let group =
            report["components"].as_array().unwrap().iter().filter(|component| component["id"] == "group-1");
        group
            .flat_map(|component| component["tasks"].as_array().unwrap())
            .filter_map(|task| task["state_keys"].as_u64())
            .sum()
    };
    workspace.stop_when(&script, |report| keys(report) == 500);
    let mut executors = 1;
    // No run lasts for the time-to-live, so only an age that outlives them all can end it.
    wait_until("the state to expire", || {
        executors = executors % 3 + 1;
        let (report, _) = workspace.stop_when(
            &format!("{script} {FREQUENT_CHECKPOINTS} SET 'parallelism.default' = '{executors}';"),
            |report| report["state"] == "running" && report["elapsed_seconds"].as_f64() > Some(1.2),
        );
        keys(&report) < 500
    });
}

#[test]
fn a_damaged_checkpoint_whose_files_were_taken_away_is_not_passed_over() {
    let mut workspace = Workspace::empty();
    let script = copy_script(&files("in.csv", "csv"));
    workspace.write("in.csv", &lines(0..5000));
    workspace.stop_when(
        &format!("{script} {LOW_RATE} SET 'execution.checkpointing.interval' = '1 h';"),
        has_read(100),
    );
    fs::remove_dir_all(workspace.path("out")).unwrap();
    damage_newest_checkpoint(&workspace);
    workspace.resume(&script).assert_fails(1, &["twice"]);
    assert!(committed(&workspace.path("out")).is_empty());
}

pub fn damage_newest_checkpoint(workspace: &Workspace) {
    let manifest = files_in(&workspace.path("state/manifests")).pop().unwrap();
    fs::File::options().append(true).open(manifest).unwrap().write_all(b"!").unwrap();
}

#[test]
fn a_file_that_is_cut_short_fails_the_job() {
    let mut workspace = Workspace::empty();
    let script = copy_script(&files("in.csv", "csv"));
    let whole = lines(0..3_000_000);
    let cut =
        |workspace: &Workspace| workspace.write("in.csv", &whole[..whole.find("\n400000\n").unwrap() + 1]);
    workspace.write("in.csv", &whole);
    workspace.stop_when(&format!("{script} {LOW_RATE}"), has_read(10));
    cut(&workspace);
    workspace.resume(&script).assert_fails(1, &["cut short"]);

    workspace.write("in.csv", &whole);
    workspace.write("job.sql", &script);
    let mut job = workspace.listen(&format!("{RESUME} --set source.rate=100000"));
    workspace.wait_for_report("job", "rows", has_read(5000));
    cut(&workspace);
    assert_eq!(job.wait_to_exit(), Some(1));
    assert!(job.log().contains("cut short"), "{}", job.log());
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn on_s3_an_object_that_is_replaced_is_not_spliced_and_a_folder_marker_is_no_file() {
    let (s3, variables) = Service::s3();
    let mut workspace = Workspace::empty();
    workspace.variables = variables;
    let put = |workspace: &Workspace, key: &str, text: &str| {
        workspace.write("upload", text);
        let mut curl = Command::new("curl");
        curl.args([
            "--fail",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            "isobar:only-for-tests",
        ]);
        curl.args([
            "-X",
            "PUT",
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            "-H",
            "Content-Type: text/plain",
            "--data-binary",
            "@upload",
        ]);
        let sent =
            output_of(curl.arg(format!("http://{}/jobs/{key}", s3.address)).current_dir(workspace.path("")));
        assert!(sent.status.success(), "{sent:?}");
    };
    put(&workspace, "small/", "");
    put(&workspace, "small/day/", "");
    put(&workspace, "small/day/a.csv", "1\n2\n");
    let table = |path| format!("CREATE TABLE t (s STRING) WITH ({});", files(path, "csv"));
    assert_eq!(workspace.query(&(table("s3://jobs/small") + "SELECT * FROM t")), ["1", "2"]);

    let rows = |letter: &str| (letter.repeat(999) + "\n").repeat(60_000);
    put(&workspace, "large.csv", &rows("a"));
    workspace.write("job.sql", &(table("s3://jobs/large.csv") + "SELECT COUNT(DISTINCT s) FROM t"));
    let mut job = workspace.listen("run job.sql --set source.rate=4000");
    workspace.wait_for_report("job", "rows", has_read(1));
    put(&workspace, "large.csv", &rows("b"));
    assert_eq!(job.wait_to_exit(), Some(1));
    assert!(job.log().contains("replaced"), "{}", job.log());
}
