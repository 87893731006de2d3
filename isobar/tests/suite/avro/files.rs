//! Avro files, to and from the library's own reader and writer.

use std::fs::{self, File};

use apache_avro::types::Value as Datum;
use apache_avro::{Reader, Schema, Writer};

use crate::harness::workspace::{FULL_SPEED, RESUME, ROWS, Workspace, files, files_in};
use crate::lake::kill_midway;

const CODECS: [&str; 6] = ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"];
const SCHEMA: &str = r#"{"type": "record", "name": "Row", "fields": [
    {"name": "n", "type": "long"},
    {"name": "at", "type": ["null", {"type": "long", "logicalType": "timestamp-millis"}]}]}"#;

/// `n` counts from 0, and a block has a hundred rows.
fn numbers(rows: u64, codec: &str) -> Vec<u8> {
    let schema = Schema::parse_str(SCHEMA).unwrap();
    let mut writer = Writer::with_codec(&schema, Vec::new(), codec.parse().unwrap()).unwrap();
    for n in 0..rows as i64 {
        let at = Datum::Union(1, Datum::TimestampMillis(n).into());
        writer.append_value(Datum::Record(vec![("n".into(), n.into()), ("at".into(), at)])).unwrap();
        if n % 100 == 99 {
            writer.flush().unwrap();
        }
    }
    writer.into_inner().unwrap()
}

fn with_file(bytes: &[u8]) -> Workspace {
    let workspace = Workspace::empty();
    fs::write(workspace.path("in.avro"), bytes).unwrap();
    workspace
}

fn input(columns: &str, more: &str) -> String {
    format!("CREATE TABLE t {columns} WITH ({}{more});", files("in.avro", "avro"))
}

#[test]
fn every_codec_is_read_and_written() {
    for codec in CODECS {
        let workspace = with_file(&numbers(250, codec));
        let sink = format!(
            "CREATE TABLE o (n BIGINT NOT NULL) WITH ({}, 'avro.codec' = '{codec}');",
            files("out", "avro")
        );
        workspace.query(&format!("{} {sink} INSERT INTO o SELECT n FROM t", input("(n BIGINT)", "")));
        let [path] = &files_in(&workspace.path("out"))[..] else { panic!("{codec}") };
        assert_eq!(path.extension().unwrap(), "avro");
        let records = Vec::from_iter(Reader::new(File::open(path).unwrap()).unwrap().map(Result::unwrap));
        let expected = (0..250).map(|n| Datum::Record(vec![("n".into(), Datum::Long(n))]));
        assert_eq!(records, Vec::from_iter(expected), "{codec}");
    }
}

#[test]
fn a_file_gives_its_own_columns() {
    let workspace = with_file(&numbers(2, "null"));
    let rows = workspace.query(&(input("", "") + "SELECT * FROM t"));
    assert_eq!(rows, ["0,1970-01-01 00:00:00.000", "1,1970-01-01 00:00:00.001"]);
}

#[test]
fn a_value_that_does_not_fit_is_a_bad_row_with_its_number() {
    let workspace = with_file(&numbers(250, "null"));
    let count = |more| workspace.try_query(&(input("(n TINYINT)", more) + "SELECT MAX(n) FROM t"));
    count("").assert_fails(1, &["in.avro, row 129, column `n`", "avro.ignore-parse-errors"]);
    let outcome = count(", 'avro.ignore-parse-errors' = 'true'");
    assert_eq!((outcome.rows(), &outcome.report["bad_rows"]), (vec!["127"], &122.into()));
}

#[test]
fn an_empty_block_is_not_the_end_and_a_cut_one_is_an_error() {
    let whole = numbers(100, "null");
    let header = numbers(0, "null").len();
    let (start, block) = whole.split_at(header);
    let marker = &start[header - 16..];
    let count = input("(n BIGINT)", ", 'avro.ignore-parse-errors' = 'true'") + "SELECT COUNT(*) FROM t";
    assert_eq!(with_file(&[start, &[0, 0], marker, block].concat()).query(&count), ["100"]);
    assert_eq!(with_file(start).query(&count), [""; 0]);
    for length in [2, header - 1, header + 1, header + 50, whole.len() - 1] {
        with_file(&whole[..length]).try_query(&count).assert_fails(1, &["in.avro as Avro"]);
    }
    with_file(b"n\n1\n2\n").try_query(&count).assert_fails(1, &["does not start as an Avro file does"]);
}

#[test]
fn a_copy_is_exact_through_crashes() {
    let mut workspace = with_file(&numbers(ROWS, "snappy"));
    let sink = format!("CREATE TABLE o (n BIGINT) WITH ({});", files("out", "avro"));
    workspace.write("job.sql", &format!("{} {sink} INSERT INTO o SELECT n FROM t", input("(n BIGINT)", "")));
    for _ in 0..3 {
        kill_midway(&mut workspace);
    }
    workspace.succeed(&format!("{RESUME} {FULL_SPEED}"));
    let found = workspace.query(&format!("{sink} SELECT COUNT(*), COUNT(DISTINCT n) FROM o"));
    assert_eq!(found, [format!("{ROWS},{ROWS}")]);
}
