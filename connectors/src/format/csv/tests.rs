//! CSV, from a table's options to its rows and back.

use isobar_dataflow::FaultKind::{BadField, BadRow, EmptyRow};
use isobar_dataflow::TableSpec;
use isobar_types::{Field, Type, Value};

use crate::format::testing::*;

fn csv(options: &[(&str, &str)]) -> TableSpec {
    people("csv", options)
}

#[test]
fn every_type_reads_back() {
    let variants: [&[(&str, &str)]; 4] = [
        &[],
        &[("csv.header", "true"), ("csv.skip-lines", "2")],
        &[("csv.field-delimiter", ";"), ("csv.decimal-separator", ",")],
        &[("csv.field-delimiter", "\\t"), ("csv.quote-character", "'")],
    ];
    for variant in variants {
        let options = [&[("format", "csv"), ("csv.null-literal", "-")], variant].concat();
        assert_text_round_trip(&flat_samples(), &options);
    }
}

#[test]
fn the_start_of_a_file_shows_its_layout() {
    for text in [
        "1,Ann\n2,Bo\n",
        "1,Ann\r\n\r\n2,Bo",
        "id,name\r1,Ann\r2,Bo\r",
        "\u{feff}id,name\n1,Ann\n2,Bo\n",
        "NAME,age,Id\nAnn,30,1\nBo,40,2\n",
        "id;name\n1;Ann\n2;Bo\n",
        "id, name\n1, Ann\n2, \"Bo\"\n",
        "id | name\n1  | Ann\n2  | Bo \n",
        "sep=;\n1;Ann\n2;Bo\n",
        "sep=\t\n1\tAnn\n2\tBo\n",
        "A report, with a \"title\n\nof two lines\n,\nid,name\n1,Ann\n2,Bo\n",
        "```csv\nid,name\n1,Ann\n2,Bo\n```\n",
    ] {
        assert_eq!(read_lines(&csv(&[]), text), ["1|Ann", "2|Bo"], "{text:?}");
    }
}

#[test]
fn with_no_header_a_title_is_a_bad_row() {
    let decoded = read(&csv(&[]), "\nA report\n1,Ann\n").unwrap();
    assert_eq!(decoded.lines, ["1|Ann"]);
    decoded.assert_faults(&[(BadRow, "in, line 2: the row has 1 field and the table has 2")]);
}

#[test]
fn a_header_is_looked_for_among_the_first_hundred_records() {
    let after_titles = |titles| {
        read(&csv(&[("csv.header", "true")]), "a title of some length\n".repeat(titles) + "id,name\n1,Ann\n")
    };
    assert_eq!(after_titles(99).unwrap().lines, ["1|Ann"]);
    assert!(after_titles(100).unwrap_err().to_string().starts_with("in, line 1: the header has no `id`"));
}

