//! With Kafka's options left alone, or spelt as people spell them, nothing is skipped, doubled or refused.

use rdkafka::Message;
use rdkafka::producer::BaseRecord;

use super::TO_THE_END;
use crate::harness::kafka::{Broker, text};
use crate::harness::process::wait_until;
use crate::harness::workspace::{RESUME, Workspace, files, lines};

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn on_one_broker() {
    let broker = Broker::start();
    for check in [
        offsets_are_committed_only_under_a_checkpoint_that_lasts,
        no_partition_is_skipped_at_the_start,
        a_pattern_leaves_out_internal_topics,
        upserts_leave_no_stale_key_after_a_crash,
        the_first_instant_of_1970_does_not_become_the_present,
        messages_keep_to_the_topics_own_limit,
    ] {
        check(&broker, &mut Workspace::empty());
    }
}

fn read_script(broker: &Broker, topic: &str, options: &str) -> String {
    format!(
        "CREATE TABLE t (s STRING) WITH ('connector' = 'kafka', {}, 'format' = 'raw', {TO_THE_END}, {options}); SELECT s FROM t",
        broker.topic(topic)
    )
}

fn offsets_are_committed_only_under_a_checkpoint_that_lasts(broker: &Broker, workspace: &mut Workspace) {
    broker.create("orders", 1);
    broker.send("orders", 0, ["a", "b"]);
    let script = read_script(
        broker,
        "orders",
        "'properties.group.id' = 'production', 'properties.auto.offset.reset' = 'earliest'",
    );
    assert_eq!(workspace.query(&script), ["a", "b"]);
    assert_eq!(broker.committed("production", "orders", 0), None);
    assert_eq!(workspace.resume(&script).rows(), ["a", "b"]);
    assert_eq!(broker.committed("production", "orders", 0), Some(2));
    broker.send("orders", 0, ["c"]);
    assert_eq!(workspace.query(&script), ["c"]);
}

fn no_partition_is_skipped_at_the_start(broker: &Broker, workspace: &mut Workspace) {
    broker.create("two", 2);
    broker.send("two", 0, ["a", "b"]);
    broker.send("two", 1, ["c"]);
    let reset =
        |policy| format!("'properties.group.id' = 'new', 'properties.auto.offset.reset' = '{policy}'");
    for policy in ["EARLIEST", "smallest"] {
        assert_eq!(workspace.query(&read_script(broker, "two", &reset(policy))), ["a", "b", "c"]);
    }
    workspace
        .try_query(&read_script(broker, "two", &reset("erliest")))
        .assert_fails(2, &["'earliest', 'latest' or 'none'"]);
    let specific =
        "'scan.startup.mode' = 'specific-offsets', 'scan.startup.specific-offsets' = 'partition:0,offset:1'";
    assert_eq!(
        workspace.query(&read_script(broker, "two", &format!("{}, {specific}", reset("latest")))),
        ["b", "c"]
    );
}

fn a_pattern_leaves_out_internal_topics(broker: &Broker, workspace: &mut Workspace) {
    broker.create("own_offsets", 1);
    broker.send("own_offsets", 0, ["a"]);
    let script = read_script(broker, "own_offsets", "'scan.startup.mode' = 'earliest-offset'");
    assert_eq!(
        workspace.query(&script.replace("'topic' = 'own_offsets'", "'topic-pattern' = '.*_offsets'")),
        ["a"]
    );
}

fn upserts_leave_no_stale_key_after_a_crash(broker: &Broker, workspace: &mut Workspace) {
    broker.create("largest", 1);
    workspace.write("in.csv", &lines(0..5000));
    let table = format!(
        "CREATE TABLE largest (n INT PRIMARY KEY NOT ENFORCED, one INT)
         WITH ('connector' = 'upsert-kafka', {}, {TO_THE_END}, 'key.format' = 'json', 'value.format' = 'json');",
        broker.topic("largest")
    );
    // Which keys come and go depends on the size of the batches.
    let script = format!(
        "{table} CREATE TABLE t (n INT) WITH ({}); INSERT INTO largest SELECT MAX(n), 1 FROM t;",
        files("in.csv", "csv")
    );
    workspace.write("job.sql", &script);
    let job = workspace.listen(&format!(
        "{RESUME} --set source.rate=200 --set batch.rows=7 --set execution.checkpointing.interval=1h"
    ));
    workspace.wait_for_report("job", "rows", |report| report["rows_in"].as_u64() > Some(300));
    drop(job);
    workspace.resume(&script).assert_fails(0, &[]);
    assert_eq!(workspace.query(&(table + "SELECT n FROM largest")), ["4999"]);
}

fn the_first_instant_of_1970_does_not_become_the_present(broker: &Broker, workspace: &mut Workspace) {
    broker.create("dated", 1);
    workspace
        .try_query(&format!(
        "CREATE TABLE t (s STRING, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp') WITH ({}, 'format' = 'raw');
         INSERT INTO t VALUES ('a', TO_TIMESTAMP_LTZ(0, 3))",
        broker.table("dated")
    ))
        .assert_fails(1, &["must be after 1970-01-01"]);
    assert!(broker.values("dated").is_empty());
}

fn messages_keep_to_the_topics_own_limit(broker: &Broker, workspace: &mut Workspace) {
    let table = |topic| {
        format!("CREATE TABLE t (s STRING) WITH ({}, {TO_THE_END}, 'format' = 'raw');", broker.table(topic))
    };
    broker.create_with("narrow", 1, &[("max.message.bytes", "100000")]);
    workspace.write("in.csv", &lines(0..20_000));
    workspace.query(&format!(
        "{} CREATE TABLE n (n STRING) WITH ({}); INSERT INTO t SELECT SHA256(n) || SHA224(n) FROM n",
        table("narrow"),
        files("in.csv", "csv")
    ));
    wait_until("every row", || broker.values("narrow").len() == 20_000);

    broker.create_with("wide", 1, &[("max.message.bytes", "30000000")]);
    broker.send_records([BaseRecord::to("wide").payload("x".repeat(20_000_000).as_bytes())]);
    assert_eq!(workspace.query(&(table("wide") + "SELECT CHAR_LENGTH(s) FROM t")), ["20000000"]);
    workspace.query(&(table("wide") + "INSERT INTO t SELECT s FROM t"));
    assert_eq!(
        Vec::from_iter(broker.messages("wide").iter().map(|message| text(message.payload()).len())),
        [20_000_000; 2]
    );
}
