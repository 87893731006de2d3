//! Debezium's changes, from a table's options to its rows and back.

use isobar_dataflow::FaultKind::BadRow;
use isobar_dataflow::Metadata;

use super::*;
use crate::format::testing::*;

const ANN: &str = r#"{"id":1,"name":"Ann"}"#;
const ANNA: &str = r#"{"id":1,"name":"Anna"}"#;
const BO: &str = r#"{"id":2,"name":"Bo"}"#;
const WRAPPED: (&str, &str) = ("debezium-json.schema-include", "true");

fn change(operation: &str, before: &str, after: &str) -> String {
    format!("{{\"before\":{before},\"after\":{after},\"op\":\"{operation}\"}}\n")
}

fn keyed() -> TableSpec {
    TableSpec { key: vec![0], ..people(NAME, &[]) }
}

#[test]
fn every_type_reads_back() {
    assert_text_round_trip(&nested_samples(), &[("format", NAME)]);
    assert_text_round_trip(&flat_samples(), &[("format", NAME), WRAPPED]);
}

#[test]
fn without_a_key_an_update_takes_its_old_row_back() {
    let text =
        [change("r", "null", BO), change("c", "null", ANN), change("u", ANN, ANNA), change("d", BO, "null")];
    let table = people(NAME, &[]);
    assert_eq!(
        read_lines(&table, text.concat()),
        ["+I 2|Bo", "+I 1|Ann", "-U 1|Ann", "+U 1|Anna", "-D 2|Bo"]
    );
    assert_eq!(crate::format::changes(&table), Changes::Retractions);
}

#[test]
fn with_a_key_an_update_needs_its_old_row_only_to_change_the_key() {
    let text = change("u", "null", ANNA) + &change("u", ANNA, BO);
    assert_eq!(read_lines(&keyed(), text), ["+U 1|Anna", "-D 1|Anna", "+I 2|Bo"]);
    assert_eq!(crate::format::changes(&keyed()), Changes::Upserts);
}

#[test]
fn a_value_that_was_left_out_comes_from_the_old_row() {
    let left_out = r#"{"id":1,"name":"__debezium_unavailable_value"}"#;
    let decoded =
        read(&people(NAME, &[]), change("u", ANN, left_out) + &change("c", "null", left_out)).unwrap();
    assert_eq!(decoded.lines, ["-U 1|Ann", "+U 1|Ann"]);
    decoded.assert_faults(&[(BadRow, &format!("in, line 2: {}", unavailable::explain("`name`")))]);
}

#[test]
fn a_bad_change_has_its_line_and_spares_its_neighbours() {
    let text = [
        change("t", "null", "null"),
        change("u", "null", ANN),
        change("c", "null", r#"{"id":"x"}"#),
        format!("{{\"payload\":{ANN}}}\n"),
        change("c", "null", BO),
    ];
    let decoded = read(&people(NAME, &[]), text.concat()).unwrap();
    assert_eq!(decoded.lines, ["+I 2|Bo"]);
    decoded.assert_faults(&[
        (BadRow, "in, line 1: the `op` 't' is none of c, r, u and d"),
        (BadRow, "in, line 2: the change lacks its `before` or `after` row"),
        (BadRow, "in, line 3, column `after.id`: 'x' is not a valid INT"),
        (BadRow, "in, line 4: the record has no `op`; if it is JSON with a `payload`, set"),
    ]);
    let unwrapped = read(&people(NAME, &[WRAPPED]), change("c", "null", BO)).unwrap();
    assert!(unwrapped.faults[0].1.ends_with("no `payload`, set 'debezium-json.schema-include' = 'false'"));
}

#[test]
fn an_update_is_written_as_a_deletion_and_a_creation() {
    let table = people(NAME, &[]);
    let rows = [vec![1_i64.into(), "Ann".into()], vec![1_i64.into(), "Anna".into()]];
    let kinds = Some(vec![RowKind::UpdateBefore, RowKind::UpdateAfter]);
    let written = write(&table, &Batch { kinds, ..batch_of(&table, &rows) }).unwrap();
    assert_eq!(written, change("d", ANN, "null") + &change("c", "null", ANNA));
}

#[test]
fn metadata_comes_from_the_envelope() {
    let with_metadata = |key: &str, kind| TableSpec {
        metadata: [(0, Metadata { key: key.into(), is_virtual: true })].into(),
        ..single(kind, NAME, &[])
    };
    let text = r#"{"after":{},"op":"c","ts_ms":2000,"source":{"ts_ms":1000,"table":"people"}}"#;
    for (key, kind, expected) in [
        ("source.table", Type::String, "+I people"),
        ("source.timestamp", Type::Timestamp(0), "+I 1970-01-01 00:00:01.000"),
        (INGESTION, Type::Timestamp(0), "+I 1970-01-01 00:00:02.000"),
    ] {
        assert_eq!(read_lines(&with_metadata(key, kind), text), [expected]);
    }
    let refused = |key| refusal(text_format(&with_metadata(key, Type::Int)));
    assert_eq!(refused("source.table"), "the METADATA 'source.table' is text; declare `x` STRING");
    assert!(refused("offset").starts_with("Debezium has no METADATA 'offset' for `x`"));
}
