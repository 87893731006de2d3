//! A job that goes on with a changed script or changed input uses only what still means the same.

use std::fs;
use std::io::Write;
use std::process::Command;

use serde_json::Value;

use crate::harness::process::{output_of, wait_until};
use crate::harness::services::Service;
use crate::harness::site::{RESUME, Site, committed, files, files_in, has_read, lines};

const WATCHED: &str = "'source.monitor-interval' = '50 ms'";
const SLOWLY: &str = "SET 'source.rate' = '300'; SET 'batch.rows' = '10';";
const BRISKLY: &str = "SET 'execution.checkpointing.interval' = '100 ms';";

fn numbers_in(site: &Site) -> Vec<u64> {
    let first = |line: &String| line.split(',').next().unwrap().parse().unwrap();
    let mut numbers = Vec::from_iter(committed(&site.path("out")).iter().map(first));
    numbers.sort_unstable();
    numbers
}

fn copying(options: &str) -> String {
    format!(
        "CREATE TABLE t (n BIGINT) WITH ({options}); CREATE TABLE out (n BIGINT) WITH ({}); INSERT INTO out SELECT n FROM t;",
        files("out", "csv")
    )
}

#[test]
fn bad_rows_in_the_next_file_of_a_watched_folder_are_noticed() {
    let (mut site, table) = (Site::empty(), format!("{}, {WATCHED}", files("in", "csv")));
    site.write("in/a.csv", &lines(0..2000));
    site.stop_when(&copying(&table), has_read(2000));
    site.write("in/b.csv", &("x\n".repeat(1000) + "2000\n"));
    site.resume(&copying(&table)).assert_fails(1, &["b.csv, line 1"]);
    let lenient = copying(&(table + ", 'csv.ignore-parse-errors' = 'true'"));
    site.stop_when(&lenient, |it| it["bad_rows"] == 1000);
}

#[test]
fn a_position_does_not_depend_on_which_rows_are_bad() {
    let mut site = Site::empty();
    let row = |n| format!("{n},{}\n", if n % 3 == 0 { "x" } else { "1" });
    site.write("in.csv", &String::from_iter((0..5000).map(row)));
    let script = |second: &str| {
        format!(
            "CREATE TABLE t (n BIGINT, m INT) WITH ({}, 'csv.ignore-parse-errors' = 'true');
             CREATE TABLE out (n BIGINT, m INT) WITH ({}); INSERT INTO out SELECT n, {second} FROM t;",
            files("in.csv", "csv"),
            files("out", "csv")
        )
    };
    site.stop_when(&(script("0") + SLOWLY), has_read(100));
    site.stop_when(&(script("m") + SLOWLY), has_read(400));
    site.resume(&script("0")).assert_fails(0, &[]);
    assert_eq!(numbers_in(&site), Vec::from_iter(0..5000));
}

#[test]
fn an_edit_to_how_a_file_starts_shifts_no_row_and_swaps_no_column() {
    let (mut site, table) = (Site::empty(), files("in.csv", "csv"));
    site.write("in.csv", &lines(0..5000));
    site.stop_when(&(copying(&table) + SLOWLY), has_read(100));
    site.resume(&copying(&format!("{table}, 'csv.skip-lines' = '10'"))).assert_fails(0, &[]);
    assert_eq!(numbers_in(&site), Vec::from_iter(0..5000));

    let mut site = Site::empty();
    site.write("in.csv", &("b,a\n".to_owned() + &"x,y\n".repeat(5000)));
    let script =
        |other| format!("CREATE TABLE t (a STRING, {other} STRING) WITH ({table}); SELECT a FROM t;");
    site.stop_when(&(script("b") + SLOWLY), has_read(100));
    site.resume(&script("c")).assert_fails(1, &["began to read in.csv with a header"]);
}

#[test]
fn a_watermark_is_forgotten_when_its_column_is_worked_out_otherwise() {
    let mut site = Site::empty();
    let table = |time| {
        format!(
            "CREATE TABLE t (n BIGINT, ts AS TO_TIMESTAMP_LTZ({time}, 3), WATERMARK FOR ts AS ts) WITH ({}, {WATCHED});",
            files("in", "csv")
        )
    };
    site.write("in/a", "1700000000\n");
    site.stop_when(&(table("n * 1000") + "SELECT ts FROM t"), has_read(1));
    site.write("in/b", "1600000000000\n1600900000000\n");
    let (report, _) = site
        .stop_when(&(table("n") + "SELECT COUNT(*) FROM t GROUP BY TUMBLE(ts, INTERVAL '1' DAY)"), |it| {
            it["rows_out"] == 1 || it["late_rows"] != 0
        });
    assert_eq!(report["late_rows"], 0);
}

#[test]
fn a_final_table_of_another_column_is_refused() {
    let mut site = Site::empty();
    site.write("in.csv", &String::from_iter((0..5000).map(|n| format!("{n},-{n}\n"))));
    let script = |name| {
        format!(
            "CREATE TABLE t (a INT, b INT) WITH ({}); SELECT {name} FROM t ORDER BY {name};",
            files("in.csv", "csv")
        )
    };
    site.stop_when(&(script("a") + SLOWLY), has_read(100));
    site.resume(&script("b")).assert_fails(2, &["--drop-state"]);
    assert_eq!(site.resume(&script("a")).rows().len(), 5000);
}

#[test]
fn a_folder_that_was_being_read_can_be_watched() {
    let (mut site, table) = (Site::empty(), files("in", "csv"));
    site.write("in/a.csv", &lines(0..50));
    site.write("in/b.csv", &lines(50..5000));
    site.stop_when(&(copying(&table) + SLOWLY), has_read(100));
    site.write("in/0.csv", &lines(5000..5010));
    let out = site.path("out");
    site.stop_when(&(copying(&format!("{table}, {WATCHED}")) + BRISKLY), move |_| {
        committed(&out).len() >= 5010
    });
    assert_eq!(numbers_in(&site), Vec::from_iter(0..5010));
}

