//! Sources and sinks with many tasks give what one task gives, through rescales and crashes.

mod services;
mod watched;

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::Value;

use crate::harness::Job;
use crate::harness::workspace::{RESUME, Workspace, committed, files, files_in, has_read, is_hidden, lines};

const DRILL: &str = "--set drill.rescale-interval=30ms";
const ROWS: u64 = 12_000;

/// Twelve files that overlap in time. One row in fifty is late, and half of all rows have one key.
fn with_events() -> Workspace {
    let workspace = Workspace::empty();
    for file in 0..12 {
        let mut text = String::new();
        for n in file * 1000..(file + 1) * 1000 {
            let second = 1000 + n / 10 - file * 20 - if n % 50 == 49 { 40 } else { 0 };
            writeln!(text, "{n},{},{second}", if n % 2 == 0 { 0 } else { n % 37 }).unwrap();
        }
        workspace.write(&format!("in/{file:02}.csv"), &text);
    }
    workspace
}

fn events(more: &str) -> String {
    format!(
        "CREATE TABLE t (n INT, k INT, s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts - INTERVAL '2' SECOND)
         WITH ({}{more});",
        files("in", "csv")
    )
}

fn windows(source: &str, sink: &str) -> String {
    format!(
        "{} CREATE TABLE out (k INT, s INT, n BIGINT, total INT) WITH ({}{sink});
         INSERT INTO out SELECT k, MIN(s), COUNT(*), SUM(n) FROM TABLE(HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '20' SECOND))
         GROUP BY k, window_start, window_end;",
        events(source),
        files("out", "csv")
    )
}

fn tasks_of(report: &Value, component: &str) -> usize {
    let components = report["components"].as_array().unwrap();
    components.iter().find(|shown| shown["id"] == component).unwrap()["tasks"].as_array().unwrap().len()
}

/// Runs the script to its end, and takes its output away.
fn output_of(workspace: &Workspace, script: &str, arguments: &str) -> (Vec<String>, Value) {
    workspace.write("job.sql", script);
    workspace.succeed(&format!("run job.sql --report report.json {arguments}"));
    let rows = committed(&workspace.path("out"));
    std::fs::remove_dir_all(workspace.path("out")).unwrap();
    (rows, serde_json::from_slice(&std::fs::read(workspace.path("report.json")).unwrap()).unwrap())
}

#[test]
fn windows_and_late_rows_are_the_same_with_any_number_of_readers_and_key_groups() {
    let workspace = with_events();
    let (expected, alone) =
        output_of(&workspace, &windows(", 'scan.parallelism' = '1'", ""), "--set resources.max-cores=1");
    assert!(alone["late_rows"].as_u64() > Some(100), "{alone}");

    let pinned = windows(", 'scan.parallelism' = '5'", ", 'sink.parallelism' = '3'");
    let (rows, report) =
        output_of(&workspace, &pinned, "--set parallelism.default=140 --set pipeline.max-parallelism=300");
    assert_eq!(["t", "window-1", "out"].map(|component| tasks_of(&report, component)), [5, 140, 3]);
    assert_eq!((&rows, &report["late_rows"]), (&expected, &alone["late_rows"]));

    let (rows, report) = output_of(&workspace, &windows("", ""), &format!("{DRILL} --set source.rate=8000"));
    assert!(report["reconfigurations"].to_string().contains("aised t from"), "{report}");
    assert_eq!(
        (&rows, &report["late_rows"], &report["rows_in"]),
        (&expected, &alone["late_rows"], &ROWS.into())
    );
}

#[test]
fn crashes_at_other_sizes_lose_and_double_nothing_and_leave_no_hidden_file() {
    let mut workspace = with_events();
    let (expected, _) = output_of(&workspace, &windows("", ""), "");
    for (read, readers, writers) in [(1500, 4, 3), (1500, 2, 5), (1500, 7, 2)] {
        let source = format!(", 'scan.parallelism' = '{readers}'");
        let sink =
            format!(", 'sink.parallelism' = '{writers}', 'sink.rolling-policy.rollover-interval' = '200 ms'");
        workspace.write("job.sql", &windows(&source, &sink));
        let _job = workspace
            .listen(&format!("{RESUME} --set source.rate=2000 --set execution.checkpointing.interval=50ms"));
        workspace.wait_for_report("job", "rows", has_read(read));
    }
    workspace.resume(&windows(", 'scan.parallelism' = '1'", "")).assert_fails(0, &[]);
    assert_eq!(committed(&workspace.path("out")), expected);
    assert!(!files_in(&workspace.path("out")).iter().any(|file| is_hidden(file)));
}

