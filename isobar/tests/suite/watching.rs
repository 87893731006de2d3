//! A folder that is watched for new files.

use std::fs;

use crate::harness::process::{Process, wait_until};
use crate::harness::site::{RESUME, Site, committed, files, has_read};

#[test]
fn each_file_is_read_once_whatever_its_name_and_may_then_be_taken_away() {
    let mut site = Site::empty();
    site.write(
        "job.sql",
        "SET 'execution.checkpointing.interval' = '100 ms';
         CREATE TABLE t (s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
         WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv', 'source.monitor-interval' = '50 ms');
         CREATE TABLE counts (s INT, n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'csv');
         INSERT INTO counts SELECT MIN(s), COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND))
         GROUP BY window_start, window_end",
    );
    // The files of one delivery appear together, and may overlap in time.
    let deliver = |site: &Site, folder: &str, files: &[&str]| {
        files.iter().enumerate().for_each(|(at, rows)| site.write(&format!("coming/{at}.csv"), rows));
        fs::rename(site.path("coming"), site.path("in").join(folder)).unwrap();
    };
    let wait_for = |site: &Site, expected: &[&str]| {
        wait_until("the windows", || committed(&site.path("out")) == expected)
    };
    fs::create_dir(site.path("in")).unwrap();
    let job = site.listen("run job.sql --state-dir state");
    deliver(&site, "m", &["1\n11\n", "2\n12\n"]);
    wait_for(&site, &["1,2"]);
    deliver(&site, "z", &["13\n25\n", "14\n21\n"]);
    wait_for(&site, &["1,2", "11,4"]);
    let seen = site.json("status job")["last_checkpoint"].as_u64();
    site.wait_for_report("job", "two more checkpoints", |it| {
        it["last_checkpoint"].as_u64() > seen.map(|it| it + 1)
    });
    drop(job);

    fs::remove_dir_all(site.path("in/z")).unwrap();
    deliver(&site, "a", &["26\n31\n"]);
    let _job = site.listen("run job.sql --state-dir state");
    wait_for(&site, &["1,2", "11,4", "21,3"]);
    assert_eq!(
        site.wait_for_report("job", "the rows", |it| it["rows_in"].as_u64() > Some(0))["late_rows"],
        0
    );
}

fn tailing(site: &mut Site, path: &str) -> Process {
    site.write(
        "job.sql",
        &format!(
            "SET 'execution.checkpointing.interval' = '100 ms';
             CREATE TABLE t (s STRING) WITH ({}, 'source.monitor-interval' = '50 ms');
             CREATE TABLE out (s STRING) WITH ({}); INSERT INTO out SELECT * FROM t",
            files(path, "csv"),
            files("out", "csv")
        ),
    );
    site.listen(RESUME)
}

/// Each line is one letter.
#[track_caller]
fn wait_to_copy(site: &Site, letters: &str) {
    site.wait_for_report("job", letters, |_| committed(&site.path("out")).len() >= letters.len());
    site.wait_for_checkpoint();
    assert_eq!(committed(&site.path("out")).concat(), letters);
}

#[test]
fn a_log_is_followed_as_it_grows_and_is_rotated() {
    for path in ["in", "in/app.log"] {
        let mut site = Site::empty();
        site.write("in/app.log", "a\n");
        let job = tailing(&mut site, path);
        wait_to_copy(&site, "a");
        site.append("in/app.log", "b\nc\n");
        wait_to_copy(&site, "abc");

        site.append("in/app.log", "d\n");
        fs::rename(site.path("in/app.log"), site.path("in/app.log.1")).unwrap();
        site.write("in/app.log", "e\n");
        wait_to_copy(&site, "abcde");

        drop(job);
        site.append("in/app.log", "f\n");
        fs::rename(site.path("in/app.log.1"), site.path("in/app.log.2")).unwrap();
        fs::rename(site.path("in/app.log"), site.path("in/app.log.1")).unwrap();
        site.write("in/app.log", "g\n");
        let _job = tailing(&mut site, path);
        wait_to_copy(&site, "abcdefg");
    }
}

#[test]
fn a_log_that_is_copied_and_emptied_is_read_once_and_one_that_is_written_over_fails() {
    let mut site = Site::empty();
    site.write("in/app.log", "a\nb\n");
    let job = tailing(&mut site, "in");
    wait_to_copy(&site, "ab");
    drop(job);
    site.append("in/app.log", "c\n");
    fs::copy(site.path("in/app.log"), site.path("in/app.log.1")).unwrap();
    site.write("in/app.log", "d\n");
    let job = tailing(&mut site, "in");
    wait_to_copy(&site, "abcd");
    drop(job);
    site.write("in/app.log", "x\ny\n");
    site.run(RESUME).assert_fails(1, &["app.log has been written over"]);
}

#[test]
fn a_folder_that_was_away_is_not_read_again() {
    let mut site = Site::empty();
    site.write("in/a.csv", "a\n");
    let _job = tailing(&mut site, "in");
    wait_to_copy(&site, "a");
    fs::rename(site.path("in"), site.path("away")).unwrap();
    site.wait_for_checkpoint();
    site.write("away/b.csv", "b\n");
    fs::rename(site.path("away"), site.path("in")).unwrap();
    wait_to_copy(&site, "ab");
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
        let mut site = Site::empty();
        site.write("in/a.csv", rows);
        let (report, printed) = site.stop_when(&format!("{script} {setting}"), |it| {
            has_read(4)(it) && it["rows_out"] == 1 && it["late_rows"] == late_rows
        });
        assert_eq!(report["future_rows"], future_rows);
        assert_eq!(printed.contains("2024-05-01 10:00:00.000,2"), late_rows == 0, "{printed}");
    }
}