#[test]
fn a_join_keeps_its_rows_when_it_is_given_a_time_to_live() {
    for join in ["JOIN", "FULL JOIN"] {
        let mut site = Site::empty();
        let script = format!(
            "CREATE TABLE a (k INT) WITH ({}, {WATCHED}); CREATE TABLE b (k INT, n INT) WITH ({}, {WATCHED});
             SELECT b.n, a.k FROM a {join} b ON a.k = b.k;",
            files("a", "csv"),
            files("b", "csv")
        );
        site.write("a/0", "1\n");
        site.write("b/0", "1,100\n");
        site.stop_when(&script, has_read(2));
        site.write("job.sql", &format!("SET 'table.exec.state.ttl' = '1 d'; {script}"));
        let job = site.start(&format!("{RESUME} --changelog"));
        for n in 101..105 {
            site.write(&format!("b/{n}"), &format!("1,{n}\n"));
            assert_eq!(job.wait_to_say(&format!("+I,{n},")), "1", "{join}");
        }
    }
}

#[test]
fn state_keeps_its_age_through_moves_and_restores() {
    let mut site = Site::empty();
    site.write("in/a.csv", &lines(0..500));
    let script = format!(
        "SET 'table.exec.state.ttl' = '3 s'; CREATE TABLE t (k INT) WITH ({}, {WATCHED}); SELECT k, COUNT(*) FROM t GROUP BY k;",
        files("in", "csv")
    );
    let keys = |report: &Value| -> u64 {
        let group = report["components"].as_array().unwrap().iter().filter(|it| it["id"] == "group-1");
        group.flat_map(|it| it["tasks"].as_array().unwrap()).filter_map(|it| it["state_keys"].as_u64()).sum()
    };
    site.stop_when(&script, |it| keys(it) == 500);
    let mut executors = 1;
    // No run lasts for the time-to-live, so only an age that outlives them all can end it.
    wait_until("the state to expire", || {
        executors = executors % 3 + 1;
        let (report, _) = site
            .stop_when(&format!("{script} {BRISKLY} SET 'parallelism.default' = '{executors}';"), |it| {
                it["state"] == "running" && it["elapsed_seconds"].as_f64() > Some(1.2)
            });
        keys(&report) < 500
    });
}

#[test]
fn a_damaged_checkpoint_whose_files_were_taken_away_is_not_passed_over() {
    let (mut site, script) = (Site::empty(), copying(&files("in.csv", "csv")));
    site.write("in.csv", &lines(0..5000));
    site.stop_when(
        &format!("{script} {SLOWLY} SET 'execution.checkpointing.interval' = '1 h';"),
        has_read(100),
    );
    fs::remove_dir_all(site.path("out")).unwrap();
    damage_newest_checkpoint(&site);
    site.resume(&script).assert_fails(1, &["twice"]);
    assert!(committed(&site.path("out")).is_empty());
}

pub fn damage_newest_checkpoint(site: &Site) {
    let manifest = files_in(&site.path("state/manifests")).pop().unwrap();
    fs::File::options().append(true).open(manifest).unwrap().write_all(b"!").unwrap();
}

#[test]
fn a_file_that_is_cut_short_fails_the_job() {
    let (mut site, script) = (Site::empty(), copying(&files("in.csv", "csv")));
    let whole = lines(0..3_000_000);
    let cut = |site: &Site| site.write("in.csv", &whole[..whole.find("\n400000\n").unwrap() + 1]);
    site.write("in.csv", &whole);
    site.stop_when(&format!("{script} {SLOWLY}"), has_read(10));
    cut(&site);
    site.resume(&script).assert_fails(1, &["cut short"]);

    site.write("in.csv", &whole);
    site.write("job.sql", &script);
    let mut job = site.listen(&format!("{RESUME} --set source.rate=100000"));
    site.wait_for_report("job", "rows", has_read(5000));
    cut(&site);
    assert_eq!(job.wait_to_exit(), Some(1));
    assert!(job.log().contains("cut short"), "{}", job.log());
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn on_s3_an_object_that_is_replaced_is_not_spliced_and_a_folder_marker_is_no_file() {
    let ((s3, variables), mut site) = (Service::s3(), Site::empty());
    site.variables = variables;
    let put = |site: &Site, key: &str, text: &str| {
        site.write("upload", text);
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
            output_of(curl.arg(format!("http://{}/jobs/{key}", s3.address)).current_dir(site.path("")));
        assert!(sent.status.success(), "{sent:?}");
    };
    put(&site, "small/", "");
    put(&site, "small/day/", "");
    put(&site, "small/day/a.csv", "1\n2\n");
    let table = |path| format!("CREATE TABLE t (s STRING) WITH ({});", files(path, "csv"));
    assert_eq!(site.query(&(table("s3://jobs/small") + "SELECT * FROM t")), ["1", "2"]);

    let rows = |letter: &str| (letter.repeat(999) + "\n").repeat(60_000);
    put(&site, "large.csv", &rows("a"));
    site.write("job.sql", &(table("s3://jobs/large.csv") + "SELECT COUNT(DISTINCT s) FROM t"));
    let mut job = site.listen("run job.sql --set source.rate=4000");
    site.wait_for_report("job", "rows", has_read(1));
    put(&site, "large.csv", &rows("b"));
    assert_eq!(job.wait_to_exit(), Some(1));
    assert!(job.log().contains("replaced"), "{}", job.log());
}
