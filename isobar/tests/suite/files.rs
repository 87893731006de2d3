//! Files as people save them, and files with bad rows.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::harness::workspace::{Workspace, committed};
use crate::harness::{Job, Outcome};

const CLEAN: &str =
    "id,name,at,fare\n1,Zürich,2013-01-01 05:15:00,1.5\n2,\"a, \"\"b\"\"\",2013-01-02 06:00:00,\n";
const RESULT: [&str; 2] =
    ["1,Zürich,2013-01-01 05:15:00.000,1.5", "2,\"a, \"\"b\"\"\",2013-01-02 06:00:00.000,"];
const HEADER: &str = ", 'csv.header' = 'true'";

fn script(path: &str, format: &str, options: &str) -> String {
    format!(
        "CREATE TABLE t (id INT, name STRING, `at` TIMESTAMP(3), fare DOUBLE, WATERMARK FOR `at` AS `at`)
         WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = '{format}'{options});
         SELECT * FROM t;"
    )
}

fn read_csv(contents: impl AsRef<[u8]>, options: &str) -> Outcome {
    Job::new(&script("in.csv", "csv", options)).file("in.csv", contents).run()
}

fn read_json(contents: impl AsRef<[u8]>, options: &str) -> Outcome {
    Job::new(&script("in.json", "json", options)).file("in.json", contents).run()
}

#[test]
fn harmless_differences_give_the_clean_result() {
    let variants = [
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        format!("\n{}", CLEAN.replace('\n', "\n \n\r\n")),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace("id,name,at,fare", " ID ,\"Name\",At, FARE"),
        CLEAN.replace(" 05:15:00", "T05:15:00.000000000Z").replace("\n1,", "\n 1.0 ,"),
        "note,fare,at,name,id\nx,1.5,2013-01-01 05:15,Zürich,\"1\"\n\"y\nz\",,2013-01-02 06:00,\"a, \"\"b\"\"\",2".to_owned(),
    ];
    for variant in variants {
        assert_eq!(read_csv(&variant, HEADER).rows(), RESULT, "{variant:?}");
    }
}

#[test]
fn an_ambiguous_form_is_refused_with_the_option_that_reads_it() {
    let forms = [
        (
            CLEAN.replace("1.5", "\"1,500\"").into_bytes(),
            "line 2, column `fare`",
            "'csv.decimal-separator' = ','",
        ),
        (
            CLEAN.replace("00,\n", "00,NA\n").into_bytes(),
            "line 3, column `fare`",
            "'csv.null-literal' = 'NA'",
        ),
        (CLEAN.chars().map(|character| character as u8).collect(), "line 2", "'csv.encoding' = 'latin1'"),
        (
            CLEAN
                .replace("2013-01-01 05:15:00", "1/1/2013 5:15 AM")
                .replace("2013-01-02 06:00:00", "2/1/2013 6:00 AM")
                .into_bytes(),
            "line 3, column `at`",
            "'csv.timestamp-pattern' = 'd/M/yyyy h:mm a'",
        ),
    ];
    for (contents, place, option) in forms {
        read_csv(&contents, HEADER)
            .assert_fails(1, &[&format!("in.csv, {place}"), option.split(' ').next().unwrap()]);
        assert_eq!(read_csv(&contents, &format!("{HEADER}, {option}")).rows(), RESULT, "{option}");
    }
}

