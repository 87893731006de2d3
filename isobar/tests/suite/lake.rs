//! Files for a lake: compaction, `INSERT OVERWRITE`, and batch mode.

use nix::sys::signal::Signal;

use crate::harness::workspace::{
    FULL_SPEED, RESUME, Workspace, committed, files, files_in, is_hidden, lines,
};

const ROWS: u64 = 6000;

fn numbers() -> (Workspace, String) {
    let workspace = Workspace::empty();
    workspace.write("in", &lines(0..ROWS));
    (workspace, format!("CREATE TABLE t (n INT) WITH ({});", files("in", "csv")))
}

fn sink(format: &str, options: &str) -> String {
    format!("CREATE TABLE o (n INT, p INT) PARTITIONED BY (p) WITH ({} {options});", files("out", format))
}

/// Starts `job.sql` slowly, and kills it after some checkpoints.
pub fn kill_midway(workspace: &mut Workspace) {
    let mut job = workspace
        .listen(&format!("{RESUME} --set source.rate=300 --set execution.checkpointing.interval=50ms"));
    workspace.wait_for_progress();
    job.signal(Signal::SIGKILL);
    job.wait_to_exit();
}

fn assert_has_each_row_once(workspace: &Workspace, sink: &str) {
    let found = workspace.query(&format!("{sink} SELECT COUNT(*), COUNT(DISTINCT n), SUM(n % 2 - p) FROM o"));
    assert_eq!(found, [format!("{ROWS},{ROWS},0")]);
    assert!(!files_in(&workspace.path("out")).iter().any(|file| is_hidden(file)));
}

#[test]
fn small_files_of_many_tasks_and_checkpoints_become_one() {
    for (format, more) in [
        ("parquet", ""),
        ("csv", ", 'csv.header' = 'true', 'sink.compression' = 'gzip'"),
        ("json", ""),
        ("avro", ""),
    ] {
        let (workspace, table) = numbers();
        let options = "'auto-compaction' = 'true', 'compaction.file-size' = '1 mb', 'sink.rolling-policy.file-size' = '1 kb',
            'sink.rolling-policy.rollover-interval' = '1 h', 'sink.parallelism' = '3'";
        let sink = sink(format, &format!(", {options} {more}"));
        let settings = "SET 'source.rate' = '6000'; SET 'execution.checkpointing.interval' = '50 ms';";
        workspace
            .resume(&format!("{settings} {table} {sink} INSERT INTO o SELECT n, n % 2 FROM t"))
            .assert_fails(0, &[]);
        assert_eq!(files_in(&workspace.path("out")).len(), 2, "{format}");
        assert_has_each_row_once(&workspace, &sink);
    }
}

#[test]
fn compaction_is_exact_through_crashes() {
    let (mut workspace, table) = numbers();
    let sink =
        sink("parquet", ", 'auto-compaction' = 'true', 'sink.rolling-policy.rollover-interval' = '400 ms'");
    workspace.write("job.sql", &format!("{table} {sink} INSERT INTO o SELECT n, n % 2 FROM t"));
    for _ in 0..3 {
        kill_midway(&mut workspace);
    }
    workspace.succeed(&format!("{RESUME} {FULL_SPEED}"));
    assert_has_each_row_once(&workspace, &sink);
}

#[test]
fn old_rows_stay_until_an_overwrite_has_ended_whatever_crashes() {
    let (mut workspace, table) = numbers();
    workspace.write("out/p=1/old.csv", "-1\n");
    let sink = sink("csv", ", 'sink.parallelism' = '2'");
    workspace.write("job.sql", &format!("{table} {sink} INSERT OVERWRITE o SELECT n, n % 2 FROM t"));
    for _ in 0..2 {
        kill_midway(&mut workspace);
        assert_eq!(committed(&workspace.path("out")), ["-1"]);
    }
    for _ in 0..2 {
        workspace.succeed(&format!("{RESUME} {FULL_SPEED}"));
        assert_has_each_row_once(&workspace, &sink);
    }
}

#[test]
fn an_overwrite_replaces_the_partitions_that_it_writes_or_names() {
    let (workspace, table) = numbers();
    let run = |insert: &str| {
        workspace.query(&format!("{table} {} {insert}", sink("csv", "")));
        workspace.query(&format!("{} SELECT p, n FROM o", sink("csv", "")))
    };
    assert_eq!(run("INSERT INTO o VALUES (1, 1), (2, 2), (3, 3)"), ["1,1", "2,2", "3,3"]);
    assert_eq!(
        run("INSERT OVERWRITE o SELECT MAX(n), n % 2 FROM t GROUP BY n % 2"),
        ["0,5998", "1,5999", "2,2", "3,3"]
    );
    assert_eq!(
        run("INSERT OVERWRITE o PARTITION (p = 2) SELECT n FROM t WHERE n < 0"),
        ["0,5998", "1,5999", "3,3"]
    );
    assert_eq!(run("INSERT OVERWRITE o SELECT n + 1, p FROM o WHERE p = 3"), ["0,5998", "1,5999", "3,4"]);
}

