//! Avro in Kafka, with a real schema registry and without one, and in `files`.

mod files;
mod schemas;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Datum;
use rdkafka::Message;
use serde_json::{Value, json};

use crate::harness::kafka::Broker;
use crate::harness::registry::Registry;
use crate::harness::workspace::Workspace;

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn rows_go_there_and_back_and_each_message_is_read_by_its_own_schema() {
    let broker = Broker::start();
    let registry = Registry::start();
    let workspace = Workspace::empty();
    let url = &registry.url;
    let confluent = format!("'format' = 'avro-confluent', 'avro-confluent.url' = '{url}'");
    let table = |topic: &str, columns: &str, format: &str| {
        format!(
            "CREATE TABLE t ({columns}) WITH ({}, 'scan.bounded.mode' = 'latest-offset', {format});",
            broker.table(topic)
        )
    };
    let columns = "id INT NOT NULL, s STRING, d DECIMAL(20, 2), `day` DATE, ts TIMESTAMP(3), r ROW<a BIGINT, b ARRAY<DOUBLE>>, m MAP<STRING, BOOLEAN>";
    let row = "SELECT 1, '東京', -1.28, DATE '2013-01-31', TIMESTAMP '2013-01-01 05:15:00.120', ROW(2, ARRAY[5e-1]), MAP['k', TRUE]";
    for (topic, format) in [("plain", "'format' = 'avro'"), ("registered", &confluent)] {
        broker.create(topic, 1);
        workspace.query(&format!(
            "{} INSERT INTO t {row}; INSERT INTO t (id) VALUES (2)",
            table(topic, columns, format)
        ));
        assert_eq!(
            workspace.query(&(table(topic, columns, format) + "SELECT * FROM t")),
            [&workspace.query(row)[0], "2,,,,,,"]
        );
        workspace
            .try_query(&(table(topic, columns, format) + "INSERT INTO t (s) VALUES ('x')"))
            .assert_fails(1, &["`id` of `t` is NOT NULL"]);
    }
    // Another program finds the schema in the registry.
    let latest = registry.latest("registered-value");
    let schema = Schema::parse_str(latest["schema"].as_str().unwrap()).unwrap();
    let messages = broker.messages("registered");
    let (frame, mut record) = messages
        .iter()
        .map(|message| message.payload().unwrap())
        .max_by_key(|payload| payload.len())
        .unwrap()
        .split_at(5);
    assert_eq!(frame, [0, 0, 0, 0, latest["id"].as_u64().unwrap() as u8]);
    let Ok(Datum::Record(fields)) =
        GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut record)
    else {
        panic!()
    };
    assert_eq!(
        (&fields[0].1, &fields[4].1),
        (&Datum::Int(1), &Datum::Union(1, Datum::TimestampMillis(1_357_017_300_120).into()))
    );

    let register = |fields: Value| {
        let schema = json!({"type": "record", "name": "Flight", "fields": fields}).to_string();
        registry.register("flights-value", json!({"schema": schema}))
    };
    let status = json!({"name": "status", "type": {"type": "enum", "name": "Status", "symbols": ["ON_TIME", "LATE"]}, "default": "ON_TIME"});
    let old = register(json!([{"name": "id", "type": "int"}]));
    let new = register(json!([status, {"name": "id", "type": "long"}]));
    broker.create("flights", 1);
    broker.send(
        "flights",
        0,
        [
            &[0, 0, 0, 0, old, 14][..],
            &[0, 0, 0, 0, new, 2, 16],
            b"{}",
            &[0, 0, 0, 0, 99, 2],
            &[0, 0, 0, 0, new, 2],
        ],
    );
    let flights = |more: &str| {
        table("flights", "id BIGINT, status STRING", &(confluent.clone() + more)) + "SELECT * FROM t"
    };
    workspace
        .try_query(&flights(""))
        .assert_fails(1, &["offset 2: the message does not start with the id of a schema"]);
    let outcome = workspace.try_query(&flights(", 'avro-confluent.ignore-parse-errors' = 'true'"));
    assert_eq!((outcome.rows(), &outcome.report["bad_rows"]), (vec!["7,", "8,LATE"], &3.into()));

    drop(registry);
    workspace.write("job.sql", &flights(""));
    workspace.start("run job.sql").wait_for_log("t waits and tries again: the schema registry at");
}
