//! Watched folders that several tasks read.

use std::collections::BTreeSet;
use std::fs;

use super::{DRILL, assert_is_each_number};
use crate::harness::process::wait_until;
use crate::harness::workspace::{RESUME, Workspace, committed, files, has_read, lines};

const WATCHED: &str = "'source.monitor-interval' = '20 ms'";

#[test]
fn logs_that_are_rotated_in_every_way_are_read_once_through_rescales_and_a_crash() {
    let mut workspace = Workspace::empty();
    workspace.write(
        "job.sql",
        &format!(
            "SET 'execution.checkpointing.interval' = '50 ms';
             CREATE TABLE t (n INT) WITH ({}, {WATCHED}); CREATE TABLE out (n INT) WITH ({}); INSERT INTO out SELECT n FROM t",
            files("in", "csv"),
            files("out", "csv")
        ),
    );
    fs::create_dir(workspace.path("in")).unwrap();
    let mut written = 0;
    let mut job = None;
    for round in 0..8 {
        if round % 4 == 0 {
            drop(job.take());
            job = Some(workspace.listen(&format!(
                "{RESUME} {}",
                if round == 0 { "--set parallelism.default=3" } else { DRILL }
            )));
        }
        for log in 0..4 {
            let path = workspace.path(&format!("in/{log}.log"));
            let old = workspace.path(&format!("in/{log}.log.{round}"));
            let coming = workspace.path("coming");
            let more = lines(written..written + 5);
            written += 5;
            match (round + log) % 3 {
                _ if round == 0 => fs::write(&path, more).unwrap(),
                0 => workspace.append(&format!("in/{log}.log"), &more),
                1 => fs::rename(&path, old).and_then(|()| fs::write(&path, more)).unwrap(),
                _ => {
                    fs::write(&coming, fs::read_to_string(&path).unwrap() + &more).unwrap();
                    fs::rename(coming, path).unwrap();
                }
            }
        }
        wait_until("the lines", || committed(&workspace.path("out")).len() as u64 >= written);
    }
    assert_is_each_number(&committed(&workspace.path("out")), written);
}

#[test]
fn a_task_without_files_lets_windows_close_but_not_before_its_own_files_are_read() {
    let mut workspace = Workspace::empty();
    workspace.write(
        "job.sql",
        &format!(
            "SET 'execution.checkpointing.interval' = '50 ms';
             CREATE TABLE t (s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts) WITH ({}, {WATCHED}, 'scan.parallelism' = '4');
             CREATE TABLE out (n BIGINT) WITH ({});
             INSERT INTO out SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end",
            files("in", "csv"),
            files("out", "csv")
        ),
    );
    fs::create_dir(workspace.path("in")).unwrap();
    let _job = workspace.listen(RESUME);
    for delivery in 0..6 {
        for file in 0..3 {
            let start = 30 * delivery + 10 * file;
            workspace.write(&format!("coming/{file}.csv"), &lines(start..start + 10));
        }
        fs::rename(workspace.path("coming"), workspace.path(&format!("in/{delivery}"))).unwrap();
        wait_until("the windows", || committed(&workspace.path("out")).len() as u64 >= 3 * delivery + 2);
    }
    assert_eq!(committed(&workspace.path("out")), ["10"; 17]);
}

#[test]
fn a_file_that_one_task_knew_while_it_was_empty_is_not_read_again() {
    let mut workspace = Workspace::empty();
    // A task that has a backlog does not list the folder, and so keeps its records of the empty files.
    let script = format!(
        "CREATE TABLE t (n INT) WITH ({}, {WATCHED}, 'scan.parallelism' = '4'); CREATE TABLE out (n INT) WITH ({});
         INSERT INTO out SELECT n FROM t; SET 'source.rate' = '2000'; SET 'execution.checkpointing.interval' = '50 ms';",
        files("in", "csv"),
        files("out", "csv")
    );
    workspace.write("job.sql", &script);
    for log in 0..4 {
        workspace.write(&format!("in/a{log}"), "");
    }
    for log in 0..12 {
        workspace.write(&format!("in/b{log}"), &lines(200 * log..200 * (log + 1)));
    }
    let job = workspace.listen(RESUME);
    workspace.wait_for_report("job", "rows", has_read(1));
    for log in 0..4 {
        workspace.append(&format!("in/a{log}"), &lines(2400 + log..2401 + log));
    }
    let has_appended = || (2400..2404).any(|n| committed(&workspace.path("out")).contains(&n.to_string()));
    wait_until("an appended line", has_appended);
    drop(job);

    workspace.write("in/z", "2404\n");
    let _job = workspace.listen(RESUME);
    wait_until("all lines", || BTreeSet::from_iter(committed(&workspace.path("out"))).len() == 2405);
    assert_is_each_number(&committed(&workspace.path("out")), 2405);
}
