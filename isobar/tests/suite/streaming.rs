//! Jobs whose input is still open. Each step waits for a line of results, never for a time.

use nix::sys::signal::Signal;

use crate::harness::{Job, Running};

const EVENTS: &str =
    "CREATE TABLE events (k STRING, s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
    WITH ('connector' = 'stdin', 'format' = 'csv');";
const COUNTS: &str = "SELECT k, SECOND(window_end) AS until, COUNT(*) AS n
    FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY k, window_start, window_end";

/// A job that has fired its first window, and has a second one open.
fn with_one_window_open() -> Running {
    let mut job = Job::new(&format!("{EVENTS}{COUNTS}")).start();
    job.send("a,1\na,2\na,11\n");
    assert_eq!([job.line(), job.line()], ["k,until,n", "a,10,2"]);
    job
}

#[test]
fn a_window_fires_when_the_watermark_passes_and_a_late_row_is_counted() {
    let mut job = with_one_window_open();
    job.send("a,3\na,10");
    let outcome = job.finish();
    assert_eq!(outcome.stdout, "a,20,2\n");
    assert_eq!(
        [&outcome.report["late_rows"], &outcome.report["rows_in"], &outcome.report["rows_out"]],
        [1, 5, 2]
    );
    assert!(outcome.stderr.contains("1 late"), "{}", outcome.stderr);
}

#[test]
fn a_signal_stops_the_job_with_a_report_and_fires_no_open_window() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let outcome = with_one_window_open().signal(signal);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(0), ""));
        assert_eq!([&outcome.report["state"], &outcome.report["watermark_held_by"]], ["stopped", "events"]);
    }
}

#[test]
fn a_closed_pipe_stops_an_endless_job() {
    let mut job = Job::new("CREATE TABLE t (n INT) WITH ('connector' = 'datagen'); SELECT n FROM t").start();
    assert_eq!(job.line(), "n");
    let outcome = job.close_results();
    assert_eq!(
        (outcome.status, &outcome.report["state"]),
        (Some(0), &"stopped".into()),
        "{}",
        outcome.stderr
    );
}

#[test]
fn an_updating_result_over_endless_input_prints_each_change() {
    let mut job =
        Job::new(&format!("{EVENTS} SELECT k, COUNT(*) AS n FROM events GROUP BY k HAVING COUNT(*) < 3"))
            .start();
    job.send("a,1\n");
    assert_eq!([job.line(), job.line()], ["_op,k,n", "+I,a,1"]);
    job.send("a,2\n");
    assert_eq!([job.line(), job.line()], ["-U,a,1", "+U,a,2"]);
    job.send("a,3\n");
    assert_eq!(job.finish().stdout, "-U,a,2\n");
}

#[test]
fn a_silent_table_stops_holding_windows_after_its_idle_timeout() {
    let script = format!(
        "{} CREATE TABLE past WITH ('connector' = 'filesystem', 'path' = 'in.csv', 'scan.watermark.idle-timeout' = '0') LIKE live;
         CREATE VIEW events AS SELECT * FROM live UNION ALL SELECT * FROM past; {COUNTS}",
        EVENTS.replace("events", "live"),
    );
    let arguments = "--set table.exec.source.idle-timeout=200ms --set source.rate=50";
    let rows: String = (0..100_000).map(|second| format!("a,{second}\n")).collect();
    let mut job = Job::new(&script).file("in.csv", rows).arguments(arguments).start();
    assert_eq!([job.line(), job.line()], ["k,until,n", "a,10,10"]);
    assert_eq!(job.signal(Signal::SIGINT).status, Some(0));
}

#[test]
fn an_idle_table_lets_windows_close_as_far_as_an_ended_one_went() {
    let script = format!(
        "{} CREATE TABLE past WITH ('connector' = 'filesystem', 'path' = 'in.csv') LIKE live;
         CREATE VIEW events AS SELECT * FROM live UNION ALL SELECT * FROM past; {COUNTS}",
        EVENTS.replace("events", "live"),
    );
    let job = Job::new(&script)
        .file("in.csv", "a,1\na,11\n")
        .arguments("--set table.exec.source.idle-timeout=200ms");
    let mut job = job.start();
    assert_eq!([job.line(), job.line()], ["k,until,n", "a,10,1"]);
    job.send("a,12\n");
    assert_eq!(job.finish().stdout, "a,20,2\n");
}

#[test]
fn windows_close_while_later_files_are_still_unread() {
    let script = EVENTS.replace("'stdin'", "'filesystem', 'path' = 'in'") + COUNTS;
    let first: String = (0..100_000).map(|second| format!("a,{second}\n")).collect();
    let job = Job::new(&script).file("in/1.csv", first).file("in/2.csv", "").file("in/3.csv", "a,15\n");
    let mut job = job.arguments("--set source.rate=100").start();
    assert_eq!([job.line(), job.line()], ["k,until,n", "a,10,10"]);
    assert_eq!(job.signal(Signal::SIGINT).stdout, "");
}

#[test]
fn a_path_that_is_a_pipe_is_read_as_rows_arrive() {
    let script = EVENTS.replace("'stdin'", "'filesystem', 'path' = '/dev/stdin'") + "SELECT k FROM events";
    let mut job = Job::new(&script).start();
    job.send("a,1\n");
    assert_eq!([job.line(), job.line()], ["k", "a"]);
    assert_eq!(job.finish().status, Some(0));
}
