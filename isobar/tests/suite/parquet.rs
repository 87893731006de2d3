//! Files that are written whole: Parquet, gzip, and those in a bucket.

use std::fs::{self, File};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, RecordBatch, TimestampNanosecondArray, UInt32Array,
};
use arrow::datatypes::Int8Type;
use parquet::arrow::ArrowWriter;

use crate::harness::services::{Service, counting_proxy};
use crate::harness::workspace::{FULL_SPEED, ROWS, Workspace, files_in, is_hidden};

fn table(name: &str, columns: &str, options: &str) -> String {
    format!("CREATE TABLE {name} {columns} WITH ('connector' = 'filesystem', {options});")
}

#[test]
fn every_type_reads_back_the_same() {
    let columns = "(b BOOLEAN, i TINYINT, l BIGINT, f FLOAT, d DECIMAL(30, 2), s STRING, raw BYTES, `day` DATE, t TIME(3), ts TIMESTAMP(6),
                    r ROW<a INT, b ARRAY<DATE>>, m MAP<STRING, INT>, p STRING) PARTITIONED BY (p)";
    let row = "SELECT TRUE, CAST(-3 AS TINYINT), 5000000000, CAST(0.1 AS FLOAT), -12.50, '東京', CAST('x' AS BYTES), DATE '1969-12-31',
               TIME '05:15:00.125', TIMESTAMP '2013-01-01 05:15:00.000001', ROW(1, ARRAY[DATE '2013-01-31']), MAP['k', 2], 'a/b'";
    for (options, ending) in [
        ("'format' = 'parquet'", ".parquet"),
        ("'format' = 'parquet', 'parquet.compression' = 'zstd'", ".parquet"),
        (
            "'format' = 'json', 'sink.compression' = 'gzip', 'json.timestamp-format.standard' = 'ISO-8601'",
            ".json.gz",
        ),
    ] {
        let workspace = Workspace::empty();
        let table = table("t", columns, &format!("'path' = 'out', {options}"));
        workspace
            .query(&format!("{table} INSERT INTO t {row} UNION ALL {row}; INSERT INTO t (p) VALUES ('z');"));
        assert!(files_in(&workspace.path("out")).iter().all(|file| file.to_string_lossy().ends_with(ending)));
        let row = workspace.query(row).remove(0);
        assert_eq!(
            workspace.query(&format!("{table} SELECT * FROM t")),
            [",,,,,,,,,,,,z", &row, &row],
            "{options}"
        );
        assert_eq!(workspace.query(&format!("{table} SELECT COUNT(*) FROM t")), ["3"]);
    }
}

#[test]
fn another_programs_file_is_read_by_name_and_nothing_is_guessed() {
    let workspace = Workspace::empty();
    let columns: [(_, ArrayRef); 4] = [
        ("Origin", Arc::new(DictionaryArray::<Int8Type>::from_iter(["JFK", "LGA"]))),
        ("n", Arc::new(UInt32Array::from(vec![1, 4_000_000_000]))),
        ("share", Arc::new(Float64Array::from(vec![0.5, 2.0]))),
        (
            "ts",
            Arc::new(
                TimestampNanosecondArray::from(vec![Some(1_357_017_300_120_999_999), None])
                    .with_timezone("America/New_York"),
            ),
        ),
    ];
    let records = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer =
        ArrowWriter::try_new(File::create(workspace.path("in.parquet")).unwrap(), records.schema(), None)
            .unwrap();
    writer.write(&records).and_then(|()| writer.close()).unwrap();
    let read = |columns| {
        workspace.try_query(
            &(table("t", columns, "'path' = 'in.parquet', 'format' = 'parquet'") + "SELECT * FROM t"),
        )
    };
    let outcome = read("(ts TIMESTAMP(3), origin STRING, n BIGINT, absent INT)");
    assert_eq!(outcome.rows(), ["2013-01-01 05:15:00.120,JFK,1,", ",LGA,4000000000,"]);
    assert!(outcome.stderr.contains("in.parquet has no column `absent`"));
    read("(n INT)").assert_fails(1, &["in.parquet, column `n`: a value is not a valid INT"]);
    read("(share INT)").assert_fails(1, &["the file has Float64 where the table has INT"]);
    read("(n TIMESTAMP(3))").assert_fails(1, &["declare a type that fits"]);
    read("(ts TIMESTAMP(3), WATERMARK FOR ts AS ts)").assert_fails(1, &["in.parquet, row 2, column `ts`"]);
    fs::write(workspace.path("in.parquet"), "n\n1\n").unwrap();
    read("(n INT)").assert_fails(1, &["cannot read in.parquet as Parquet"]);
}

