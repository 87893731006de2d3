//! The bytes that sinks write. The expected ones are what Flink 2.3 writes.

use std::fs::{self, File};

use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::harness::workspace::{Workspace, committed, files, files_in};

#[test]
fn json_and_csv_have_flinks_bytes() {
    for (kind, value, json, csv) in [
        (
            "TIMESTAMP(3)",
            "TIMESTAMP '2024-01-02 03:04:00'",
            r#""2024-01-02 03:04:00""#,
            r#""2024-01-02 03:04:00""#,
        ),
        (
            "TIMESTAMP(9)",
            "TIMESTAMP '2024-01-02 03:04:05.12345678'",
            r#""2024-01-02 03:04:05.12345678""#,
            r#""2024-01-02 03:04:05.12345678""#,
        ),
        (
            "TIMESTAMP_LTZ(3)",
            "TIMESTAMP '2024-01-02 03:04:05.12'",
            r#""2024-01-02 02:04:05.12Z""#,
            r#""2024-01-02 02:04:05.12Z""#,
        ),
        ("TIME(3)", "TIME '03:04:05.12'", r#""03:04:05.12""#, "03:04:05.12"),
        ("DECIMAL(5, 2)", "1.50", "1.5", "1.5"),
        ("DECIMAL(5, 2)", "100", "1E+2", "1E+2"),
        ("DOUBLE", "1e10", "1.0E10", "1.0E10"),
        ("STRING", "'a b'", r#""a b""#, r#""a b""#),
        ("STRING", "'é😀'", r#""é\uD83D\uDE00""#, "é😀"),
    ] {
        let workspace = Workspace::empty();
        let table = |format| format!("CREATE TABLE {format}s (v {kind}) WITH ({});", files(format, format));
        let tables =
            format!("SET 'table.local-time-zone' = 'Europe/Paris'; {} {}", table("json"), table("csv"));
        let query = format!("SELECT CAST({value} AS {kind})");
        workspace.query(&format!("{tables} INSERT INTO jsons {query}; INSERT INTO csvs {query}"));
        assert_eq!(committed(&workspace.path("json")), [format!(r#"{{"v":{json}}}"#)]);
        assert_eq!(committed(&workspace.path("csv")), [csv]);
    }
}

#[test]
fn parquet_marks_instants_as_utc() {
    let workspace = Workspace::empty();
    workspace.query(&format!(
        "CREATE TABLE t (a TIMESTAMP_LTZ(3), b TIMESTAMP(3)) WITH ({}); INSERT INTO t SELECT NOW(), LOCALTIMESTAMP",
        files("out", "parquet")
    ));
    let file = File::open(&files_in(&workspace.path("out"))[0]).unwrap();
    let schema = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().schema().clone();
    let is_marked = |index| matches!(schema.field(index).data_type(), DataType::Timestamp(_, Some(_)));
    assert_eq!([0, 1].map(is_marked), [true, false]);
}

#[test]
fn null_in_a_not_null_column_is_a_bad_row() {
    let workspace = Workspace::empty();
    let script = format!(
        "CREATE TABLE t (n INT NOT NULL) WITH ({}); CREATE TABLE dead (cause STRING) WITH ({});
         INSERT INTO t SELECT NULLIF(n, 2) FROM (VALUES (1), (2), (3)) AS v (n);",
        files("out", "json"),
        files("dead", "raw")
    );
    workspace.try_query(&script).assert_fails(1, &["`n` of `t` is NOT NULL"]);
    for setting in ["'errors.dead-letter-table' = 'dead'", "'table.exec.sink.not-null-enforcer' = 'DROP'"] {
        let _ = fs::remove_dir_all(workspace.path("out"));
        workspace.query(&format!("{script} SET {setting};"));
        assert_eq!(committed(&workspace.path("out")), [r#"{"n":1}"#, r#"{"n":3}"#]);
    }
    assert_eq!(committed(&workspace.path("dead")).len(), 1);
}

#[test]
fn a_row_of_nulls_reads_back() {
    for header in ["", ", 'csv.header' = 'true'"] {
        let workspace = Workspace::empty();
        let table = format!("CREATE TABLE t (n INT, d DOUBLE) WITH ({}{header});", files("out", "csv"));
        workspace.query(&format!(
            "{table} INSERT INTO t VALUES (CAST(NULL AS INT), CAST(NULL AS DOUBLE)), (1, 2e0)"
        ));
        assert_eq!(
            workspace.query(&format!("{table} SELECT COUNT(*), COUNT(n), COUNT(d) FROM t")),
            ["2,1,1"]
        );
    }
}
