//! The files that the filesystem sink writes.

use std::fs;

use crate::harness::process::wait_until;
use crate::harness::workspace::{Workspace, committed, files, files_in};

fn table(definition: &str, options: &str) -> String {
    format!("CREATE TABLE t {definition} WITH ('connector' = 'filesystem', 'path' = 'out', {options});")
}

fn run(workspace: &Workspace, script: &str) -> Vec<String> {
    workspace.write("job.sql", script);
    let mut lines: Vec<_> =
        workspace.succeed("run job.sql --format jsonl").lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[test]
fn what_is_written_reads_back_the_same() {
    let rows = "VALUES ('a,\"b\";\n#', 1.5, TIMESTAMP '2013-01-01 05:15:00.120', 'JFK'), ('#東京', NULL, NULL, '../up: 100%'), (' ', -2.25, NULL, NULL)";
    let definition = "(s STRING, d DECIMAL(4, 2), ts TIMESTAMP(3), place STRING)";
    let expected = run(
        &Workspace::empty(),
        &format!(
            "SELECT CAST(s AS STRING) s, CAST(d AS DECIMAL(4, 2)) d, ts, CAST(place AS STRING) place FROM ({rows}) AS v (s, d, ts, place)"
        ),
    );
    for (partition, options) in [
        ("", "'format' = 'json'"),
        ("", "'format' = 'csv', 'csv.null-literal' = 'n/a', 'csv.allow-comments' = 'true'"),
        ("PARTITIONED BY (place, d)", "'format' = 'json'"),
        (
            "PARTITIONED BY (place)",
            "'format' = 'csv', 'csv.header' = 'true', 'csv.field-delimiter' = ';', 'csv.decimal-separator' = ','",
        ),
    ] {
        let workspace = Workspace::empty();
        let table = table(&format!("{definition} {partition}"), options);
        run(&workspace, &format!("{table} INSERT INTO t {rows}"));
        assert_eq!(run(&workspace, &format!("{table} SELECT * FROM t")), expected, "{table}");
    }
}

#[test]
fn partitions_are_folders_named_as_flink_names_them() {
    let workspace = Workspace::empty();
    run(
        &workspace,
        &(table("(place STRING, n INT) PARTITIONED BY (place)", "'format' = 'csv'")
            + "INSERT INTO t VALUES ('../é', 1), (NULL, 2), ('JFK', 3)"),
    );
    let files = files_in(&workspace.path("out"));
    let described = files.iter().map(|file| {
        format!(
            "{} {}",
            file.parent().unwrap().file_name().unwrap().display(),
            fs::read_to_string(file).unwrap()
        )
    });
    assert_eq!(
        Vec::from_iter(described),
        ["place=..%2Fé 1\n", "place=JFK 3\n", "place=__DEFAULT_PARTITION__ 2\n"]
    );
}

#[test]
fn a_file_ends_at_its_size_and_a_second_run_adds_to_the_first() {
    let workspace = Workspace::empty();
    let numbers = "CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'fields.n.kind' = 'sequence', 'fields.n.start' = '100', 'fields.n.end' = '999');";
    let script = table("(n INT)", "'format' = 'csv', 'sink.rolling-policy.file-size' = '1 kb'")
        + numbers
        + "INSERT INTO t SELECT n FROM numbers";
    run(&workspace, &script);
    assert_eq!(
        Vec::from_iter(files_in(&workspace.path("out")).iter().map(|file| file.metadata().unwrap().len())),
        [1024, 1024, 1024, 528]
    );
    run(&workspace, &script);
    assert_eq!(committed(&workspace.path("out")).len(), 1800);
}

#[test]
fn what_files_cannot_hold_is_refused() {
    let workspace = Workspace::empty();
    for (definition, options, query, status, message) in [
        ("(n BIGINT)", "", "SELECT COUNT(*) FROM (VALUES (1))", 2, "the query updates its rows"),
        ("(n INT) PARTITIONED BY (n)", "", "VALUES (1)", 2, "must leave a column for the files"),
        ("(n INT) PARTITIONED BY (m)", "", "VALUES (1)", 2, "`m`"),
        ("(n INT)", ", 'csv.encoding' = 'latin1'", "VALUES (1)", 2, "files are written in UTF-8"),
        ("(n INT)", ", 'path' = 'job.sql'", "VALUES (1)", 1, "a sink's 'path' is a folder"),
        (
            "(s STRING)",
            ", 'csv.disable-quote-character' = 'true'",
            "VALUES ('a,b')",
            1,
            "has a delimiter or a line end",
        ),
    ] {
        workspace.write(
            "job.sql",
            &format!("{} INSERT INTO t {query}", table(definition, &format!("'format' = 'csv'{options}"))),
        );
        workspace.run("run job.sql").assert_fails(status, &[message]);
    }
}

fn markers(workspace: &Workspace) -> Vec<String> {
    let markers = files_in(&workspace.path("out")).into_iter().filter(|file| file.ends_with("_SUCCESS"));
    markers
        .map(|marker| {
            marker.parent().unwrap().strip_prefix(workspace.path("out")).unwrap().display().to_string()
        })
        .collect()
}

const MARKED: &str = "'sink.partition-commit.policy.kind' = 'success-file', 'sink.partition-commit.trigger' = 'partition-time'";

#[test]
fn an_hour_is_marked_when_it_ends_in_the_scripts_zone() {
    // The rows are at 07:30 and 08:30 in New York, and at 20:30 and 21:30 in Tokyo.
    for (zone, option, complete) in [
        ("America/New_York", "", "d=2024-05-01/h=07"),
        ("Asia/Tokyo", "", "d=2024-05-01/h=20"),
        ("Asia/Tokyo", ", 'sink.partition-commit.watermark-time-zone' = 'Asia/Tokyo'", "d=2024-05-01/h=20"),
    ] {
        let mut workspace = Workspace::empty();
        workspace.write("in/a.csv", "1714563000\n1714566600\n");
        workspace.write("job.sql", &format!(
            "SET 'table.local-time-zone' = '{zone}'; SET 'execution.checkpointing.interval' = '100 ms';
             CREATE TABLE t (s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts) WITH ({}, 'source.monitor-interval' = '1 s');
             CREATE TABLE out (s BIGINT, d STRING, h STRING) PARTITIONED BY (d, h) WITH ({}, {MARKED}{option},
               'sink.partition-commit.delay' = '1 h', 'partition.time-extractor.timestamp-pattern' = '$d $h:00:00');
             INSERT INTO out SELECT s, DATE_FORMAT(ts, 'yyyy-MM-dd'), DATE_FORMAT(ts, 'HH') FROM t",
            files("in", "csv"),
            files("out", "csv")
        ));
        let _job = workspace.listen("run job.sql --state-dir state");
        wait_until("a marker", || !markers(&workspace).is_empty());
        workspace.wait_for_checkpoint();
        assert_eq!(markers(&workspace), [complete]);
    }
}

#[test]
fn a_partitions_time_may_be_a_date_in_any_pattern() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", "2024-05-01 10:00:00\n");
    workspace.query(&format!(
        "CREATE TABLE t (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ({});
         CREATE TABLE out (v INT, d STRING) PARTITIONED BY (d)
         WITH ({}, {MARKED}, 'partition.time-extractor.timestamp-formatter' = 'yyyyMMdd');
         INSERT INTO out SELECT 7, DATE_FORMAT(ts, 'yyyyMMdd') FROM t",
        files("in.csv", "csv"),
        files("out", "csv")
    ));
    assert_eq!(markers(&workspace), ["d=20240501"]);
}

#[test]
fn a_value_too_long_for_a_folders_name_reads_back() {
    let workspace = Workspace::empty();
    let table =
        format!("CREATE TABLE t (n INT, p STRING) PARTITIONED BY (p) WITH ({});", files("out", "csv"));
    workspace.query(&format!(
        "{table} INSERT INTO t VALUES (1, REPEAT('é', 400) || 'a'), (2, REPEAT('é', 400) || 'b')"
    ));
    assert_eq!(
        workspace.query(&format!("{table} SELECT n, CHAR_LENGTH(p), RIGHT(p, 1) FROM t")),
        ["1,401,a", "2,401,b"]
    );
}
