//! The `iceberg` sink, whose tables Iceberg's own library reads and maintains.

mod proxy;

use std::process::Command;

use nix::sys::signal::Signal;

use crate::harness::lake::Lake;
use crate::harness::process::{Process, output_of, wait_until};
use crate::harness::workspace::{RESUME, Workspace, committed, files, files_in, lines};
use proxy::{Fault, Proxy};

/// A job that follows the folder `in`, whose files have a number on each line.
fn following(table: &str, select: &str) -> String {
    format!(
        "SET 'execution.checkpointing.interval' = '100 ms';
         CREATE TABLE numbers (n INT) WITH ({}, 'source.monitor-interval' = '50 ms'); {table} INSERT INTO t {select}",
        files("in", "csv")
    )
}

fn appending(options: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.write(
        "job.sql",
        &following(&format!("CREATE TABLE t (n INT) WITH ({options});"), "SELECT n FROM numbers"),
    );
    workspace.write("in/0.csv", &lines(0..10));
    workspace
}

#[track_caller]
fn wait_for_numbers(lake: &mut Lake, table: &str, job: &Process, count: u64) {
    let mut expected = Vec::from_iter((0..count).map(|n| n.to_string()));
    expected.sort();
    wait_until("the rows", || {
        assert!(!job.log().contains("\nerror:"), "{}", job.log());
        let rows = lake.rows(table);
        assert!(rows.len() <= expected.len(), "{rows:?}");
        rows == expected
    });
}

