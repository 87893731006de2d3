//! Protobuf in Kafka, with a real schema registry and without one.

use rdkafka::Message;
use serde_json::json;

use crate::harness::kafka::Broker;
use crate::harness::registry::Registry;
use crate::harness::workspace::Workspace;

const PLACE: &str = "syntax = \"proto3\";\npackage geo;\nmessage Place { string code = 1; }\n";
const TRIP: &str = "syntax = \"proto3\";\npackage travel;\nimport \"geo/place.proto\";
message Other { bool flag = 1; }
message Trip { int64 id = 1; geo.Place origin = 2; }\n";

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
    services.workspace.write("protos/geo/place.proto", PLACE);
    services.workspace.write("protos/travel/trip.proto", &format!("\u{feff}{}", TRIP.replace('\n', "\r\n")));
    services.a_file_and_its_imports_give_the_schema();
    services.a_sink_registers_its_schema_and_the_imports();
    services.a_sink_without_a_schema_derives_one();
    services.each_message_is_read_by_its_own_schema_and_indexes();
}

impl Services {
    fn table(&self, topic: &str, columns: &str, format: &str) -> String {
        let kafka = self.broker.table(topic);
        format!("CREATE TABLE t ({columns}) WITH ({kafka}, 'scan.bounded.mode' = 'latest-offset', {format});")
    }

    fn confluent(&self) -> String {
        format!("'format' = 'protobuf-confluent', 'protobuf-confluent.url' = '{}'", self.registry.url)
    }

    fn payloads(&self, topic: &str) -> Vec<Vec<u8>> {
        self.broker.messages(topic).iter().map(|message| message.payload().unwrap().to_vec()).collect()
    }

    fn register(&self, subject: &str, schema: &str) -> u8 {
        self.registry.register(subject, json!({"schema": schema, "schemaType": "PROTOBUF"}))
    }

    fn a_file_and_its_imports_give_the_schema(&self) {
        self.broker.create("plain", 1);
        let format = "'format' = 'protobuf', 'protobuf.schema-file' = 'protos/travel/trip.proto',
                      'protobuf.message-class-name' = 'com.acme.Trips$Trip'";
        let table = self.table("plain", "id BIGINT, origin ROW<code STRING>", format);
        self.workspace.query(&format!("{table} INSERT INTO t VALUES (7, ROW('X'))"));
        self.workspace.query(&format!("{table} INSERT INTO t (id) VALUES (0)"));
        assert_eq!(self.payloads("plain"), [&b"\x08\x07\x12\x03\x0a\x01X"[..], b""]);
        assert_eq!(self.workspace.query(&format!("{table} SELECT id, t.origin.code FROM t")), ["0,", "7,X"]);
    }

    fn a_sink_registers_its_schema_and_the_imports(&self) {
        self.broker.create("trips", 1);
        let columns = "id BIGINT, origin ROW<code STRING>";
        let schema = ", 'protobuf-confluent.schema-file' = 'protos/travel/trip.proto',
                      'protobuf-confluent.message-class-name' = 'travel.Trip'";
        let sink = self.table("trips", columns, &(self.confluent() + schema));
        self.workspace.query(&format!("{sink} INSERT INTO t VALUES (7, ROW('X'))"));
        assert_eq!(self.payloads("trips")[0][5..], *b"\x02\x02\x08\x07\x12\x03\x0a\x01X");
        let source = self.table("trips", columns, &self.confluent());
        assert_eq!(self.workspace.query(&format!("{source} SELECT id, t.origin.code FROM t")), ["7,X"]);
    }

    fn a_sink_without_a_schema_derives_one(&self) {
        self.broker.create("derived", 1);
        let columns = "id INT, d DECIMAL(20, 2), `day` DATE, ts TIMESTAMP(3), r ROW<a BIGINT, b ARRAY<DOUBLE>>, m MAP<STRING, BOOLEAN>";
        let row = "SELECT 0, -1.28, DATE '2013-01-31', TIMESTAMP '2013-01-01 05:15:00.120', ROW(2, ARRAY[5e-1]), MAP['k', TRUE]";
        let table = self.table("derived", columns, &self.confluent());
        self.workspace.query(&format!("{table} INSERT INTO t {row}"));
        self.workspace.query(&format!("{table} INSERT INTO t (id) VALUES (CAST(NULL AS INT))"));
        let read = self.workspace.query(&format!("{table} SELECT * FROM t"));
        assert_eq!(read, [",,,,,", &self.workspace.query(row)[0]]);
    }

    fn each_message_is_read_by_its_own_schema_and_indexes(&self) {
        let schema = |more: &str| {
            format!(
                "syntax = \"proto3\"; enum State {{ NEW = 0; {more} }} message A {{ int32 id = 1; }}
                 message B {{ int32 id = 2; message C {{ int32 id = 3; State state = 1; }} }}"
            )
        };
        let old = self.register("events-value", &schema(""));
        let new = self.register("events-value", &schema("PAID = 1;"));
        self.broker.create("events", 1);
        let messages = [
            &[0, 0, 0, 0, old, 0, 0x08, 1][..],
            &[0, 0, 0, 0, old, 2, 2, 0x10, 2],
            &[0, 0, 0, 0, old, 4, 2, 0, 0x18, 3],
            &[0, 0, 0, 0, new, 4, 2, 0, 0x08, 1, 0x18, 4],
            &[0, 0, 0, 0, new, 2, 8],
        ];
        self.broker.send("events", 0, messages);
        let events = |more: &str| {
            let table = self.table("events", "id INT, state STRING", &(self.confluent() + more));
            self.workspace.try_query(&(table + "SELECT * FROM t"))
        };
        events("").assert_fails(1, &["offset 4: the message does not name a type in its schema"]);
        let outcome = events(", 'protobuf-confluent.ignore-parse-errors' = 'true'");
        assert_eq!(outcome.rows(), ["1,", "2,", "3,NEW", "4,PAID"]);
    }
}