#[test]
fn a_result_that_depends_on_order_keeps_one_reader_and_explain_says_why() {
    let workspace = with_events();
    let script =
        format!("{} SELECT FIRST_VALUE(n), LAST_VALUE(n) FROM t", events(", 'scan.parallelism' = '4'"));
    assert_eq!(
        workspace.query(&script).last().unwrap().trim_start_matches("+U,").trim_start_matches("+I,"),
        "0,11999"
    );
    workspace.write("job.sql", &script);
    assert!(
        workspace
            .succeed("explain job.sql")
            .contains("one reader, since a result depends on the order of its rows")
    );
}

#[test]
fn the_last_row_of_a_key_is_the_same_after_a_lookup() {
    let workspace = with_events();
    workspace.write("names.csv", "0,zero\n");
    let script = format!(
        "CREATE TABLE t (n INT, k INT, s INT, seen AS PROCTIME()) WITH ({}, 'scan.parallelism' = '4');
         CREATE TABLE names (k INT, name STRING) WITH ({});
         SELECT name, LAST_VALUE(n) FROM t JOIN names FOR SYSTEM_TIME AS OF t.seen ON t.k = names.k GROUP BY name",
        files("in", "csv"),
        files("names.csv", "csv")
    );
    assert!(workspace.query(&script).last().unwrap().ends_with("zero,11998"));
    workspace.write("job.sql", &script);
    assert!(workspace.succeed("explain job.sql").contains("one reader, since a result depends on the order"));
}

#[test]
fn a_small_load_makes_one_file_however_many_tasks_could_write() {
    let workspace = with_events();
    let script = format!(
        "{} CREATE TABLE out (n INT) WITH ({}); INSERT INTO out SELECT n FROM t WHERE k > 3",
        events(""),
        files("out", "csv")
    );
    workspace.write("job.sql", &script);
    workspace.succeed("run job.sql --set parallelism.default=6");
    assert_eq!(files_in(&workspace.path("out")).len(), 1);
}

#[test]
fn a_partition_is_marked_only_when_every_task_has_committed_its_files() {
    let mut workspace = with_events();
    let sink = "'sink.parallelism' = '4', 'sink.partition-commit.policy.kind' = 'success-file',
        'sink.partition-commit.trigger' = 'partition-time', 'sink.partition-commit.delay' = '2 min',
        'partition.time-extractor.timestamp-pattern' = '1970-01-01 00:$minute:00', 'sink.rolling-policy.rollover-interval' = '1 h'";
    workspace.write(
        "job.sql",
        &format!(
            "{} CREATE TABLE out (n INT, `minute` STRING) PARTITIONED BY (`minute`) WITH ({}, {sink});
             INSERT INTO out SELECT n, DATE_FORMAT(ts, 'mm') FROM t",
            events(", 'scan.parallelism' = '3'"),
            files("out", "csv")
        ),
    );
    let mut job = workspace
        .listen(&format!("{RESUME} --set source.rate=5000 --set execution.checkpointing.interval=30ms"));
    let folder = workspace.path("out/minute=18");
    crate::harness::process::wait_until("the marker", || folder.join("_SUCCESS").exists());
    let parts = || BTreeSet::from_iter(files_in(&folder).into_iter().filter(|file| !is_hidden(file)));
    let when_marked = parts();
    assert_eq!(job.wait_to_exit(), Some(0));
    assert_eq!(parts(), when_marked);
    assert!(when_marked.len() > 1);
}

