//! Jobs that go on after their topics, their groups or their options have changed.

use super::TO_THE_END;
use crate::harness::kafka::Broker;
use crate::harness::process::wait_until;
use crate::harness::workspace::{Workspace, committed, files, has_read, lines};

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn on_one_broker() {
    let broker = Broker::start();
    for check in [
        a_topic_that_is_made_again_is_read_from_its_start,
        a_topic_that_is_added_leaves_the_others_where_they_were,
        messages_that_aged_out_are_counted,
        windows_go_on_closing_when_a_topic_of_a_pattern_is_deleted,
        a_sink_that_stopped_cleanly_writes_nothing_again,
        a_source_that_moves_after_its_end_still_commits_its_offsets,
    ] {
        check(&broker, &mut Workspace::empty());
    }
}

fn copy_script(table: &str) -> String {
    format!(
        "CREATE TABLE t (s STRING) WITH ({table}, 'format' = 'raw'); CREATE TABLE out (s STRING) WITH ({});
         INSERT INTO out SELECT s FROM t;",
        files("out", "raw")
    )
}

fn a_topic_that_is_made_again_is_read_from_its_start(broker: &Broker, workspace: &mut Workspace) {
    let script = copy_script(&broker.table("again"));
    broker.create("again", 1);
    broker.send("again", 0, ["a", "b"]);
    workspace.stop_when(&script, has_read(2));
    broker.delete("again");
    broker.create("again", 1);
    broker.send("again", 0, ["c", "d", "e"]);
    let (_, printed) = workspace.stop_when(&script, has_read(3));
    assert!(printed.contains("has been made again"), "{printed}");
    assert_eq!(committed(&workspace.path("out")).concat(), "abcde");
}

fn a_topic_that_is_added_leaves_the_others_where_they_were(broker: &Broker, workspace: &mut Workspace) {
    for topic in ["a", "b"] {
        broker.create(topic, 1);
        broker.send(topic, 0, [topic]);
    }
    workspace.stop_when(&copy_script(&broker.table("a")), has_read(1));
    workspace.resume(&copy_script(&format!("{}, {TO_THE_END}", broker.table("a;b")))).assert_fails(0, &[]);
    assert_eq!(committed(&workspace.path("out")), ["a", "b"]);
}

fn messages_that_aged_out_are_counted(broker: &Broker, workspace: &mut Workspace) {
    let script =
        copy_script(&format!("{}, 'properties.auto.offset.reset' = 'earliest'", broker.table("aging")));
    broker.create("aging", 1);
    broker.send("aging", 0, ["a"]);
    workspace.stop_when(&script, has_read(1));
    broker.send("aging", 0, ["b", "c", "d", "e"]);
    broker.delete_before("aging", 0, 4);
    let (report, printed) = workspace.stop_when(&script, has_read(1));
    assert!(report["lost_rows"] == 3 && printed.contains("3 messages are lost"), "{report} {printed}");
    assert_eq!(committed(&workspace.path("out")), ["a", "e"]);
}

fn windows_go_on_closing_when_a_topic_of_a_pattern_is_deleted(broker: &Broker, workspace: &mut Workspace) {
    for topic in ["shop-1", "shop-2"] {
        broker.create(topic, 1);
        broker.send(topic, 0, ["1", "11"]);
    }
    workspace.write(
        "job.sql",
        &format!(
            "CREATE TABLE t (s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
         WITH ({}, 'format' = 'csv', 'scan.topic-partition-discovery.interval' = '100 ms');
         SELECT MIN(s) AS s, COUNT(*) AS n FROM t GROUP BY TUMBLE(ts, INTERVAL '10' SECOND)",
            broker.table("shop-.").replace("'topic'", "'topic-pattern'")
        ),
    );
    let job = workspace.start("run job.sql --format jsonl");
    assert_eq!(job.wait_for_log(r#"{"s":1,"#), r#""n":2}"#);
    broker.delete("shop-2");
    broker.send("shop-1", 0, ["21"]);
    assert_eq!(job.wait_for_log(r#"{"s":11,"#), r#""n":2}"#);
}

fn a_sink_that_stopped_cleanly_writes_nothing_again(broker: &Broker, workspace: &mut Workspace) {
    broker.create("once", 1);
    let script = |guarantee: &str, prefix: &str| {
        format!(
            "SET 'execution.checkpointing.interval' = '1 h'; CREATE TABLE t (n INT) WITH ({}, 'source.monitor-interval' = '50 ms');
             CREATE TABLE out (n INT) WITH ({}, 'format' = 'csv', 'sink.delivery-guarantee' = '{guarantee}',
               'sink.transactional-id-prefix' = '{prefix}');
             INSERT INTO out SELECT n FROM t",
            files("in", "csv"),
            broker.table("once")
        )
    };
    let runs = [
        ("exactly-once", "first"),
        ("exactly-once", "first"),
        ("exactly-once", "second"),
        ("at-least-once", "second"),
        ("exactly-once", "third"),
    ];
    for ((guarantee, prefix), run) in runs.into_iter().zip(0..) {
        workspace.write(&format!("in/{run}"), &lines(run..run + 1));
        workspace.stop_when(&script(guarantee, prefix), has_read(1));
        assert_eq!(broker.values("once"), Vec::from_iter(lines(0..run + 1).lines()));
        if run == 0 {
            broker.delete_groups("first");
        }
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_job_can_be_stopped_while_its_sinks_broker_is_down() {
    let mut broker = Broker::start();
    let mut workspace = Workspace::empty();
    broker.create("out", 1);
    workspace.write("in/0", "0\n");
    workspace.write("job.sql", &format!(
        "SET 'execution.checkpointing.interval' = '100 ms'; CREATE TABLE t (n INT) WITH ({}, 'source.monitor-interval' = '50 ms');
         CREATE TABLE out (n INT) WITH ({}, 'format' = 'csv', 'sink.delivery-guarantee' = 'exactly-once'); INSERT INTO out SELECT n FROM t",
        files("in", "csv"),
        broker.table("out")
    ));
    let _server = workspace.listen("serve --state-dir state");
    workspace.succeed("submit job.sql");
    wait_until("the first row", || broker.values("out") == ["0"]);
    broker.service.process = None;
    workspace.write("in/1", "1\n");
    workspace.wait_for_trouble(Some("Kafka"));
    workspace.run("stop job").assert_fails(0, &["Kafka"]);
    broker.service.restart();
    workspace.succeed("update job job.sql");
    workspace.write("in/2", "2\n");
    wait_until("the last row", || broker.values("out").contains(&"2".into()));
    assert_eq!(broker.values("out"), ["0", "1", "2"]);
}

fn a_source_that_moves_after_its_end_still_commits_its_offsets(broker: &Broker, workspace: &mut Workspace) {
    broker.create("short", 2);
    for partition in 0..2 {
        broker.send("short", partition, ["a", "b", "c"]);
    }
    workspace.write("job.sql", &format!(
        "SET 'execution.checkpointing.interval' = '1 h';
         CREATE TABLE short (s STRING) WITH ({}, {TO_THE_END}, 'properties.group.id' = 'moved', 'format' = 'raw');
         CREATE TABLE long (s STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '10', 'number-of-rows' = '40');
         CREATE TABLE nowhere (s STRING) WITH ('connector' = 'blackhole');
         INSERT INTO nowhere SELECT s FROM short UNION ALL SELECT s FROM long;",
        broker.table("short")
    ));
    workspace.succeed("run job.sql --state-dir state --set drill.rescale-interval=50ms");
    assert_eq!([0, 1].map(|partition| broker.committed("moved", "short", partition)), [Some(3); 2]);
}