#[test]
fn a_header_that_was_promised_must_have_the_columns() {
    let table = csv(&[("csv.header", "true")]);
    assert_eq!(read_lines(&table, "id,first name\n1,Ann\n"), ["1|Ann"]);
    for (text, expected) in [
        ("\nname,age\n", "in, line 2: the header has no `id`, only name, age; name the table's columns"),
        ("id,id,name\n", "in, line 1: the header does not match `id` to one field"),
        ("\"id\"x,name\n", "in, line 1: text follows a closing quote"),
    ] {
        let error = read(&table, text).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn one_column_of_text_has_no_header_unless_the_table_says_so() {
    assert_eq!(read_lines(&single(Type::String, "csv", &[]), "x\ny\n"), ["x", "y"]);
    assert_eq!(read_lines(&single(Type::String, "csv", &[("csv.header", "true")]), "x\ny\n"), ["y"]);
}

#[test]
fn a_bad_row_has_its_line_and_spares_its_neighbours() {
    let text = b"id,name\n1,\"two\nlines\"\nx,Bo\n3\n4,a,b\n5,\"a\"b\n6,\xff\n,\nid,name\n7,\"open\n8,Di\n";
    let decoded = read(&csv(&[]), text).unwrap();
    assert_eq!(decoded.lines, ["1|two\nlines", "8|Di"]);
    decoded.assert_faults(&[
        (BadRow, "in, line 4, column `id`: 'x' is not a valid INT"),
        (BadRow, "in, line 5: the row has 1 field and the header has 2"),
        (BadRow, "in, line 6: the row has 3 fields and the header has 2"),
        (BadRow, "in, line 7: text follows a closing quote"),
        (
            BadRow,
            "in, line 8: the text is not UTF-8; save it as UTF-8, or name its encoding in 'csv.encoding' (a",
        ),
        (EmptyRow, "in, line 9: the row has only delimiters"),
        (EmptyRow, "in, line 10: the row repeats the header"),
        (BadRow, "in, line 11: a quoted field is never closed"),
    ]);
}

#[test]
fn ignoring_errors_keeps_the_fields_that_can_be_read() {
    let decoded = read(&csv(&[("csv.ignore-parse-errors", "true")]), "id,name\nx,Ann\n2\n").unwrap();
    assert_eq!(decoded.lines, ["NULL|Ann", "2|NULL"]);
    decoded.assert_faults(&[
        (BadField, "in, line 2, column `id`"),
        (BadField, "in, line 3: the row has 1 field"),
    ]);
}

#[test]
fn a_bad_field_comes_with_its_likely_cure() {
    for (kind, field, advice) in [
        (Type::Int, "N/A", "; if it means NULL, set 'csv.null-literal' = 'N/A'"),
        (Type::TinyInt, "128", "; declare a type that can hold it"),
        (Type::Double, "\"1,5\"", "and if it marks thousands, set that to '.'"),
        (Type::Date, "03/04/2024", "give its pattern, as in 'csv.date-pattern' = 'dd/MM/yyyy'"),
        (Type::Timestamp(3), "1709649000", "and compute TO_TIMESTAMP_LTZ(it, 0 for seconds or 3 for ms)"),
    ] {
        let decoded = read(&single(kind, "csv", &[("csv.header", "false")]), field).unwrap();
        assert!(decoded.faults[0].1.ends_with(advice), "{decoded:?}");
    }
}

#[test]
fn options_change_what_is_read() {
    for (option, text, expected) in [
        (("csv.field-delimiter", "\\u0001"), "1\u{1}a,b\n", "1|a,b"),
        (("csv.quote-character", "'"), "1,'it''s, so'\n", "1|it's, so"),
        (("csv.disable-quote-character", "true"), "1,\"Ann\n", "1|\"Ann"),
        (("csv.allow-comments", "true"), "# a,\"b\n1,Ann\n# c\n", "1|Ann"),
        (("csv.skip-lines", "1"), "0,skipped\n1,Ann\n", "1|Ann"),
        (("csv.skip-empty-rows", "true"), "1,Ann\n,\n", "1|Ann"),
        (("csv.null-literal", "-1"), "-1,-1\n", "NULL|NULL"),
    ] {
        assert_eq!(read_lines(&csv(&[option]), text), [expected], "{option:?}");
    }
    let dates = single(Type::Date, "csv", &[("csv.date-pattern", "dd/MM/yyyy")]);
    assert_eq!(read_lines(&dates, "03/04/2024\n"), ["2024-04-03"]);
}

#[test]
fn options_change_what_is_written() {
    let written = |kind, option, value: Value<'static>| {
        let table = single(kind, "csv", &[option]);
        write(&table, &batch_of(&table, &[vec![value]])).map_err(|error| error.to_string())
    };
    let scientific = "csv.write-bigdecimal-in-scientific-notation";
    assert_eq!(written(Type::Decimal(5, 2), (scientific, "true"), 10_000_i128.into()).unwrap(), "1E+2\n");
    assert_eq!(written(Type::Decimal(5, 2), (scientific, "false"), 10_000_i128.into()).unwrap(), "100.00\n");
    assert_eq!(written(Type::String, ("csv.defuse-formulas", "true"), "=A1".into()).unwrap(), "\"'=A1\"\n");
    assert_eq!(written(Type::Int, ("csv.header", "true"), 7_i64.into()).unwrap(), "x\n7\n");
    let unquoted = written(Type::String, ("csv.disable-quote-character", "true"), "a,b".into());
    assert!(unquoted.unwrap_err().starts_with("a value of `x` has a delimiter or a line end in it"));
}

#[test]
fn another_encoding_is_read_as_utf8() {
    let transcoded = |options: &[(&str, &str)], bytes: &'static [u8]| {
        let text = text_format(&csv(options)).unwrap().transcode(Box::new(bytes)).unwrap();
        std::io::read_to_string(text).unwrap()
    };
    assert_eq!(transcoded(&[("csv.encoding", "windows-1252")], b"1,\xe9"), "1,é");
    assert!(transcoded(&[], b"\xff\xfe1\0,\0\xe9\0").ends_with("1,é"));
}

#[test]
fn a_message_holds_one_record() {
    let decoded = read_messages(&csv(&[]), &messages(&["1,Ann", "", "2,Bo\n3,Cy", "4,\"D\ni\"\n"]));
    assert_eq!(decoded.lines, ["1|Ann", "4|D\ni"]);
    decoded.assert_faults(&[(BadRow, "message 2: the message holds more than one line")]);
}

#[test]
fn wrong_options_are_refused() {
    let refused = |option| refusal(text_format(&csv(&[option])));
    assert_eq!(refused(("csv.field-delimiter", "\"")), "the delimiter and the quote character must differ");
    assert_eq!(
        refused(("csv.field-delimiter", "::")),
        "'csv.field-delimiter' must be one ASCII character, and is '::'"
    );
    let header = refusal(message_format(&csv(&[("csv.header", "true")])));
    assert_eq!(header, "'csv.header' is for files, and not for messages; remove it");
    let nested = single(Type::Row(vec![Field::new("a", Type::Int)]), "csv", &[]);
    assert!(refusal(text_format(&nested)).ends_with("in CSV is not supported; use 'json'"));
}

#[test]
fn a_header_is_never_taken_for_a_row_nor_a_row_for_a_header() {
    let promised = read(&csv(&[("csv.header", "true")]), "1,Ann\n").unwrap_err().to_string();
    assert!(promised.starts_with("in, line 1") && promised.ends_with("remove 'csv.header'"), "{promised}");
    let denied = read(&csv(&[("csv.header", "false")]), "id,name\n1,Ann\n").unwrap();
    denied.assert_faults(&[(BadRow, "in, line 1, column `id`")]);
}

#[test]
fn an_option_that_was_given_wins_over_what_the_file_shows() {
    let commas = read(&csv(&[("csv.field-delimiter", ",")]), "id;name\n1;Ann\n").unwrap();
    commas.assert_faults(&[(BadRow, "in, line 1"), (BadRow, "in, line 2")]);
    assert_eq!(read_lines(&csv(&[("csv.skip-empty-rows", "false")]), "id,name\n,\n"), ["NULL|"]);
}
