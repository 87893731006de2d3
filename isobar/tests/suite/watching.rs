//! A folder that is watched for new files.

use std::fs;

use crate::harness::process::{Process, wait_until};
use crate::harness::workspace::{RESUME, Workspace, committed, files, has_read};

#[test]
fn each_file_is_read_once_whatever_its_name_and_may_then_be_taken_away() {
    let mut workspace = Workspace::empty();
    workspace.write(
        "job.sql",
        "SET 'execution.checkpointing.interval' = '100 ms';
         CREATE TABLE t (s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
         WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv', 'source.monitor-interval' = '50 ms');
         CREATE TABLE counts (s INT, n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'csv');
         INSERT INTO counts SELECT MIN(s), COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND))
         GROUP BY window_start, window_end",
    );
    // The files of one delivery appear together, and may overlap in time.
    let deliver = |workspace: &Workspace, folder: &str, files: &[&str]| {
        for (index, rows) in files.iter().enumerate() {
            workspace.write(&format!("coming/{index}.csv"), rows);
        }
        fs::rename(workspace.path("coming"), workspace.path("in").join(folder)).unwrap();
    };
    let wait_for = |workspace: &Workspace, expected: &[&str]| {
        wait_until("the windows", || committed(&workspace.path("out")) == expected)
    };
    fs::create_dir(workspace.path("in")).unwrap();
    let job = workspace.listen("run job.sql --state-dir state");
    deliver(&workspace, "m", &["1\n11\n", "2\n12\n"]);
    wait_for(&workspace, &["1,2"]);
    deliver(&workspace, "z", &["13\n25\n", "14\n21\n"]);
    wait_for(&workspace, &["1,2", "11,4"]);
    let seen = workspace.json("status job")["last_checkpoint"].as_u64();
    workspace.wait_for_report("job", "two more checkpoints", |report| {
        report["last_checkpoint"].as_u64() > seen.map(|checkpoint| checkpoint + 1)
    });
    drop(job);

    fs::remove_dir_all(workspace.path("in/z")).unwrap();
    deliver(&workspace, "a", &["26\n31\n"]);
    let _job = workspace.listen("run job.sql --state-dir state");
    wait_for(&workspace, &["1,2", "11,4", "21,3"]);
    let report = workspace.wait_for_report("job", "the rows", |report| report["rows_in"].as_u64() > Some(0));
    assert_eq!(report["late_rows"], 0);
}

fn start_tailing(workspace: &mut Workspace, path: &str) -> Process {
    workspace.write(
        "job.sql",
        &format!(
            "SET 'execution.checkpointing.interval' = '100 ms';
             CREATE TABLE t (s STRING) WITH ({}, 'source.monitor-interval' = '50 ms');
             CREATE TABLE out (s STRING) WITH ({}); INSERT INTO out SELECT * FROM t",
            files(path, "csv"),
            files("out", "csv")
        ),
    );
    workspace.listen(RESUME)
}

/// Each line is one letter.
#[track_caller]
fn wait_to_copy(workspace: &Workspace, letters: &str) {
    workspace.wait_for_report("job", letters, |_| committed(&workspace.path("out")).len() >= letters.len());
    workspace.wait_for_checkpoint();
    assert_eq!(committed(&workspace.path("out")).concat(), letters);
}

#[test]
fn a_log_is_followed_as_it_grows_and_is_rotated() {
    for path in ["in", "in/app.log"] {
        let mut workspace = Workspace::empty();
        workspace.write("in/app.log", "a\n");
        let job = start_tailing(&mut workspace, path);
        wait_to_copy(&workspace, "a");
        workspace.append("in/app.log", "b\nc\n");
        wait_to_copy(&workspace, "abc");

        workspace.append("in/app.log", "d\n");
        fs::rename(workspace.path("in/app.log"), workspace.path("in/app.log.1")).unwrap();
        workspace.write("in/app.log", "e\n");
        wait_to_copy(&workspace, "abcde");

        drop(job);
        workspace.append("in/app.log", "f\n");
        fs::rename(workspace.path("in/app.log.1"), workspace.path("in/app.log.2")).unwrap();
        fs::rename(workspace.path("in/app.log"), workspace.path("in/app.log.1")).unwrap();
        workspace.write("in/app.log", "g\n");
        let _job = start_tailing(&mut workspace, path);
        wait_to_copy(&workspace, "abcdefg");
    }
}

#[test]
fn a_log_that_is_copied_and_emptied_is_read_once_and_one_that_is_written_over_fails() {
    let mut workspace = Workspace::empty();
    workspace.write("in/app.log", "a\nb\n");
    let job = start_tailing(&mut workspace, "in");
    wait_to_copy(&workspace, "ab");
    drop(job);
    workspace.append("in/app.log", "c\n");
    fs::copy(workspace.path("in/app.log"), workspace.path("in/app.log.1")).unwrap();
    workspace.write("in/app.log", "d\n");
    let job = start_tailing(&mut workspace, "in");
    wait_to_copy(&workspace, "abcd");
    drop(job);
    workspace.write("in/app.log", "x\ny\n");
    workspace.run(RESUME).assert_fails(1, &["app.log has been written over"]);
}

#[test]
fn a_folder_that_was_away_is_not_read_again() {
    let mut workspace = Workspace::empty();
    workspace.write("in/a.csv", "a\n");
    let _job = start_tailing(&mut workspace, "in");
    wait_to_copy(&workspace, "a");
    fs::rename(workspace.path("in"), workspace.path("away")).unwrap();
    workspace.wait_for_checkpoint();
    workspace.write("away/b.csv", "b\n");
    fs::rename(workspace.path("away"), workspace.path("in")).unwrap();
    wait_to_copy(&workspace, "ab");
}

#[test]
fn a_row_from_the_far_future_is_kept_and_makes_no_other_late() {
    let script = format!(
        "CREATE TABLE t (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ({}, 'source.monitor-interval' = '50 ms');
         SELECT window_start, COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY window_start, window_end;",
        files("in", "csv")
    );
    let rows = "2024-05-01 10:00:00\n2099-01-01 00:00:00\n2024-05-01 10:30:00\n2024-05-01 11:00:00\n";
    for (setting, future_rows, late_rows) in [("", 1, 0), ("SET 'source.max-time-ahead' = '36000 d';", 0, 2)]
    {
        let mut workspace = Workspace::empty();
        workspace.write("in/a.csv", rows);
        let (report, printed) = workspace.stop_when(&format!("{script} {setting}"), |report| {
            has_read(4)(report) && report["rows_out"] == 1 && report["late_rows"] == late_rows
        });
        assert_eq!(report["future_rows"], future_rows);
        assert_eq!(printed.contains("2024-05-01 10:00:00.000,2"), late_rows == 0, "{printed}");
    }
}
