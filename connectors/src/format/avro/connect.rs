//! Debezium's types of time, which it names in `connect.name`, as Avro's logical types.
//!
//! They are stored as plain numbers, and without this a count of microseconds would pass for milliseconds.

use serde_json::Value;

const PREFIX: &str = "io.debezium.time.";
const LOGICAL_TYPES: [(&str, &str); 6] = [
    ("Date", "date"),
    ("Time", "time-millis"),
    ("MicroTime", "time-micros"),
    ("Timestamp", "timestamp-millis"),
    ("MicroTimestamp", "timestamp-micros"),
    ("NanoTimestamp", "timestamp-nanos"),
];

/// Text that is not JSON stays as it is, for Avro's parser to refuse.
pub fn with_logical_types(schema: &str) -> String {
    let Ok(mut json) = serde_json::from_str(schema) else { return schema.to_owned() };
    annotate(&mut json);
    json.to_string()
}

fn annotate(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(annotate),
        Value::Object(members) => {
            let name = members.get("connect.name").and_then(|name| name.as_str()?.strip_prefix(PREFIX));
            if let Some((_, logical)) = LOGICAL_TYPES.iter().find(|(known, _)| Some(*known) == name) {
                members.entry("logicalType").or_insert((*logical).into());
            }
            members.values_mut().for_each(annotate);
        }
        _ => {}
    }
}
