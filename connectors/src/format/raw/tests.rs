//! Raw lines and messages, from a table's options to its rows and back.

use isobar_dataflow::FaultKind::BadRow;
use isobar_types::{Type, Value};

use crate::format::testing::*;

#[test]
fn each_line_is_a_row_as_it_is() {
    let table = single(Type::String, "raw", &[]);
    let lines = ["x", "", " \"a\", é ", "b\rc", "last"];
    assert_eq!(read_lines(&table, "\u{feff}x\r\n\n \"a\", é \nb\rc\nlast"), lines);
    let batch = batch_of(&table, &lines.map(|line| vec![line.into()]));
    assert_eq!(read_lines(&table, write(&table, &batch).unwrap()), lines);
}

#[test]
fn a_line_that_is_not_utf8_is_a_bad_row() {
    let decoded = read(&single(Type::String, "raw", &[]), b"a\n\xc3\nb\n").unwrap();
    assert_eq!(decoded.lines, ["a", "b"]);
    decoded.assert_faults(&[(BadRow, "in, line 2: the text is not UTF-8")]);
}

#[test]
fn every_type_that_a_message_can_be_reads_back() {
    for sample in flat_samples() {
        let kind = &sample.0;
        if kind.is_temporal() || matches!(kind, Type::Decimal(..)) {
            assert!(refusal(message_format(&single(kind.clone(), "raw", &[]))).contains("takes one column"));
            continue;
        }
        for order in ["big-endian", "little-endian"] {
            assert_message_round_trip(
                std::slice::from_ref(&sample),
                &[("format", "raw"), ("raw.endianness", order)],
            );
        }
    }
}

#[test]
fn a_number_has_its_bytes_in_the_order_that_is_asked_for() {
    let written = |options: &[(&str, &str)]| {
        let table = single(Type::SmallInt, "raw", options);
        write_messages(&table, &batch_of(&table, &[vec![0x0102_i64.into()], vec![Value::Null]])).unwrap()
    };
    assert_eq!(written(&[]), [Some(vec![1, 2]), None]);
    assert_eq!(written(&[("raw.endianness", "little-endian")]), [Some(vec![2, 1]), None]);
}

#[test]
fn a_message_of_another_length_is_a_bad_row() {
    let decoded = read_messages(&single(Type::SmallInt, "raw", &[]), &messages(&["\0\x07", "abc"]));
    assert_eq!(decoded.lines, ["7"]);
    decoded.assert_faults(&[(BadRow, "message 1, column `x`: the message is not the 2 bytes of a SMALLINT")]);
}

#[test]
fn other_tables_are_refused() {
    assert_eq!(
        refusal(text_format(&people("raw", &[]))),
        "the format 'raw' needs a table of one column, a STRING"
    );
    let latin = single(Type::String, "raw", &[("raw.charset", "latin1")]);
    assert_eq!(refusal(message_format(&latin)), "'raw.charset' must be 'UTF-8', and is 'latin1'");
}