#[test]
fn a_bad_row_fails_the_job_at_its_place_or_is_skipped_and_counted() {
    let bad_rows = [
        ("x,n,2013-01-03,1", "line 4, column `id`: 'x' is not a valid INT"),
        ("3,n,03/04/2013,1", "line 4, column `at`: '03/04/2013' is not a valid TIMESTAMP(3)"),
        ("3,n,1357017300,1", "TO_TIMESTAMP_LTZ"),
        ("3,n,,1", "line 4, column `at`: the event time is missing"),
        ("3,n", "line 4: the row has 2 fields and the header has 4"),
        ("3,\"n,2013-01-03,1", "line 4: a quoted field is never closed"),
        ("3,\"n\"x,2013-01-03,1", "line 4: text follows a closing quote"),
    ];
    for (bad, message) in bad_rows {
        let contents = format!("{CLEAN}{bad}\n4,last,2013-01-04,2\n");
        let failed = read_csv(&contents, HEADER);
        failed.assert_fails(1, &["in.csv", message]);
        assert_eq!(failed.report["state"], "failed");

        let skipping = read_csv(&contents, &format!("{HEADER}, 'csv.ignore-parse-errors' = 'true'"));
        // Only a row that keeps its event time can stay, with NULL for its bad field.
        let kept = bad.starts_with('x').then_some(",n,2013-01-03 00:00:00.000,1.0");
        let last = "4,last,2013-01-04 00:00:00.000,2.0";
        assert_eq!(skipping.rows(), Vec::from_iter(RESULT.into_iter().chain(kept).chain([last])), "{bad}");
        assert_eq!(skipping.report["bad_rows"], 1, "{bad}");
    }
}

#[test]
fn a_large_file_keeps_its_order_and_line_numbers_on_several_threads() {
    let row = |id| format!("{id},\"two\nlines, \"\"{id}\"\"\",2013-01-01 05:15:00.000,1.5\n");
    let contents: String = (0..40_000).map(row).collect();
    let run = |contents: &str| {
        Job::new(&script("in.csv", "csv", ""))
            .file("in.csv", contents)
            .arguments("--set parallelism.default=4")
            .run()
    };
    assert!(run(&contents).stdout == format!("id,name,at,fare\n{contents}"));
    run(&contents.replace("\n30000,", "\nx,").replace("\n39000,", "\ny,"))
        .assert_fails(1, &["line 60001, column `id`: 'x'"]);
}

#[test]
fn only_the_columns_that_a_query_uses_are_decoded() {
    let script = script("in.csv", "csv", HEADER).replace("SELECT *", "SELECT id");
    assert_eq!(Job::new(&script).file("in.csv", CLEAN.replace("1.5", "free")).run().rows(), ["1", "2"]);
}

#[test]
fn a_folder_or_a_glob_reads_its_visible_files_in_order() {
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(CLEAN.replace("\n1,", "\n3,").replace("\n2,", "\n4,").as_bytes()).unwrap();
    let zipped = zipped.finish().unwrap();
    for (path, ids) in
        [("in", "1234"), ("in/*.csv", "12"), ("in/**/*.gz", "34"), ("in/**/*", "1234"), ("in/**", "1234")]
    {
        let job =
            Job::new(&script(path, "csv", HEADER)).file("in/a.csv", CLEAN).file("in/b/c.csv.gz", &zipped);
        let outcome = job.file("in/empty.csv", "").file("in/.part.csv", "x").file("in/_tmp/d.gz", "x").run();
        assert_eq!(outcome.rows().iter().map(|row| &row[..1]).collect::<String>(), ids);
    }
    Job::new(&script("nowhere.csv", "csv", "")).run().assert_fails(1, &["there is no file at 'nowhere.csv'"]);
}

#[test]
fn a_record_past_the_limit_is_refused() {
    read_csv(format!("{CLEAN}3,{}", "x".repeat(18 << 20)), HEADER).assert_fails(1, &["line 4", "16 MiB"]);
}

#[test]
fn good_json_rows_survive_their_bad_neighbours() {
    let lines: [&[u8]; 6] = [
        "\u{feff}{\"id\": 1, \"name\": \"Z\\u00fcrich\", \"at\": \"2013-01-01T05:15:00Z\", \"fare\": 1.5, \"more\": [{}]}".as_bytes(),
        b"{\"id\": 7, \"name\": \"cut",
        b"{\"id\": 8, \"name\": \"\xff\", \"at\": \"2013-01-01\"}",
        b"",
        b"{\"id\": \"nine\", \"at\": \"2013-01-01\"}",
        br#"{"at": "2013-01-02 06:00:00", "name": "a, \"b\"", "id": "2"}"#,
    ];
    let contents = lines.join(&b"\r\n"[..]);
    read_json(&contents, "").assert_fails(1, &["in.json, line 2", "column 22"]);
    let skipping = read_json(&contents, ", 'json.ignore-parse-errors' = 'true'");
    assert_eq!(skipping.rows(), [RESULT[0], ",,2013-01-01 00:00:00.000,", RESULT[1]]);
    assert_eq!(skipping.report["bad_rows"], 3);
}

