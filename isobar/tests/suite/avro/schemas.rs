//! What Avro's and Confluent's specifications say of schemas. Messages are written out byte by byte.

use serde_json::{Value, json};

use crate::harness::kafka::Broker;
use crate::harness::registry::Registry;
use crate::harness::services::{LOOPBACK, REGISTRY_API, free_port};
use crate::harness::workspace::Workspace;

struct Services {
    broker: Broker,
    registry: Registry,
    workspace: Workspace,
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn on_one_registry() {
    let services =
        Services { broker: Broker::start(), registry: Registry::start(), workspace: Workspace::empty() };
    services.every_type_is_read_and_written();
    services.a_readers_defaults_and_aliases_apply();
    services.references_are_followed_through_any_url_that_answers();
    services.what_a_sinks_schema_cannot_hold_is_refused();
    services.debeziums_changes_have_its_own_types();
    services.an_updating_result_is_written_as_changes();
}

fn record(fields: Value) -> Value {
    json!({"type": "record", "name": "Row", "fields": fields})
}

impl Services {
    fn register(&self, subject: &str, schema: &Value, references: Value) -> u8 {
        self.registry.register(subject, json!({"schema": schema.to_string(), "references": references}))
    }

    /// Makes a topic with one message.
    fn fill(&self, topic: &str, id: u8, body: &[u8]) {
        self.broker.create(topic, 1);
        self.broker.send(topic, 0, [[&[0, 0, 0, 0, id], body].concat()]);
    }

    fn table(&self, topic: &str, columns: &str, schema: Option<&Value>) -> String {
        let schema =
            schema.map(|schema| format!(", 'avro-confluent.schema' = '{schema}'")).unwrap_or_default();
        format!(
            "CREATE TABLE t ({columns}) WITH ({}, 'scan.bounded.mode' = 'latest-offset', 'format' = 'avro-confluent',
               'avro-confluent.url' = '{}'{schema});",
            self.broker.table(topic),
            self.registry.url
        )
    }

    fn every_type_is_read_and_written(&self) {
        let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
        let fixed = |name: &str, size: u8| json!({"type": "fixed", "name": name, "size": size});
        let decimal = |mut base: Value| {
            base.as_object_mut().unwrap().extend([
                ("logicalType".into(), "decimal".into()),
                ("precision".into(), 4.into()),
                ("scale".into(), 2.into()),
            ]);
            base
        };
        let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
        let cases: [(Value, &[u8], &str, &str); 24] = [
            (json!("boolean"), &[1], "BOOLEAN", "true"),
            (json!("int"), &[3], "INT", "-2"),
            (json!("long"), &[4], "BIGINT", "2"),
            (json!("float"), &0.1f32.to_le_bytes(), "FLOAT", "0.1"),
            (json!("double"), &0.1f64.to_le_bytes(), "DOUBLE", "0.1"),
            (json!("bytes"), &[2, 0xff], "BYTES", "/w=="),
            (json!("string"), &[2, b'a'], "STRING", "a"),
            (json!(["null", "string"]), &[0], "STRING", ""),
            (json!(["int", "null"]), &[0, 2], "INT", "1"),
            (json!({"type": "enum", "name": "E", "symbols": ["A", "B"]}), &[2], "STRING", "B"),
            (fixed("F", 2), b"ab", "BYTES", "YWI="),
            (json!({"type": "array", "items": "int"}), &[2, 2, 0], "ARRAY<INT>", "[1]"),
            (json!({"type": "map", "values": "int"}), &[2, 2, b'k', 2, 0], "MAP<STRING, INT>", "{k=1}"),
            (decimal(json!({"type": "bytes"})), &[4, 0, 150], "DECIMAL(4, 2)", "1.50"),
            (decimal(fixed("D", 3)), &[0xff; 3], "DECIMAL(4, 2)", "-0.01"),
            (logical("string", "uuid"), &[&[72], uuid.as_bytes()].concat(), "STRING", uuid),
            (logical("int", "date"), &[1], "DATE", "1969-12-31"),
            (logical("int", "time-millis"), &[2], "TIME(3)", "00:00:00.001"),
            (logical("long", "time-micros"), &[0xd0, 0x0f], "TIME(3)", "00:00:00.001"),
            (logical("long", "timestamp-millis"), &[1], "TIMESTAMP_LTZ(3)", "1969-12-31 23:59:59.999"),
            (logical("long", "timestamp-micros"), &[1], "TIMESTAMP(6)", "1969-12-31 23:59:59.999999"),
            (logical("long", "timestamp-nanos"), &[1], "TIMESTAMP(9)", "1969-12-31 23:59:59.999999999"),
            (logical("long", "local-timestamp-millis"), &[2], "TIMESTAMP(3)", "1970-01-01 00:00:00.001"),
            (logical("long", "local-timestamp-micros"), &[2], "TIMESTAMP(6)", "1970-01-01 00:00:00.000001"),
        ];
        let schema = record(
            cases
                .iter()
                .zip(0..)
                .map(|(case, index)| json!({"name": format!("c{index}"), "type": case.0}))
                .collect(),
        );
        let columns =
            Vec::from_iter(cases.iter().zip(0..).map(|(case, index)| format!("c{index} {}", case.2)))
                .join(", ");
        let body = cases.each_ref().map(|case| case.1).concat();
        self.fill("types", self.register("types-value", &schema, json!([])), &body);
        let read = self.workspace.query(&(self.table("types", &columns, None) + "SELECT * FROM t"));
        assert_eq!(read, [cases.each_ref().map(|case| case.3).join(",")]);

        self.workspace
            .query(&(self.table("types", &columns, Some(&schema)) + "INSERT INTO t SELECT * FROM t"));
        assert_eq!(
            self.workspace.query(&(self.table("types", &columns, None) + "SELECT * FROM t")),
            [&*read[0]; 2]
        );
    }