#[track_caller]
fn stop(mut job: Process) {
    job.signal(Signal::SIGTERM);
    assert_eq!(job.wait_to_exit(), Some(0), "{}", job.log());
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn tables_in_a_folder() {
    let mut lake = Lake::in_folder();
    for check in [
        every_type_is_read_back,
        every_transform_puts_a_row_where_iceberg_would,
        a_tables_own_ids_and_requirements_hold,
        bounds_span_all_row_groups,
        upserts_survive_other_specs_and_compaction,
        nothing_is_committed_again_or_skipped,
        small_manifests_are_merged,
        a_table_that_is_replaced_fails_the_job,
        pyiceberg_reads_what_is_appended,
    ] {
        check(&mut lake);
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn tables_of_a_rest_catalog_on_s3() {
    let mut lake = Lake::on_s3();
    for check in [
        a_commit_lands_once_whatever_becomes_of_its_answer,
        every_type_is_read_back,
        upserts_survive_other_specs_and_compaction,
        a_forgotten_token_is_replaced_and_a_missing_right_is_named,
    ] {
        check(&mut lake);
    }
}

fn every_type_is_read_back(lake: &mut Lake) {
    let columns = [
        ("BOOLEAN", "TRUE", "true"),
        ("TINYINT", "-128", "-128"),
        ("BIGINT", "9223372036854775807", "9223372036854775807"),
        ("FLOAT", "1.5", "1.5"),
        ("DOUBLE", "1e300", "1.0E300"),
        ("DECIMAL(5, 2)", "-1.5", "-1.50"),
        ("DECIMAL(38, 3)", "-12345678901234567.891", "-12345678901234567.891"),
        ("STRING", "'東京'", "東京"),
        ("BYTES", "'é'", "c3a9"),
        ("DATE", "DATE '1969-12-31'", "1969-12-31"),
        ("TIME(3)", "TIME '23:59:59.125'", "23:59:59.125"),
        ("TIMESTAMP(6)", "TIMESTAMP '1969-12-31 23:59:59.999999'", "1969-12-31T23:59:59.999999"),
        ("TIMESTAMP_LTZ(3)", "TIMESTAMP '2024-02-29 12:00:00.125'", "2024-02-29T12:00:00.125Z"),
        ("ARRAY<ROW<a INT, b ARRAY<STRING>>>", "ARRAY[ROW(1, ARRAY['x'])]", "[1|[x]]"),
        ("MAP<STRING, INT>", "MAP['k', 2]", "{k=2}"),
    ];
    let list =
        |part: &dyn Fn(usize) -> String, between| Vec::from_iter((0..columns.len()).map(part)).join(between);
    let declared = list(&|at| format!("c{at} {}", columns[at].0), ", ");
    let values = list(&|at| format!("CAST({} AS {})", columns[at].1, columns[at].0), ", ");
    let nulls = list(&|at| format!("CAST(NULL AS {})", columns[at].0), ", ");
    let workspace = Workspace::empty();
    let outcome = workspace.try_query(&format!(
        "CREATE TABLE t ({declared}) WITH ({}); INSERT INTO t SELECT {values} UNION ALL SELECT {nulls}",
        lake.table("typed")
    ));
    assert_eq!((outcome.status, &outcome.report["rows_out"]), (Some(0), &2.into()), "{}", outcome.stderr);
    assert_eq!(lake.rows("typed"), [list(&|_| "NULL".into(), "|"), list(&|at| columns[at].2.into(), "|")]);
    assert_eq!(lake.ask("snapshots typed"), ["append 2"]);
}

fn every_transform_puts_a_row_where_iceberg_would(lake: &mut Lake) {
    let workspace = Workspace::empty();
    workspace.write("in.csv", &lines(0..40));
    let source = format!("CREATE TABLE numbers (n INT) WITH ({});", files("in.csv", "csv"));
    let select = "SELECT n - 20, ts, ts, CAST(ts AS DATE), NULLIF(CONCAT('é', CAST(n AS STRING)), 'é7'), CAST(n - 20 AS DECIMAL(9, 2)) / 8
        FROM (SELECT n, TIMESTAMPADD(HOUR, (n - 20) * (n - 20) * (n - 20) * 3 - 1, TIMESTAMP '1970-01-01 00:30:00') AS ts FROM numbers)";
    let specs = [
        "years(ts), month(instant), day(dated)",
        "hour(ts), day(instant), year(dated)",
        "bucket(3, n), bucket(4, ts), bucket(5, dated), bucket(6, `a text`), bucket(7, price)",
        "truncate(7, n), truncate(2, `a text`), truncate(50, price)",
        "ts, instant, dated, `a text`, price",
    ];
    for (number, spec) in specs.iter().enumerate() {
        let name = format!("parted{number}");
        let columns = "n INT, ts TIMESTAMP(3), instant TIMESTAMP_LTZ(3), dated DATE, `a text` STRING, price DECIMAL(9, 2)";
        workspace.query(&format!("{source} CREATE TABLE t ({columns}) WITH ({}, 'partitioning' = '{spec}'); INSERT INTO t {select}", lake.table(&name)));
        assert_eq!((lake.rows(&name).len(), lake.ask(&format!("misplaced {name}"))), (40, vec![]), "{spec}");
        for filter in ["ts 1969-12-31T20:30:00", "n -20"] {
            assert_eq!(lake.ask(&format!("where {name} {filter}")).len(), 1, "{spec}");
            // The bounds of a bucket may take in a value that it lacks.
            assert!(lake.ask(&format!("files-where {name} {filter}")).len() <= 2, "{spec}");
        }
    }
}

fn a_tables_own_ids_and_requirements_hold(lake: &mut Lake) {
    let field = |name, is_required, kind: &str| {
        format!(r#"{{"id":ID,"name":"{name}","required":{is_required},"type":{kind}}}"#)
    };
    let place = format!(
        r#"{{"type":"struct","fields":[{},{}]}}"#,
        field("zip", false, r#""int""#),
        field("city", false, r#""string""#)
    );
    let fields =
        [field("unused", false, r#""uuid""#), field("place", false, &place), field("Id", true, r#""long""#)]
            .join(",");
    let numbered = (1..=5).fold(fields, |fields, id| fields.replacen("ID", &id.to_string(), 1));
    lake.ask(&format!(r#"create theirs {{"type":"struct","fields":[{numbered}]}}"#));
    let workspace = Workspace::empty();
    let table = |columns| format!("CREATE TABLE t ({columns}) WITH ({});", lake.table("theirs"));
    for (columns, message) in [
        ("id STRING", "cannot hold a STRING"),
        ("idd INT", "the nearest is `Id`"),
        ("place ROW<zip INT>", "`Id` is required"),
    ] {
        let script = format!(
            "{} CREATE TABLE s WITH ('connector' = 'datagen', 'number-of-rows' = '1') LIKE t (EXCLUDING ALL); INSERT INTO t SELECT * FROM s",
            table(columns)
        );
        workspace.try_query(&script).assert_fails(1, &[message]);
    }
    let insert = format!(
        "{} INSERT INTO t VALUES (1, ROW('Oslo', 150)), (NULL, ROW('Bern', 3000))",
        table("id INT, place ROW<city STRING, zip INT>")
    );
    workspace.try_query(&insert).assert_fails(1, &["`id` is required in the Iceberg table, and is NULL"]);
    workspace.query(&format!(
        "CREATE TABLE dead (cause STRING) WITH ({}); SET 'errors.dead-letter-table' = 'dead'; {insert}",
        files("dead", "json")
    ));
    assert_eq!(committed(&workspace.path("dead")).len(), 1);
    assert_eq!(lake.rows("theirs"), ["NULL|150|Oslo|1"]);
}

/// A row group has 1,048,576 rows. The texts are too long for a bound, and differ only past its end.
fn bounds_span_all_row_groups(lake: &mut Lake) {
    let padding = "é".repeat(50);
    Workspace::empty().query(&format!(
        "SET 'execution.checkpointing.interval' = '1 h'; CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
             'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '1050000');
         CREATE TABLE t (word STRING) WITH ({}, 'sink.parallelism' = '1');
         INSERT INTO t SELECT CASE n WHEN 1 THEN 'a{padding}1' WHEN 1050000 THEN 'z{padding}9' END FROM numbers",
        lake.table("long")
    ));
    for word in [format!("a{padding}1"), format!("z{padding}9")] {
        assert_eq!(lake.ask(&format!("where long word {word}")), [word]);
    }
    assert_eq!(lake.ask("files-where long word ü"), [""; 0]);
}

/// A key's partition changes with each update, and a key whose count is 3 is deleted.
fn upserts_survive_other_specs_and_compaction(lake: &mut Lake) {
    let mut workspace = Workspace::empty();
    let table = format!(
        "CREATE TABLE t (k INT PRIMARY KEY NOT ENFORCED, n BIGINT) PARTITIONED BY (n) WITH ({});",
        lake.table("counts")
    );
    workspace.write(
        "job.sql",
        &following(&table, "SELECT n, COUNT(*) FROM numbers GROUP BY n HAVING COUNT(*) <> 3"),
    );
    workspace.write("in/0.csv", "1\n2\n3\n3\n3\n");
    let job = workspace.listen(&format!("{RESUME} --set batch.rows=1 --set drill.rescale-interval=100ms"));
    let steps: [(_, _, &[&str]); 4] = [
        ("rows counts", "", &["1|1", "2|1"]),
        ("bucket counts k", "1\n4\n", &["1|2", "2|1", "4|1"]),
        ("compact counts", "1\n3\n", &["2|1", "3|4", "4|1"]),
        ("expire counts", "2\n", &["2|2", "3|4", "4|1"]),
    ];
    for (step, (order, more, expected)) in steps.into_iter().enumerate() {
        lake.ask(order);
        workspace.write(&format!("in/more-{step}.csv"), more);
        wait_until(order, || {
            assert!(!job.log().contains("\nerror:"), "{}", job.log());
            lake.rows("counts") == expected
        });
    }
}

fn nothing_is_committed_again_or_skipped(lake: &mut Lake) {
    let mut workspace = appending(&lake.table("resumed"));
    let job = workspace.listen(RESUME);
    wait_for_numbers(lake, "resumed", &job, 10);
    workspace.wait_for_checkpoint();
    assert_eq!(lake.ask("snapshots resumed"), ["append 10"], "a checkpoint with no rows adds no snapshot");
    stop(job);
    workspace.copy_in(&workspace.path("state"), "older");
    let job = workspace.listen(RESUME);
    workspace.write("in/1.csv", &lines(10..20));
    wait_for_numbers(lake, "resumed", &job, 20);
    drop(job);

    lake.ask("compact resumed");
    lake.ask("expire resumed");
    workspace.write("in/2.csv", &lines(20..30));
    let job = workspace.listen(RESUME);
    wait_for_numbers(lake, "resumed", &job, 30);
    stop(job);

    workspace.run("run job.sql --state-dir older").assert_fails(1, &["would write it twice"]);
    // Each of these writes its rows again, as its user has asked.
    for (start, rows) in [("--state-dir restored --from-savepoint older", 50), ("--state-dir fresh", 80)] {
        let job = workspace.start(&format!("run job.sql {start}"));
        wait_until("the rows", || lake.rows("resumed").len() == rows);
        stop(job);
    }
}

fn small_manifests_are_merged(lake: &mut Lake) {
    let table = format!(
        "CREATE TABLE t (k INT PRIMARY KEY NOT ENFORCED, n INT) WITH ({}, 'partitioning' = 'bucket(2, k)');",
        lake.table("merged")
    );
    let mut workspace = Workspace::empty();
    workspace
        .write("job.sql", &following(&table, "SELECT MOD(n, 30), n FROM numbers").replace("100 ms", "20 ms"));
    workspace.write("in/0.csv", "0\n");
    let job = workspace.listen(RESUME);
    let versions = || {
        files_in(&lake.folder.path().join("db/merged/metadata"))
            .iter()
            .filter(|file| file.to_string_lossy().contains("/snap-"))
            .count()
    };
    for n in 1..60 {
        wait_until("a snapshot", || versions() >= n);
        workspace.append("in/0.csv", &format!("{n}\n"));
    }
    let mut expected = Vec::from_iter((30..60).map(|n| format!("{}|{n}", n % 30)));
    expected.sort();
    wait_until("the rows", || lake.rows("merged") == expected);
    assert!(lake.ask("manifests merged").len() <= 2 * 11);
    stop(job);
}

fn a_table_that_is_replaced_fails_the_job(lake: &mut Lake) {
    let mut workspace = appending(&lake.table("replaced"));
    let mut job = workspace.listen(RESUME);
    wait_for_numbers(lake, "replaced", &job, 10);
    workspace.wait_for_checkpoint();
    lake.ask("drop replaced");
    lake.ask(
        r#"create replaced {"type":"struct","fields":[{"id":1,"name":"n","required":false,"type":"int"}]}"#,
    );
    workspace.write("in/1.csv", &lines(10..20));
    assert_eq!(job.wait_to_exit(), Some(1));
    assert!(job.log().contains("has been dropped or replaced"), "{}", job.log());
    workspace.run(RESUME).assert_fails(1, &["has been dropped or replaced"]);
    assert_eq!(lake.rows("replaced"), [""; 0]);
}

fn pyiceberg_reads_what_is_appended(lake: &mut Lake) {
    let script = "import sys; from pyiceberg.table import StaticTable
for name in sys.argv[1:]:
    print(len(StaticTable.from_metadata(name).scan(row_filter='n < 0' if 'parted' in name else 'c2 > 0').to_arrow()))";
    let tables =
        ["typed", "parted0", "parted2", "parted4"].map(|name| lake.folder.path().join("db").join(name));
    let read = output_of(Command::new("python3").args(["-c", script]).args(tables));
    assert_eq!(
        String::from_utf8_lossy(&read.stdout),
        "1\n20\n20\n20\n",
        "{}",
        String::from_utf8_lossy(&read.stderr)
    );
}

fn a_commit_lands_once_whatever_becomes_of_its_answer(lake: &mut Lake) {
    let proxy = Proxy::start(lake.property("uri"));
    let mut workspace = appending(&lake.table("doubted").replace(lake.property("uri"), &proxy.url));
    proxy.expect(Fault::LosesAnswer);
    let job = workspace.listen(RESUME);
    wait_for_numbers(lake, "doubted", &job, 10);
    proxy.wait_for_fault();

    proxy.expect(Fault::Delays);
    workspace.write("in/1.csv", &lines(10..20));
    let delayed = proxy.wait_for_fault();
    drop(job);
    let job = workspace.listen(RESUME);
    wait_for_numbers(lake, "doubted", &job, 20);
    assert_eq!(proxy.pass_on(&delayed).0, 409);
    workspace.write("in/2.csv", &lines(20..30));
    wait_for_numbers(lake, "doubted", &job, 30);
    assert_eq!(lake.ask("snapshots doubted"), ["append 10"; 3]);
}

fn a_forgotten_token_is_replaced_and_a_missing_right_is_named(lake: &mut Lake) {
    let proxy = Proxy::start(lake.property("uri"));
    let options =
        lake.table("guarded").replace(lake.property("uri"), &proxy.url).replace("'sigv4'", "'oauth2'");
    let script = format!(
        "CREATE TABLE t (n INT) WITH ({options}, 'credential' = 'job:sesame'); INSERT INTO t VALUES (1)"
    );
    proxy.expect(Fault::Refuses(401));
    Workspace::empty().query(&script);
    assert!(proxy.wait_for_fault().contains("Bearer lent"));
    proxy.expect(Fault::Refuses(403));
    Workspace::empty()
        .try_query(&script)
        .assert_fails(1, &["refuses the job", "check its token, credential or keys"]);
    assert_eq!(lake.ask("snapshots guarded"), ["append 1"]);
}