#[test]
fn nested_json_is_read_and_written_back() {
    let row = r#"{"tags":["a",null],"legs":[{"dest":"ORD","fare":1.50}],"seats":{"1A":true}}"#;
    let script = "CREATE TABLE t (tags ARRAY<STRING>, legs ARRAY<ROW<dest STRING, fare DECIMAL(5, 2)>>, seats MAP<STRING, BOOLEAN>)
        WITH ('connector' = 'filesystem', 'path' = 'in.json', 'format' = 'json');";
    let run = |query: &str| {
        Job::new(&format!("{script}{query}"))
            .file("in.json", format!("{row}\n{{}}"))
            .arguments("--format jsonl")
            .run()
    };
    assert_eq!(
        run("SELECT * FROM t").stdout,
        format!("{row}\n{{\"tags\":null,\"legs\":null,\"seats\":null}}\n")
    );
    let parts = run(
        "SELECT t.legs[1].fare AS a, seats['1A'] AS b, tags[3] AS c, CARDINALITY(tags) AS d FROM t WHERE tags IS NOT NULL",
    );
    assert_eq!(parts.stdout, "{\"a\":1.50,\"b\":true,\"c\":null,\"d\":2}\n");
}

#[test]
fn a_stray_quote_takes_no_later_row_with_it() {
    let row = |id| match id {
        5 => "5,\"oops,2013-01-01,1\n".to_owned(),
        _ => format!("{id},{},2013-01-01,1\n", if id % 30_000 == 29_999 { "\"quoted\"" } else { "plain" }),
    };
    let outcome = read_csv((0..60_000).map(row).collect::<String>(), ", 'csv.ignore-parse-errors' = 'true'");
    assert_eq!([&outcome.report["rows_in"], &outcome.report["bad_rows"]], [59_999, 1]);
}

#[test]
fn a_row_whose_computed_column_fails_is_a_bad_row() {
    let run = |options| {
        let script = script("in.csv", "csv", options)
            .replace("fare DOUBLE", "fare STRING, cents AS CAST(fare AS INT)");
        Job::new(&script).file("in.csv", "1,a,2013-01-01,7\n2,b,2013-01-01,free\n").run()
    };
    run("").assert_fails(1, &["in.csv, line 2: 'free' cannot be read as INT"]);
    let skipping = run(", 'csv.ignore-parse-errors' = 'true'");
    assert_eq!((skipping.rows().len(), &skipping.report["bad_rows"]), (1, &1.into()));
}

#[test]
fn times_are_written_as_their_patterns_read_them_and_a_slip_in_one_is_refused() {
    let workspace = Workspace::empty();
    let table = |pattern| {
        format!(
            "CREATE TABLE t (d DATE, r ROW<ts TIMESTAMP(3)>) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json',
            'json.date-pattern' = '{pattern}', 'json.timestamp-pattern' = 'dd MMM yyyy HH:mm XXX');"
        )
    };
    workspace.query(
        &(table("dd.MM.yyyy")
            + "INSERT INTO t VALUES (DATE '2013-04-03', ROW(TIMESTAMP '2013-04-03 05:15:00'))"),
    );
    assert_eq!(committed(&workspace.path("out")), [r#"{"d":"03.04.2013","r":{"ts":"03 Apr 2013 05:15 Z"}}"#]);
    workspace.write("out/more.json", r#"{"d":"04.04.2013","r":{"ts":"04 Apr 2013 05:15 +02:00"}}"#);
    assert_eq!(
        workspace.query(&(table("dd.MM.yyyy") + "SELECT d, t.r.ts FROM t")),
        ["2013-04-03,2013-04-03 05:15:00.000", "2013-04-04,2013-04-04 03:15:00.000"]
    );
    workspace.try_query(&(table("dd.mm.yyyy") + "SELECT d FROM t")).assert_fails(2, &["mm is minutes"]);
    workspace
        .try_query(&(table("yyyy-MM-dd") + "SELECT d FROM t"))
        .assert_fails(1, &["does not match 'json.date-pattern'"]);
}