#[test]
fn a_table_with_no_partitions_is_replaced_whole_unless_the_job_fails() {
    let (workspace, table) = numbers();
    workspace.write("out/old.csv", "7\n");
    let script = |query: &str| {
        format!("{table} CREATE TABLE o (n INT) WITH ({}); INSERT OVERWRITE o {query}", files("out", "csv"))
    };
    workspace.try_query(&script("SELECT CAST(IF(n < 5000, '1', 'x') AS INT) FROM t")).assert_fails(1, &[]);
    assert_eq!(committed(&workspace.path("out")), ["7"]);
    workspace.query(&script("SELECT n FROM t WHERE n < 0"));
    assert_eq!(committed(&workspace.path("out")), [""; 0]);
}

#[test]
fn an_edited_overwrite_starts_again_whole() {
    let (workspace, table) = numbers();
    let script = |place: u32| {
        format!(
            "{table} {} INSERT OVERWRITE o PARTITION (p = {place}) SELECT n FROM t WHERE n < 2",
            sink("csv", "")
        )
    };
    workspace.write("out/p=2/old.csv", "7\n");
    workspace.resume(&script(1)).assert_fails(0, &[]);
    workspace.resume(&script(2)).assert_fails(2, &["the whole job starts again"]);
    assert_eq!(committed(&workspace.path("out/p=2")), ["7"]);
    for flags in ["--drop-state", "--drop-state --reset-position t"] {
        workspace.succeed(&format!("{RESUME} {flags}"));
        assert_eq!(committed(&workspace.path("out/p=2")), ["0", "1"]);
    }
    workspace.resume(&script(2).replace("OVERWRITE", "INTO")).assert_fails(2, &["--drop-state"]);
}

#[test]
fn an_overwrite_leaves_a_folder_that_holds_more_than_its_table() {
    let (workspace, table) = numbers();
    workspace.write("out/notes/a.txt", "kept\n");
    for (path, cause) in [("out", "in a subfolder"), (".", "the working directory")] {
        let script = format!(
            "{table} CREATE TABLE o (n INT) WITH ({}); INSERT OVERWRITE o SELECT n FROM t",
            files(path, "csv")
        );
        workspace.try_query(&script).assert_fails(1, &[cause]);
    }
    assert_eq!(committed(&workspace.path("out")), ["kept"]);
}

#[test]
fn in_batch_mode_no_row_is_late_and_only_final_rows_are_written() {
    let workspace = Workspace::empty();
    workspace.write("in", "100\n1\n2\n");
    let script = format!(
        "SET 'execution.runtime-mode' = 'BATCH';
         CREATE TABLE t (n INT, ts AS TO_TIMESTAMP_LTZ(n, 0), WATERMARK FOR ts AS ts) WITH ({});
         CREATE TABLE o (n BIGINT) WITH ({});
         INSERT INTO o SELECT COUNT(*) FROM t GROUP BY TUMBLE(ts, INTERVAL '1' MINUTE);
         INSERT INTO o SELECT COUNT(*) FROM t WHERE n < 0;
         INSERT INTO o SELECT SUM(n) FROM t; SET 'batch.rows' = '1'",
        files("in", "csv"),
        files("out", "csv")
    );
    workspace.query(&script);
    assert_eq!(committed(&workspace.path("out")), ["0", "1", "103", "2"]);
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    let (workspace, table) = numbers();
    let tables = format!(
        "{table} {} CREATE TABLE endless (n INT) WITH ('connector' = 'datagen'); CREATE TABLE log (n INT) WITH ('connector' = 'print');",
        sink("csv", "")
    );
    for (statements, cause) in [
        ("INSERT OVERWRITE o SELECT n, 1 FROM endless", "this input may never"),
        ("INSERT OVERWRITE log SELECT n FROM t", "replaces files"),
        ("INSERT OVERWRITE o SELECT n, 1 FROM t; INSERT INTO o SELECT n, 2 FROM t", "a script of its own"),
        (
            "CREATE TABLE a WITH ('path' = './out/') LIKE o; INSERT OVERWRITE o VALUES (1, 1); INSERT OVERWRITE a VALUES (2, 1)",
            "writes `o`",
        ),
        ("INSERT INTO o PARTITION (n = 1) SELECT n FROM t", "not PARTITIONED BY n"),
        ("SET 'execution.runtime-mode' = 'batch'; SELECT * FROM endless", "every table must end"),
        ("SET 'table.dml-sync' = 'true'; INSERT INTO o SELECT n, 1 FROM t; SELECT * FROM o", "reads `o`"),
        ("SET 'pipeline.auto-watermark-interval' = '0 ms'; SELECT 1", "no watermarks"),
    ] {
        workspace.try_query(&format!("{tables} {statements}")).assert_fails(2, &[cause]);
    }
}