    fn a_readers_defaults_and_aliases_apply(&self) {
        let id = self.register("old-value", &record(json!([{"name": "cost", "type": "int"}])), json!([]));
        self.fill("old", id, &[14]);
        let reader = record(json!([
            {"name": "price", "type": "long", "aliases": ["cost"]},
            {"name": "currency", "type": "string", "default": "EUR"},
        ]));
        assert_eq!(
            self.workspace.query(
                &(self.table("old", "price BIGINT, currency STRING", Some(&reader)) + "SELECT * FROM t")
            ),
            ["7,EUR"]
        );
    }

    fn references_are_followed_through_any_url_that_answers(&self) {
        self.register(
            "place",
            &json!({"type": "record", "name": "Place", "fields": [{"name": "code", "type": "string"}]}),
            json!([]),
        );
        let references = json!([{"name": "Place", "subject": "place", "version": 1}]);
        let id =
            self.register("trips-value", &record(json!([{"name": "start", "type": "Place"}])), references);
        self.fill("trips", id, &[2, b'X']);
        let script = self.table("trips", "`start` ROW<code STRING>", None) + "SELECT `start`.code FROM t";
        let both = format!("http://{LOOPBACK}:{},{}", free_port(), self.registry.url);
        assert_eq!(self.workspace.query(&script.replace(&self.registry.url, &both)), ["X"]);

        let wrong_url = self.table("trips", "n INT", None).replace(REGISTRY_API, "/apis/nothing");
        self.workspace.try_query(&(wrong_url + "INSERT INTO t VALUES (1)")).assert_fails(1, &["404"]);
    }

    fn changes(&self, topic: &str, columns: &str) -> String {
        self.table(topic, columns, None).replace("avro-confluent", "debezium-avro-confluent")
    }

