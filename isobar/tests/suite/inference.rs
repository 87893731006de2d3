//! File tables that leave out their columns, and `DESCRIBE`.

use crate::harness::workspace::{Workspace, files};

/// The columns of the declaration that is printed. That must read the same rows.
#[track_caller]
fn described(workspace: &Workspace, options: &str) -> String {
    let bare = format!("CREATE TABLE t WITH ({options});");
    let outcome = workspace.try_query(&format!("{bare} DESCRIBE t"));
    outcome.assert_fails(0, &[]);
    let rows = |table: &str| {
        workspace.write("rows.sql", &format!("{table} SELECT * FROM t"));
        workspace.succeed("run rows.sql --format jsonl")
    };
    assert_eq!(rows(&outcome.stdout), rows(&bare));
    let columns = outcome.stdout.lines().skip(1).take_while(|line| !line.starts_with(')'));
    Vec::from_iter(columns.map(str::trim)).join(" ").replace('`', "")
}

#[test]
fn csv_as_people_save_it() {
    let workspace = Workspace::empty();
    let clean = "id,zip code,price,paid,day,at,note\n1,01234,2,true,2024-03-05,2024-03-05 10:00:00,\n2,98765,2.5,false,2024-03-06,2024-03-05 10:00:00.1234,\n";
    for text in [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace(',', ";").replace("2.5", "2,5"),
        format!("sep=|\n{}", clean.replace(',', "|")),
        format!("Orders,,,,,,\n\n{clean}"),
        clean.replace(',', "\t").replace('\n', "\r"),
    ] {
        workspace.write("in.csv", &text);
        assert_eq!(
            described(&workspace, &files("in.csv", "csv")),
            "id BIGINT, zip code STRING, price DOUBLE, paid BOOLEAN, day DATE, at TIMESTAMP(6), note STRING",
            "{text}"
        );
    }
}

#[test]
fn no_number_loses_a_digit() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", "a,b,c\n9007199254740993,9007199254740993,123456789012345678901234\n1,1.5,1\n");
    assert_eq!(described(&workspace, &files("in.csv", "csv")), "a BIGINT, b STRING, c STRING");
}

#[test]
fn json_with_nested_and_missing_members() {
    let workspace = Workspace::empty();
    let records = [
        r#"{"z": 1, "user": {"name": "a"}, "tags": []}"#,
        r#"{"z": 1.5, "user": {"age": 3}, "tags": ["x"], "at": "2024-03-05T10:00:00Z"}"#,
    ];
    for text in [records.join("\n"), format!("[\n{}\n]", records.join(",\n"))] {
        workspace.write("in.json", &text);
        assert_eq!(
            described(&workspace, &files("in.json", "json")),
            "z DOUBLE, user ROW<name STRING, age BIGINT>, tags ARRAY<STRING>, at TIMESTAMP(3)"
        );
    }
}

#[test]
fn parquet_with_its_partitions() {
    let workspace = Workspace::empty();
    let columns =
        "n INT, price DECIMAL(6, 2), at TIMESTAMP_LTZ(6), tags MAP<STRING, ARRAY<BIGINT>>, place STRING";
    workspace.query(&format!(
        "CREATE TABLE o ({}) PARTITIONED BY (place) WITH ({});
         INSERT INTO o VALUES (1, 2.5, TO_TIMESTAMP_LTZ(0, 0), MAP['a', ARRAY[1]], 'JFK')",
        columns.replace("at ", "`at` "),
        files("out", "parquet")
    ));
    assert_eq!(described(&workspace, &files("out", "parquet")), columns);
}

#[test]
fn computed_columns_and_a_watermark_can_be_added() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", "n,ts\n1,2024-03-05 10:00:00\n2,2024-03-05 10:00:30\n");
    let table =
        format!("CREATE TABLE t (twice AS 2 * n, WATERMARK FOR ts AS ts) WITH ({});", files("in.csv", "csv"));
    assert_eq!(
        workspace
            .query(&format!("{table} SELECT SUM(twice) FROM t GROUP BY TUMBLE(ts, INTERVAL '1' MINUTE)")),
        ["6"]
    );
}

#[test]
fn a_file_that_names_no_columns_is_refused() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", "a,1\nb,2\n");
    for (path, format, cause) in [
        ("in.csv", "csv", "in.csv has no header"),
        ("absent.csv", "csv", "there is no file at 'absent.csv'"),
        ("in.csv", "raw", "does not name them"),
        ("in.csv", "json", "names none"),
        ("in.csv", "parquet", "cannot read in.csv as Parquet"),
    ] {
        let script = format!("CREATE TABLE t WITH ({}); SELECT * FROM t", files(path, format));
        workspace.try_query(&script).assert_fails(2, &["the table lists no columns", cause]);
    }
}

#[test]
fn a_server_looks_at_no_file_outside_its_allowed_paths() {
    let [mut workspace, outside] = [Workspace::empty(), Workspace::empty()];
    outside.write("private.csv", "hidden_name\nx\n");
    let path = outside.path("private.csv");
    std::os::unix::fs::symlink(&path, workspace.path("link.csv")).unwrap();
    let _server = workspace.listen("serve");
    for path in [path.to_str().unwrap(), "*.csv"] {
        workspace
            .write("job.sql", &format!("CREATE TABLE t WITH ({}); SELECT hidden FROM t", files(path, "csv")));
        let outcome = workspace.run("submit job.sql");
        assert!(outcome.status == Some(2) && !outcome.stderr.contains("hidden_name"), "{}", outcome.stderr);
    }
}

#[test]
fn a_description_hides_passwords() {
    let workspace = Workspace::empty();
    let printed = workspace
        .try_query("CREATE TABLE t (n INT) WITH ('connector' = 'jdbc', 'password' = 'abc'); DESC t")
        .stdout;
    assert!(printed.contains("'password' = '***'"), "{printed}");
}
