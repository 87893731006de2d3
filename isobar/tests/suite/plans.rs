//! The plan optimizer's rules give the results that a script has without them.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Decimal128Array, Int32Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use crate::harness::database::Database;
use crate::harness::workspace::{Workspace, committed, files, has_read, lines};

const COLUMNS: &str = "n INT, word STRING, ts TIMESTAMP(0), price DECIMAL(6, 2)";
const ROWS: i32 = 1000;

/// Compares a query with one whose condition no rule can see into. Returns how many rows the first has read.
#[track_caller]
fn rows_read(workspace: &Workspace, table: &str, condition: &str) -> u64 {
    let hidden = format!("{table} SELECT * FROM t WHERE CAST(({condition}) AS INT) = 1");
    let filtered = workspace.try_query(&format!("{table} SELECT * FROM t WHERE {condition}"));
    assert_eq!(filtered.sorted_rows(), workspace.query(&hidden), "{condition}");
    filtered.report["rows_in"].as_u64().unwrap()
}

/// In row groups of 100. The times are 0.7 s apart, and the last group has no words.
fn write_parquet(workspace: &Workspace) {
    let words =
        (0..ROWS).map(|n| (n < 900).then(|| format!("{}{}", ["a", "m", "é"][n as usize / 300], n % 7)));
    let prices = Decimal128Array::from_iter_values((0..ROWS).map(|n| i128::from(n - 500)));
    let times = TimestampMicrosecondArray::from_iter_values((0..ROWS).map(|n| i64::from(n) * 700_000));
    let columns: [(_, ArrayRef); 4] = [
        ("N", Arc::new(Int32Array::from_iter_values(0..ROWS))),
        ("word", Arc::new(StringArray::from_iter(words))),
        ("ts", Arc::new(times)),
        ("price", Arc::new(prices.with_precision_and_scale(6, 2).unwrap())),
    ];
    let records = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(100)).build();
    let file = File::create(workspace.path("in.parquet")).unwrap();
    let mut writer = ArrowWriter::try_new(file, records.schema(), Some(properties)).unwrap();
    writer.write(&records).and_then(|()| writer.close()).unwrap();
}

#[test]
fn row_groups_that_cannot_pass_are_not_read() {
    let workspace = Workspace::empty();
    write_parquet(&workspace);
    let table = format!("CREATE TABLE t ({COLUMNS}) WITH ({});", files("in.parquet", "parquet"));
    for (condition, read) in [
        ("n < 100", 100),
        ("n <= 100", 200),
        ("n IN (5, 950)", 200),
        ("n > 5000", 0),
        ("n <> 3", 1000),
        ("n > 99.5 AND n < 100.5", 1000),
        ("word > 'z'", 400),
        ("word IS NULL", 1000),
        ("price < -4.00", 100),
        // The last row of the first group is at 69.3 s, which this table reads as 69 s.
        ("ts = TIMESTAMP '1970-01-01 00:01:09'", 100),
        ("n < 100 OR word = 'm1'", 1000),
    ] {
        assert_eq!(rows_read(&workspace, &table, condition), read, "{condition}");
    }
}