    fn debeziums_changes_have_its_own_types(&self) {
        let named = |base: &str, name: &str| json!({"type": base, "connect.name": format!("io.debezium.time.{name}")});
        let any_scale = json!({"type": "record", "name": "VariableScaleDecimal", "fields": [
            {"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]});
        let value = json!({"type": "record", "name": "Value", "fields": [
            {"name": "id", "type": "int"},
            {"name": "born", "type": named("int", "Date")},
            {"name": "seen", "type": named("long", "MicroTimestamp")},
            {"name": "paid", "type": named("string", "ZonedTimestamp")},
            {"name": "price", "type": any_scale},
        ]});
        let source =
            json!({"type": "record", "name": "Source", "fields": [{"name": "table", "type": "string"}]});
        let envelope = record(json!([
            {"name": "before", "type": ["null", value]},
            {"name": "after", "type": ["null", "Value"]},
            {"name": "source", "type": source},
            {"name": "op", "type": "string"},
        ]));
        let id = self.register("people-value", &envelope, json!([]));
        let row = |key: u8, tenths: u8| {
            [&[2, 2 * key, 2, 4, 50], &b"2024-01-01T02:00:00+02:00"[..], &[2, 2, tenths]].concat()
        };
        let change = |before: &[u8], after: &[u8], op: u8| {
            [&[0, 0, 0, 0, id], before, after, &[2, b'p', 2, op]].concat()
        };
        self.broker.create("people", 1);
        let changes = [
            change(&[0], &row(1, 10), b'r'),
            change(&[0], &row(2, 20), b'c'),
            change(&[0], &row(1, 15), b'u'),
            change(&row(2, 20), &[0], b'd'),
        ];
        self.broker.send("people", 0, changes);
        let columns = "id INT, born DATE, seen TIMESTAMP(6), paid TIMESTAMP_LTZ(3), price DECIMAL(5, 2),
                       origin STRING METADATA FROM 'value.source.table' VIRTUAL";
        let with_key = self.changes("people", &format!("{columns}, PRIMARY KEY (id) NOT ENFORCED"));
        assert_eq!(
            self.workspace.query(&(with_key + "SELECT * FROM t")),
            ["1,1970-01-02,1970-01-01 00:00:00.000002,2024-01-01 00:00:00.000,1.50,p"]
        );
        let without = self.workspace.try_query(&(self.changes("people", columns) + "SELECT * FROM t"));
        without.assert_fails(1, &["offset 2: the change lacks its `before`"]);
    }

    fn an_updating_result_is_written_as_changes(&self) {
        self.broker.create("counts", 1);
        let table = self.changes("counts", "n BIGINT, words BIGINT");
        self.workspace.query(&format!(
            "{table} INSERT INTO t SELECT n, COUNT(*) FROM
               (SELECT COUNT(*) AS n FROM (VALUES ('a'), ('b'), ('a')) AS v(word) GROUP BY word) GROUP BY n"
        ));
        assert_eq!(self.workspace.query(&format!("{table} SELECT * FROM t ORDER BY n")), ["1,1", "2,1"]);

        self.broker.create("copies", 1);
        let people =
            self.changes("people", "id INT PRIMARY KEY NOT ENFORCED").replace("TABLE t", "TABLE people");
        let copies = self.changes("copies", "id INT");
        self.workspace.query(&format!("{people} {copies} INSERT INTO t SELECT * FROM people"));
        assert_eq!(self.workspace.query(&format!("{copies} SELECT * FROM t")), ["1"]);
    }

    fn what_a_sinks_schema_cannot_hold_is_refused(&self) {
        self.broker.create("strict", 1);
        let schema = record(json!([{"name": "userId", "type": ["null", "int"], "default": null}]));
        self.workspace
            .try_query(&(self.table("strict", "user_id INT", Some(&schema)) + "INSERT INTO t VALUES (1)"))
            .assert_fails(2, &["no field for `user_id`"]);
        let nested = self.table("strict", "r ROW<a INT NOT NULL, b INT>", None);
        self.workspace
            .try_query(&format!("{nested} INSERT INTO t SELECT ROW(CAST(NULL AS INT), 1)"))
            .assert_fails(1, &["`r` cannot hold"]);
        self.workspace.query(&format!("{nested} INSERT INTO t SELECT ROW(1, 1)"));
        // Only `r` and `b` have the byte that chooses between NULL and a value.
        assert!(self.broker.values("strict")[0].as_bytes()[5..] == [2; 4]);
    }
}
