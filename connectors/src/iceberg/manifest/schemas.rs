//! The Avro schemas of a manifest and of a list, with the ids that the format gives their fields.

use arrow::datatypes::DataType;
use serde_json::{Value as Json, json};

use super::avro_name;
use crate::iceberg::partition::Spec;

fn required(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": kind.into(), "field-id": id})
}

/// A list of format version 1 lacks it.
fn zero_by_default(id: i32, name: &str, kind: &str) -> Json {
    json!({"name": name, "type": kind, "default": 0, "field-id": id})
}

fn optional(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", kind.into()], "default": null, "field-id": id})
}

fn record(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

fn array(element_id: i32, items: impl Into<Json>) -> Json {
    json!({"type": "array", "items": items.into(), "element-id": element_id})
}

/// From the id of a column to a value.
fn by_column(key_id: i32, value_id: i32, kind: &str) -> Json {
    let pair = record(
        &format!("k{key_id}_v{value_id}"),
        vec![required(key_id, "key", "int"), required(value_id, "value", kind)],
    );
    json!({"type": "array", "logicalType": "map", "items": pair})
}

/// `held` has the type of each of the spec's fields.
pub fn entry(spec: &Spec, held: &[DataType]) -> Json {
    let partition =
        spec.fields.iter().zip(held).map(|(field, held)| {
            optional(field.field_id, &avro_name(field), primitive(field.field_id, held))
        });
    let data_file = vec![
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record("r102", partition.collect())),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
        optional(109, "value_counts", by_column(119, 120, "long")),
        optional(110, "null_value_counts", by_column(121, 122, "long")),
        optional(125, "lower_bounds", by_column(126, 127, "bytes")),
        optional(128, "upper_bounds", by_column(129, 130, "bytes")),
        optional(135, "equality_ids", array(136, "int")),
    ];
    let fields = vec![
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record("r2", data_file)),
    ];
    record("manifest_entry", fields)
}

pub fn list() -> Json {
    let summary = vec![
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let fields = vec![
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        zero_by_default(517, "content", "int"),
        zero_by_default(515, "sequence_number", "long"),
        zero_by_default(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(507, "partitions", array(508, record("r508", summary))),
        optional(519, "key_metadata", "bytes"),
    ];
    record("manifest_file", fields)
}

fn primitive(id: i32, held: &DataType) -> Json {
    match held {
        DataType::Boolean => "boolean".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "long".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Utf8 => "string".into(),
        DataType::Date32 => json!({"type": "int", "logicalType": "date"}),
        DataType::Time64(_) => json!({"type": "long", "logicalType": "time-micros"}),
        DataType::Timestamp(_, zone) => {
            json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": zone.is_some()})
        }
        DataType::Decimal128(precision, scale) => {
            // The fewest bytes that hold all its digits and a sign.
            let size = (isobar_types::decimal::power_of_ten(*precision).ilog2() + 2).div_ceil(8);
            json!({"type": "fixed", "name": format!("decimal_{id}"), "size": size, "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        _ => "bytes".into(),
    }
}
