//! Avro, from a table's options to its rows and back.

use isobar_dataflow::FaultKind::BadRow;
use isobar_types::Type;

use super::*;
use crate::format::testing::*;

/// `{id: 1, name: "Ann"}` in the schema that is derived for [`people`].
const ANN: &[u8] = b"\x02\x02\x02\x06Ann";

fn with_fields(fields: &str) -> TableSpec {
    people("avro", &[("avro.schema", &format!(r#"{{"type":"record","name":"person","fields":[{fields}]}}"#))])
}

fn write_ann(table: &TableSpec) -> Result<Vec<Option<Vec<u8>>>> {
    write_messages(table, &batch_of(table, &[vec![1_i64.into(), "Ann".into()]]))
}

#[test]
fn every_type_reads_back() {
    assert_message_round_trip(&nested_samples(), &[("format", "avro")]);
    assert_message_round_trip(
        &flat_samples(),
        &[("format", "avro"), ("avro.timestamp_mapping.legacy", "false")],
    );
}

#[test]
fn a_message_is_one_record_with_no_frame() {
    assert_eq!(write_ann(&people("avro", &[])).unwrap(), [Some(ANN.to_vec())]);
}

#[test]
fn a_message_that_is_cut_anywhere_is_a_bad_row() {
    for length in 0..ANN.len() {
        let decoded =
            read_messages(&people("avro", &[]), &[Some(ANN[..length].to_vec()), Some(ANN.to_vec())]);
        assert_eq!(decoded.lines, ["1|Ann"], "{length}");
        decoded.assert_faults(&[(BadRow, "message 0: the message is not a record of its Avro schema (")]);
    }
}

#[test]
fn a_bad_message_has_its_number_among_all() {
    let decoded =
        read_messages(&people("avro", &[]), &[None, Some([ANN, b"!"].concat()), Some(ANN.to_vec())]);
    assert_eq!(decoded.lines, ["1|Ann"]);
    decoded.assert_faults(&[(BadRow, "message 1: the message is longer than a record of its Avro schema")]);

    let mistyped = read_messages(&with_fields(r#"{"name":"id","type":"string"}"#), &messages(&["\x02x"]));
    mistyped.assert_faults(&[(BadRow, r#"message 0, column `id`: Avro's String("x") is not a valid INT"#)]);
}

#[test]
fn a_given_schema_is_matched_by_name_and_alias() {
    let table = with_fields(
        r#"{"name":"first","aliases":["name"],"type":"string"},
           {"name":"age","type":"int","default":3},
           {"name":"id","type":"long"}"#,
    );
    assert_eq!(write_ann(&table).unwrap(), messages(&["\x06Ann\x06\x02"]));
    let reordered = with_fields(r#"{"name":"name","type":"string"},{"name":"id","type":"long"}"#);
    assert_eq!(read_messages(&reordered, &messages(&["\x06Ann\x02"])).lines, ["1|Ann"]);
}

#[test]
fn a_schema_that_cannot_hold_a_row_is_refused() {
    let misnamed = with_fields(r#"{"name":"id","type":"int"},{"name":"names","type":"string"}"#);
    let error = message_format(&misnamed).unwrap().check_writing().unwrap_err();
    assert_eq!(error, "the Avro schema has no field for `name`; the nearest is `names`");
    let error = write_ann(&with_fields(r#"{"name":"id","type":"boolean"}"#)).unwrap_err();
    assert_eq!(error.to_string(), "the Avro schema's field `id` cannot hold this INT");
}

#[test]
fn a_timestamp_is_local_only_without_the_legacy_mapping() {
    let table = single(Type::Timestamp(3), "avro", &[]);
    assert!(schema::derive(&table, true).unwrap().contains(r#""timestamp-millis""#));
    assert!(schema::derive(&table, false).unwrap().contains(r#""local-timestamp-millis""#));
}

/// No message here names a schema, so the registry is never asked.
#[test]
fn with_a_registry_a_message_must_start_with_an_id() {
    let table = people("avro-confluent", &[("avro-confluent.schema-registry.url", "http://")]);
    let decoded = read_messages(&table, &[Some(ANN.to_vec()), Some(vec![0, 0, 0])]);
    decoded.assert_faults(&[
        (BadRow, "message 0: the message does not start with the id of a schema"),
        (BadRow, "message 1: the message does not start with the id of a schema"),
    ]);
    assert_eq!(registry::unframe(&[0, 0, 0, 1, 2, 9]).unwrap(), (0x0102, &[9][..]));
}

#[test]
fn wrong_options_are_refused() {
    let refused = |table| refusal(message_format(&table));
    assert!(refused(people("avro", &[("avro.schema", "{")])).starts_with("the Avro schema is wrong: "));
    assert_eq!(
        refused(people("avro", &[("avro.encoding", "json")])),
        "'avro.encoding' must be 'binary', and is 'json'"
    );
    assert!(refused(people("avro-confluent", &[])).contains("needs the option 'avro-confluent.url'"));
    assert!(
        refused(people("avro-confluent", &[("avro-confluent.url", "host")])).contains("must start with http")
    );
    let numbered = Type::Map(Type::Int.into(), Type::Int.into());
    assert!(refused(single(numbered, "avro", &[])).starts_with("Avro has no type for MAP"));
    assert!(
        refusal(text_format(&people("avro", &[]))).starts_with("the format 'avro' is not supported here")
    );
}