/// From CSV to Parquet, and from that to zipped CSV, with two kills on each leg.
fn rows_are_copied_once_through_crashes(workspace: &mut Workspace, place: &str) {
    let tables =
        table("events", "(id BIGINT, k INT)", "'path' = 'in', 'format' = 'csv', 'csv.header' = 'true'")
            + &table(
                "columnar",
                "(id BIGINT, odd INT) PARTITIONED BY (odd)",
                &format!("'path' = '{place}/columnar', 'format' = 'parquet'"),
            )
            + &table(
                "zipped",
                "(id BIGINT)",
                &format!("'path' = '{place}/zipped', 'format' = 'csv', 'sink.compression' = 'gzip'"),
            )
            + "SET 'execution.checkpointing.interval' = '300 ms'; SET 'optimizer.policy' = 'off';";
    for (leg, insert) in [
        "INSERT INTO columnar SELECT id, MOD(k, 2) FROM events",
        "INSERT INTO zipped SELECT id FROM columnar",
    ]
    .iter()
    .enumerate()
    {
        workspace.write("job.sql", &format!("{tables} SET 'source.rate' = '400'; {insert}"));
        for _ in 0..2 {
            let _killed = workspace.listen(&format!("run job.sql --state-dir state-{leg}"));
            workspace.wait_for_progress();
        }
        workspace.succeed(&format!("run job.sql --state-dir state-{leg} {FULL_SPEED}"));
    }
    assert_eq!(
        workspace.query(&format!("{tables} SELECT COUNT(*), COUNT(DISTINCT id), MAX(id) + 1 FROM zipped")),
        [format!("{ROWS},{ROWS},{ROWS}")]
    );
    let globbed =
        table("t", "(id BIGINT)", &format!("'path' = '{place}/col*/odd=[01]', 'format' = 'parquet'"));
    assert_eq!(workspace.query(&(globbed + "SELECT COUNT(*) FROM t")), [ROWS.to_string()]);
}

#[test]
fn exactly_once_in_a_folder() {
    let mut workspace = Workspace::new();
    rows_are_copied_once_through_crashes(&mut workspace, "out");
    assert!(!files_in(&workspace.path("out")).iter().any(|file| is_hidden(file)));
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn exactly_once_on_s3_where_a_server_allows_it() {
    let (_s3, variables) = Service::s3();
    let mut workspace = Workspace::new();
    workspace.variables = variables;
    rows_are_copied_once_through_crashes(&mut workspace, "s3://jobs/lake");
    let script = |path: &str| {
        table("t", "(id BIGINT)", &format!("'path' = '{path}', 'format' = 'csv'")) + "SELECT COUNT(*) FROM t"
    };
    workspace
        .try_query(&script("s3://jobs/absent"))
        .assert_fails(1, &["there is no file at 's3://jobs/absent'"]);

    let _server = workspace.listen("serve --state-dir server --allow-path s3://jobs/lake/zipped");
    for (path, refusal) in
        [("s3://jobs/lake/columnar", "outside the folders"), ("s3://jobs/lake/zipped/../columnar", "'..'")]
    {
        workspace.write("job.sql", &script(path));
        workspace.run("submit job.sql").assert_fails(2, &[refusal]);
    }
    workspace.write("job.sql", &script("s3a://jobs/lake/zipped/"));
    workspace.succeed("submit job.sql");
    assert_eq!(
        workspace.wait_for_report("job", "the end", |report| report["state"] == "finished")["rows_in"],
        ROWS
    );
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn on_s3_a_file_is_read_in_few_requests() {
    let (s3, variables) = Service::s3();
    let mut workspace = Workspace::empty();
    workspace.variables = variables;
    let columns = Vec::from_iter((0..20).map(|index| format!("c{index} BIGINT"))).join(", ");
    let stored = format!(
        "CREATE TABLE t ({columns}) WITH ({}, 'sink.parallelism' = '1');",
        crate::harness::workspace::files("s3://jobs/wide", "parquet")
    );
    workspace.query(&format!(
        "{stored} CREATE TABLE made ({columns}) WITH ('connector' = 'datagen', 'number-of-rows' = '200000', 'rows-per-second' = '1000000000');
         SET 'execution.checkpointing.interval' = '1 h'; INSERT INTO t SELECT * FROM made"
    ));
    let (proxy, requests) = counting_proxy(&s3);
    workspace.set("AWS_ENDPOINT", format!("http://{proxy}"));
    let outcome = workspace
        .try_query(&format!("{stored} CREATE TABLE out WITH ('connector' = 'blackhole') AS SELECT * FROM t"));
    assert_eq!(outcome.report["rows_out"], 200_000);
    let requests = requests.load(std::sync::atomic::Ordering::Relaxed);
    assert!((1..3 * 20).contains(&requests), "{requests} requests for 20 columns");
}