#[test]
fn ranges_of_one_large_file_have_each_record_once_and_keep_their_line_numbers() {
    let mut workspace = Workspace::empty();
    // Line ends inside quotes would mislead a reader that only looked for the next one.
    let filler = format!("{}\n7,\"\"x\"\"\n", "y".repeat(4000));
    let mut text = String::from("n,note\n");
    for n in 0..ROWS {
        writeln!(text, "{n},\"{filler}\"").unwrap();
    }
    workspace.write("in.csv", &text);
    let script = |readers: usize| {
        format!(
            "CREATE TABLE t (n INT, note STRING) WITH ({}, 'scan.parallelism' = '{readers}');
             CREATE TABLE out (n INT) WITH ({}); INSERT INTO out SELECT n FROM t;",
            files("in.csv", "csv"),
            files("out", "csv")
        )
    };
    workspace.stop_when(&format!("{} SET 'source.rate' = '500';", script(1)), has_read(100));
    let (report, _) =
        workspace.stop_when(&format!("{} SET 'source.rate' = '500';", script(3)), has_read(300));
    let tasks = report["components"][0]["tasks"].as_array().unwrap();
    assert!(tasks.iter().all(|task| task["rows_in_per_second"].as_f64() > Some(0.0)), "{report}");
    workspace.resume(&script(2)).assert_fails(0, &[]);
    assert_is_each_number(&committed(&workspace.path("out")), ROWS);

    workspace.append("in.csv", "oops,x\n");
    workspace.write("job.sql", &script(3));
    workspace.run("run job.sql").assert_fails(1, &[&format!("line {}", 3 * ROWS + 2)]);
}

fn assert_is_each_number(rows: &[String], count: u64) {
    let mut numbers = Vec::from_iter(rows.iter().map(|row| row.parse::<u64>().unwrap()));
    numbers.sort_unstable();
    assert!(numbers.iter().copied().eq(0..count), "{} rows of {count}", numbers.len());
}

#[test]
fn a_sequence_is_generated_once_while_its_tasks_change() {
    let script = format!(
        "CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '60000',
           'fields.n.kind' = 'sequence', 'fields.n.start' = '0', 'fields.n.end' = '69999');
         CREATE TABLE out (n INT) WITH ({}); INSERT INTO out SELECT n FROM t",
        files("out", "csv")
    );
    let (rows, report) = output_of(&Workspace::empty(), &script, DRILL);
    assert!(report["reconfigurations"].to_string().contains("aised t from"), "{report}");
    assert_is_each_number(&rows, 70_000);
}

#[test]
fn a_pipe_stays_with_its_task_until_its_last_row_is_out() {
    let script =
        format!("CREATE TABLE t (n BIGINT) WITH ({}); SELECT COUNT(*) FROM t", files("/dev/stdin", "csv"));
    let mut job =
        Job::new(&script).arguments(&format!("{DRILL} --set drill.seed=4 --set source.rate=10000")).start();
    job.send(&lines(0..8000));
    assert!(job.finish().rows().last().unwrap().ends_with("8000"));
}

#[test]
fn a_file_that_comes_after_the_start_is_not_read_when_the_tasks_change() {
    let mut workspace = Workspace::empty();
    workspace.write("in/a.csv", &lines(0..1500));
    workspace.write("in/b.csv", &lines(1500..3000));
    workspace.write(
        "job.sql",
        &format!("CREATE TABLE t (n INT) WITH ({}); CREATE TABLE out (n INT) WITH ({}); INSERT INTO out SELECT n FROM t", files("in", "csv"), files("out", "csv")),
    );
    let mut job = workspace.listen(&format!("run job.sql {DRILL} --set source.rate=2000"));
    workspace.wait_for_report("job", "rows", has_read(1));
    workspace.write("in/c.csv", "9999\n");
    assert_eq!(job.wait_to_exit(), Some(0));
    assert_is_each_number(&committed(&workspace.path("out")), 3000);
}

#[test]
fn the_key_groups_bound_the_tasks_and_stay_as_at_the_first_start() {
    let mut workspace = with_events();
    let (expected, _) = output_of(&workspace, &windows("", ""), "");
    workspace
        .run("run job.sql --set parallelism.default=129")
        .assert_fails(2, &["set 'pipeline.max-parallelism' to 129 or more"]);
    let with_groups = |count| format!("{} SET 'pipeline.max-parallelism' = '{count}';", windows("", ""));
    workspace.stop_when(&format!("{} SET 'source.rate' = '3000';", with_groups(7)), has_read(1000));
    workspace.resume(&with_groups(512)).assert_fails(0, &["'pipeline.max-parallelism' stays 7"]);
    assert_eq!(committed(&workspace.path("out")), expected);
}
