//! Kafka and PostgreSQL, read and written by several tasks.

use std::collections::BTreeMap;

use rdkafka::Message;

use super::{DRILL, assert_is_each_number, tasks_of};
use crate::harness::database::Database;
use crate::harness::kafka::{Broker, text};
use crate::harness::process::wait_until;
use crate::harness::workspace::{RESUME, Workspace, files, has_read, lines};

const ROWS: u64 = 6000;

/// Kills the job twice while it is drilled, and then lets it end with other sizes. `script` takes its sink's options.
fn run_through_crashes(script: impl Fn(&str) -> String) {
    let mut workspace = Workspace::empty();
    for sink in ["", ", 'sink.parallelism' = '5'"] {
        workspace.write("job.sql", &script(sink));
        let _job = workspace.listen(&format!(
            "{RESUME} {DRILL} --set source.rate=1500 --set execution.checkpointing.interval=100ms"
        ));
        workspace.wait_for_report("job", "rows and a checkpoint", |report| {
            has_read(1500)(report) && !report["last_checkpoint"].is_null()
        });
    }
    workspace.write("job.sql", &script(", 'sink.parallelism' = '2'"));
    workspace.succeed(&format!("{RESUME} --set parallelism.default=3"));
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn kafka_is_copied_exactly_once_and_each_key_stays_in_order() {
    let broker = Broker::start();
    broker.create("in", 6);
    broker.create("out", 3);
    for partition in 0..6 {
        broker.send("in", partition, (partition as u64..ROWS).step_by(6).map(|n| format!("{partition},{n}")));
    }
    run_through_crashes(|sink| {
        format!(
            "CREATE TABLE t (k INT, n INT) WITH ({}, 'format' = 'csv', 'scan.bounded.mode' = 'latest-offset');
             CREATE TABLE out (k INT, n INT) WITH ({}, 'format' = 'csv', 'key.format' = 'csv', 'key.fields' = 'k',
               'value.fields-include' = 'EXCEPT_KEY', 'sink.delivery-guarantee' = 'exactly-once'{sink});
             INSERT INTO out SELECT k, n FROM t",
            broker.table("in"),
            broker.table("out")
        )
    });
    let mut by_key = BTreeMap::<_, Vec<u64>>::new();
    for message in broker.messages("out") {
        by_key.entry(text(message.key())).or_default().push(text(message.payload()).parse().unwrap());
    }
    assert!(by_key.values().all(|numbers| numbers.is_sorted()));
    assert_is_each_number(&broker.values("out"), ROWS);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn ranges_of_a_table_are_inserted_once_and_counted_into_another() {
    let database = Database::start();
    database.query(&format!(
        "CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t SELECT generate_series(0, {ROWS} - 1);
         CREATE TABLE copied (n int); CREATE TABLE counts (k int PRIMARY KEY, n bigint)"
    ));
    run_through_crashes(|sink| {
        format!(
            "CREATE TABLE t (n INT PRIMARY KEY NOT ENFORCED) WITH ({}, 'scan.partition.column' = 'n', 'scan.partition.num' = '7',
               'scan.partition.lower-bound' = '100', 'scan.partition.upper-bound' = '5000');
             CREATE TABLE copied (n INT) WITH ({}{sink});
             CREATE TABLE counts (k INT PRIMARY KEY NOT ENFORCED, n BIGINT) WITH ({}{sink});
             INSERT INTO copied SELECT n FROM t; INSERT INTO counts SELECT n % 20, COUNT(*) FROM t GROUP BY n % 20",
            database.table("t"),
            database.table("copied"),
            database.table("counts")
        )
    });
    assert_is_each_number(&database.query("SELECT n FROM copied"), ROWS);
    assert_eq!(database.query("SELECT n FROM counts"), ["300"; 20]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_table_whose_rows_refer_to_one_another_keeps_one_writer() {
    let database = Database::start();
    database.query("CREATE TABLE tree (n int PRIMARY KEY, parent int REFERENCES tree); CREATE TABLE plain (n int PRIMARY KEY)");
    let mut workspace = Workspace::empty();
    workspace.write(
        "job.sql",
        &format!(
            "CREATE TABLE t (n INT) WITH ({}, 'source.monitor-interval' = '50 ms');
             CREATE TABLE tree (n INT PRIMARY KEY NOT ENFORCED, parent INT) WITH ({});
             CREATE TABLE plain (n INT PRIMARY KEY NOT ENFORCED) WITH ({});
             INSERT INTO tree SELECT n, NULLIF(n - 1, -1) FROM t; INSERT INTO plain SELECT n FROM t",
            files("in", "csv"),
            database.table("tree"),
            database.table("plain")
        ),
    );
    workspace.write("in/empty", "");
    let _job = workspace.listen("run job.sql --set parallelism.default=9 --set optimizer.policy=off");
    let report = workspace.wait_for_report("job", "one writer", |report| tasks_of(report, "tree") == 1);
    assert_eq!(tasks_of(&report, "plain"), 4);
    workspace.write("in/rows", &lines(0..500));
    wait_until("the rows", || database.query("SELECT count(*) FROM tree") == ["500"]);
}