#[test]
fn partitions_that_cannot_pass_are_not_read() {
    let workspace = Workspace::empty();
    for partition in ["2", "10", "__DEFAULT_PARTITION__"] {
        workspace.write(&format!("in/part={partition}/a.csv"), &lines(0..10));
    }
    let table =
        format!("CREATE TABLE t (n INT, part INT) PARTITIONED BY (part) WITH ({});", files("in", "csv"));
    for (condition, read) in
        [("part > 3", 10), ("part <> 3", 20), ("part IS NULL", 30), ("part = 2 OR n = 1", 30)]
    {
        assert_eq!(rows_read(&workspace, &table, condition), read, "{condition}");
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn postgresql_leaves_out_rows_that_cannot_pass() {
    let database = Database::start();
    let workspace = Workspace::empty();
    database.query(&format!(
        "CREATE TABLE t AS SELECT n, (ARRAY['a', 'B', 'o''k', NULL])[n % 4 + 1] AS word,
           TIMESTAMP '1970-01-01' + n * INTERVAL '0.7 s' AS ts, n::numeric(6, 2) AS price
         FROM generate_series(0, {ROWS} - 1) AS n"
    ));
    let table = format!("CREATE TABLE t ({COLUMNS}) WITH ({});", database.table("t"));
    for (condition, read) in [
        ("n BETWEEN 10 AND 19", 10),
        ("n IN (5, 950) AND word = 'B'", 1),
        ("word = 'o''k'", 250),
        // The database may order text in another way.
        ("word < 'a'", 1000),
        ("ts = TIMESTAMP '1970-01-01 00:01:09'", 2),
    ] {
        assert_eq!(rows_read(&workspace, &table, condition), read, "{condition}");
    }
}

fn numbers(workspace: &Workspace, rows: u64) -> String {
    workspace.write("in.csv", &lines(0..rows));
    format!("CREATE TABLE t (n INT) WITH ({});", files("in.csv", "csv"))
}

#[test]
fn a_rewritten_query_gives_what_its_longhand_does() {
    let workspace = Workspace::empty();
    let table = numbers(&workspace, 200);
    let view = "SELECT n % 7 AS k, COUNT(*) AS c, MAX(n) AS top FROM t GROUP BY n % 7";
    let sums = "COUNT(*), SUM(n), AVG(n), MIN(n), COUNT(DISTINCT n % 11) FROM (SELECT n % 2 AS a, NULLIF(n % 3, 0) AS b, n FROM t)";
    let none = "CAST(NULL AS INT)";
    for (short, long) in [
        (
            format!("WITH v AS ({view}) SELECT a.k, b.top FROM v a JOIN v b ON a.c = b.c WHERE b.top > 195"),
            format!(
                "SELECT a.k, b.top FROM ({view}) a JOIN ({}) b ON a.c = b.c WHERE b.top > 195",
                view.replace("MAX(n)", "MAX(n + 0)")
            ),
        ),
        (
            "SELECT a.n, b.n, c.n FROM t a, t b, t c WHERE a.n = c.n + 1 AND b.n = c.n * 2 AND a.n <> b.n".into(),
            "SELECT a.n, b.n, c.n FROM t a JOIN t c ON a.n = c.n + 1 JOIN t b ON b.n = c.n * 2 WHERE a.n <> b.n".into(),
        ),
        (
            format!("SELECT a, b, {sums} GROUP BY ROLLUP (a, b)"),
            format!(
                "SELECT a, b, {sums} GROUP BY a, b UNION ALL SELECT a, {none}, {sums} GROUP BY a
                 UNION ALL SELECT {none}, {none}, {sums}"
            ),
        ),
    ] {
        let expected = workspace.query(&format!("{table} {long}"));
        assert!(expected.len() > 5, "{long}");
        assert_eq!(workspace.query(&format!("{table} {short}")), expected, "{short}");
    }
}

#[test]
fn a_view_that_gains_a_use_keeps_its_state() {
    let mut workspace = Workspace::empty();
    let table = numbers(&workspace, 3000);
    let sink = |name: &str, filter: &str| {
        format!(
            "CREATE TABLE {name} (n INT) WITH ({}); INSERT INTO {name} SELECT n FROM firsts {filter};",
            files(name, "csv")
        )
    };
    let view = "CREATE VIEW firsts AS SELECT n FROM (
        SELECT n, ROW_NUMBER() OVER (PARTITION BY n % 2000 ORDER BY PROCTIME()) AS place FROM t) WHERE place = 1;";
    let one = format!("{table} {view} {}", sink("every", ""));
    workspace.stop_when(&format!("SET 'source.rate' = '300'; SET 'batch.rows' = '10'; {one}"), has_read(100));
    workspace.resume(&format!("{one} {}", sink("odd", "WHERE n % 2 = 1"))).assert_fails(0, &[]);
    let [every, odd] = ["every", "odd"].map(|name| committed(&workspace.path(name)));
    assert_eq!(every.len(), 2000);
    assert!(odd.contains(&"1999".into()) && odd.iter().all(|row| every.contains(row)), "{odd:?}");
}
