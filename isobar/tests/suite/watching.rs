//! A folder that is watched for new files.

use std::fs;

use crate::harness::process::wait_until;
use crate::harness::site::{Site, committed};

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
