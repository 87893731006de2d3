//! JSON, from a table's options to its rows and back.

use isobar_dataflow::FaultKind::{BadField, BadRow};
use isobar_dataflow::TableSpec;
use rand::prelude::*;

use super::*;
use crate::format::testing::*;

fn json(options: &[(&str, &str)]) -> TableSpec {
    people("json", options)
}

#[test]
fn every_type_reads_back() {
    assert_text_round_trip(&nested_samples(), &[("format", "json")]);
    assert_text_round_trip(
        &flat_samples(),
        &[
            ("format", "json"),
            ("json.timestamp-format.standard", "ISO-8601"),
            ("json.encode.ignore-null-fields", "true"),
            ("json.encode.decimal-as-plain-number", "true"),
        ],
    );
}

#[test]
fn objects_may_be_framed_in_any_way() {
    let ann = r#"{"id": 1, "name": "Ann"}"#;
    let bo = r#"{"other": [{"id": 9}], "name": "B\u006f", "id": "2"}"#;
    for text in [
        format!("{ann}\n{bo}"),
        format!("\u{feff}{ann}\r\n\r\n{bo}\r\n"),
        format!("[{ann},{bo}]"),
        format!("[\n  {ann},\n  {bo}\n]\n"),
        format!("{ann}{bo}"),
        format!("{}\n{bo}\n", ann.replace(' ', "\n")),
        format!("// people\n{ann} // first\n{bo}\n"),
        format!("[{ann}, /* next */ {bo},]"),
    ] {
        assert_eq!(read_lines(&json(&[]), &text), ["1|Ann", "2|Bo"], "{text}");
    }
}

#[test]
fn a_bad_line_has_its_number_and_spares_its_neighbours() {
    let text = b"{\"id\":1}\n\n{\"id\":\n{\"id\":\"x\"}\n[3]\n{\"name\":\"\xff\"}\n{\"id\":7}\n";
    let decoded = read(&json(&[]), text).unwrap();
    assert_eq!(decoded.lines, ["1|NULL", "7|NULL"]);
    decoded.assert_faults(&[
        (
            BadRow,
            "in, line 3: the JSON is wrong at column 6 (EOF while parsing a value); each line or message",
        ),
        (BadRow, "in, line 4, column `id`: 'x' is not a valid INT"),
        (BadRow, "in, line 5: the JSON is wrong at column 1"),
        (BadRow, "in, line 6: the text is not UTF-8"),
    ]);
}

#[test]
fn a_broken_array_fails_the_whole_file() {
    let error = |text| read(&json(&[]), text).unwrap_err().to_string();
    assert!(error("[{\"id\":1},\n{\"id\" 2}]").starts_with("in, line 2: the JSON is wrong"));
    assert!(error("[{\"id\":1},\n{\"id\":2}").starts_with("in, line 2: the array is never closed"));
}

#[test]
fn ignoring_errors_keeps_the_parts_that_can_be_read() {
    let kind = Type::Row(vec![Field::new("n", Type::Int), Field::new("all", Type::Array(Type::Int.into()))]);
    let table = single(kind, "json", &[("json.ignore-parse-errors", "true")]);
    let decoded = read(&table, r#"{"x": {"n": 1, "all": [2, "three"]}}"#).unwrap();
    assert_eq!(decoded.lines, [r#"{"n":1,"all":[2,null]}"#]);
    decoded.assert_faults(&[(BadField, "in, line 1, column `x.all`")]);
}

#[test]
fn a_missing_field_can_be_made_a_fault() {
    let table = json(&[("json.fail-on-missing-field", "true")]);
    let decoded = read(&table, "{\"id\":1,\"name\":null}\n{\"id\":2}\n").unwrap();
    assert_eq!(decoded.lines, ["1|NULL"]);
    decoded.assert_faults(&[(BadRow, "in, line 2: the field `name` is missing")]);
}

#[test]
fn options_change_what_is_written() {
    let time = || (Type::Timestamp(0), Value::from(0_i64));
    let decimal = || (Type::Decimal(5, 2), Value::from(10_000_i128));
    for (option, (kind, value), expected) in [
        (("json.timestamp-format.standard", "SQL"), time(), r#"{"x":"1970-01-01 00:00:00"}"#),
        (("json.timestamp-format.standard", "ISO-8601"), time(), r#"{"x":"1970-01-01T00:00:00"}"#),
        (("json.timestamp-pattern", "dd/MM/yyyy HH:mm"), time(), r#"{"x":"01/01/1970 00:00"}"#),
        (("json.encode.decimal-as-plain-number", "false"), decimal(), r#"{"x":1E+2}"#),
        (("json.encode.decimal-as-plain-number", "true"), decimal(), r#"{"x":100.00}"#),
        (("json.encode.ignore-null-fields", "true"), (Type::Int, Value::Null), "{}"),
    ] {
        let table = single(kind, "json", &[option]);
        let rows = [vec![value]];
        let written = write(&table, &batch_of(&table, &rows)).unwrap();
        assert_eq!(written.trim_end(), expected);
        assert_eq!(read(&table, written).unwrap().rows, rows);
    }
}

#[test]
fn a_message_holds_an_object_or_an_array_of_them() {
    let decoded = read_messages(&json(&[]), &messages(&[r#"[{"id":1},{"id":2}]"#, "", "{", "{\n\"id\":3}"]));
    assert_eq!(decoded.lines, ["1|NULL", "2|NULL", "3|NULL"]);
    decoded.assert_faults(&[(BadRow, "message 2: the JSON is wrong")]);
}

#[test]
fn the_scanner_finds_what_serde_finds_or_gives_up() {
    let inner = vec![Field::new("n", Type::Double), Field::new("s", Type::String)];
    let columns =
        [Field::new("a", Type::String), Field::new("r", Type::Row(inner)), Field::new("n", Type::Int)];
    let members = Member::all(columns.iter(), &mut 0);
    let line = concat!(
        r#"{"a": "more than sixteen bytes", "x":[1,{"a":true},[]],"#,
        r#""r":{"s":"","n":-0.5e+3,"z":false},"n":10,"y":null}"#
    );
    let mut random = StdRng::seed_from_u64(1);
    let mut scanned = 0;
    let mut shape = Shape::new(&members);
    for _ in 0..20_000 {
        let mut text = line.to_owned();
        for _ in 0..random.random_range(1..3) {
            let at = random.random_range(0..text.len());
            let bytes = b"{}[]\",:\\ \t01-.eanrs";
            let new = String::from_iter(
                bytes.choose(&mut random).filter(|_| random.random_bool(0.8)).map(|byte| *byte as char),
            );
            text.replace_range(at..at + random.random_range(0..2), &new);
        }
        let mut quick = [Cell::NULL; 5];
        let mut sure = [Cell::NULL; 5];
        if Scanner::line(text.as_bytes(), 0..text.len(), &mut shape, &mut quick).is_some() {
            let read = Reader { text: &text, row: &mut sure, found: &mut Findings::default() }
                .object(&text, &members, false);
            assert!(read.is_ok() && quick == sure, "{text}");
            scanned += 1;
        }
    }
    assert!((2000..18_000).contains(&scanned), "{scanned}");
}
