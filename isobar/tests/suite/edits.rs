//! What an edit of a running job's script does to its sinks and sources, and what it takes a flag to do.

use std::fs;

use crate::harness::database::Database;
use crate::harness::kafka::Broker;
use crate::harness::process::wait_until;
use crate::harness::workspace::{RESUME, Workspace, committed, files, has_read, lines};

/// The numbers below 100, in a folder that never ends.
fn watching() -> (Workspace, String) {
    let workspace = Workspace::empty();
    workspace.write("in/a", &lines(0..100));
    let table = format!(
        "CREATE TABLE t (n INT, ts AS TO_TIMESTAMP_LTZ(n, 0), WATERMARK FOR ts AS ts) WITH ({}, 'source.monitor-interval' = '50 ms');
         SET 'execution.checkpointing.interval' = '200 ms';",
        files("in", "csv")
    );
    (workspace, table)
}

fn changes(log: &str) -> Vec<&str> {
    let mut changes =
        Vec::from_iter(log.lines().filter(|line| line.starts_with(['+', '-']) && line.contains('[')));
    changes.sort_unstable();
    changes
}

#[test]
fn a_new_threshold_sends_only_the_rows_that_it_changes_and_only_once() {
    let (mut workspace, table) = watching();
    let script = |sink: &str, having: &str| {
        format!(
            "{table} CREATE TABLE {sink} (k INT, total INT) WITH ('connector' = 'print');
             INSERT INTO {sink} SELECT n / 25, SUM(n) FROM t GROUP BY n / 25 HAVING {having}"
        )
    };
    workspace.stop_when(&script("totals", "SUM(n) > 1000"), has_read(100));
    let edited = script("renamed", "SUM(n) BETWEEN 500 AND 2000");
    let (_, log) = workspace.stop_when(&edited, |report| report["state"] == "running");
    assert_eq!(changes(&log), ["+I[1, 925]", "-D[3, 2175]"]);
    let (_, log) = workspace.stop_when(&edited, |report| report["state"] == "running");
    assert_eq!(changes(&log), [""; 0]);
}

#[test]
fn a_column_that_is_added_after_a_join_reaches_the_earlier_rows() {
    let (mut workspace, table) = watching();
    let script = |column: &str, value: &str| {
        format!(
            "{table} CREATE TABLE o (k INT, total INT {column}) WITH ('connector' = 'print');
             INSERT INTO o SELECT k, total {value} FROM (SELECT n / 50 AS k, SUM(n) AS total FROM t GROUP BY n / 50)
             JOIN (VALUES (0, 1000), (1, 4000)) AS least (key, amount) ON k = key AND total > amount"
        )
    };
    workspace.stop_when(&script("", ""), has_read(102));
    let (_, log) = workspace
        .stop_when(&script(", spare INT", ", total - amount"), |report| report["state"] == "running");
    assert_eq!(changes(&log), ["+U[0, 1225, 225]", "-U[0, 1225, null]"]);
}

#[test]
fn a_new_threshold_on_a_view_that_two_queries_share_is_corrected_in_both() {
    let mut workspace = Workspace::empty();
    workspace.write("in", &lines(0..3000));
    let script = |least: u32| {
        format!(
            "CREATE TABLE t (n INT) WITH ({}); CREATE VIEW v AS SELECT n / 10 AS k, SUM(n) AS total FROM t GROUP BY n / 10;
             SELECT total FROM v WHERE total > {least} AND k < 9 UNION ALL SELECT -total FROM v WHERE total < {least}",
            files("in", "csv")
        )
    };
    workspace.stop_when(&format!("SET 'source.rate' = '200'; {}", script(100)), has_read(50));
    assert_eq!(workspace.resume(&script(300)).sorted_rows(), workspace.query(&script(300)));
}

#[test]
fn a_new_aggregate_starts_from_now_only_if_that_is_accepted() {
    let mut workspace = Workspace::empty();
    workspace.write("in", &lines(0..3000));
    let script = |aggregates: &str| {
        format!("CREATE TABLE t (n INT) WITH ({}); SELECT {aggregates} FROM t", files("in", "csv"))
    };
    workspace.stop_when(&format!("SET 'source.rate' = '200'; {}", script("COUNT(*)")), has_read(10));
    workspace
        .resume(&script("MIN(n) >= 10, COUNT(*)"))
        .assert_fails(2, &["no state for MIN(n)", "--accept-partial-state"]);
    assert_eq!(workspace.run(&format!("{RESUME} --accept-partial-state")).rows(), ["true,3000"]);
}

#[test]
fn a_field_that_stored_rows_lack_cannot_be_read_unawares() {
    let mut workspace = Workspace::empty();
    workspace.write("in", &"{\"r\": {\"x\": 1, \"y\": 2}}\n".repeat(3000));
    let script = |fields: &str, read: &str| {
        format!(
            "CREATE TABLE t (r ROW<{fields}>) WITH ({}); SELECT {read} FROM (SELECT FIRST_VALUE(r) AS r FROM t)",
            files("in", "json")
        )
    };
    workspace.stop_when(&format!("SET 'source.rate' = '200'; {}", script("x INT", "r.x")), has_read(10));
    workspace.resume(&script("x INT, y INT", "r.y")).assert_fails(2, &["lack the field y"]);
}

#[test]
fn distinct_rows_are_not_kept_once_they_have_lost_a_field() {
    let mut workspace = Workspace::empty();
    workspace.write("in", &"{\"r\": {\"x\": 1, \"y\": 1}}\n{\"r\": {\"x\": 1, \"y\": 2}}\n".repeat(1500));
    let script = |fields: &str| {
        format!(
            "CREATE TABLE t (r ROW<{fields}>) WITH ({}); SELECT COUNT(DISTINCT r) FROM t",
            files("in", "json")
        )
    };
    workspace.stop_when(&format!("SET 'source.rate' = '200'; {}", script("x INT, y INT")), has_read(10));
    workspace.resume(&script("x INT")).assert_fails(2, &["no state for COUNT(DISTINCT r)"]);
}

#[test]
fn queries_that_change_places_keep_their_own_state() {
    let mut workspace = Workspace::empty();
    workspace.write("in", &lines(0..3000));
    let table = format!("CREATE TABLE t (n INT) WITH ({});", files("in", "csv"));
    let [low, high] =
        ["n < 5", "n >= 5"].map(|filter| format!("SELECT '{filter}', COUNT(*) FROM t WHERE {filter}"));
    workspace.stop_when(&format!("SET 'source.rate' = '200'; {table} {low} UNION ALL {high}"), has_read(20));
    assert_eq!(
        workspace.resume(&format!("{table} {high} UNION ALL {low}")).sorted_rows(),
        ["n < 5,5", "n >= 5,2995"]
    );
}

#[test]
fn a_query_never_takes_the_state_of_one_for_other_rows_and_another_table() {
    let (mut workspace, table) = watching();
    let query = |name: &str, total: &str, filter: &str| {
        format!(
            "CREATE TABLE {name} (n BIGINT) WITH ('connector' = 'print'); INSERT INTO {name} SELECT {total} FROM t WHERE {filter};"
        )
    };
    let [low, high] = [query("low", "COUNT(*)", "n < 5"), query("high", "COUNT(*) + SUM(n)", "n >= 5")];
    workspace.write("job.sql", &format!("{table} {low} {high}"));
    let _server = workspace.listen("serve");
    workspace.succeed("submit job.sql");
    let trial = |queries: &str| {
        workspace.write("job.sql", &format!("{table} {queries}"));
        workspace.succeed("update job job.sql --dry-run --accept-partial-state")
    };
    let grown =
        trial(&(low.replace("COUNT(*)", "COUNT(*) + SUM(n)") + &high.replace("SUM(n)", "SUM(n) + MAX(n)")));
    assert!(grown.contains("group-1 keeps COUNT(*), SUM(n). It has no state for SUM(n)"), "{grown}");
    let replaced = trial(&(query("odd", "COUNT(*)", "n % 2 = 1") + &high));
    assert!(replaced.contains("State dropped: group-1"), "{replaced}");
}

#[test]
fn a_source_starts_again_on_purpose_and_other_state_stays() {
    let (mut workspace, table) = watching();
    let sinks = format!(
        "CREATE TABLE o (n BIGINT) WITH ({}); CREATE TABLE total (n BIGINT) WITH ('connector' = 'print');",
        files("out", "csv")
    );
    let queries = "INSERT INTO total SELECT COUNT(*) FROM t; INSERT INTO o SELECT COUNT(*) FROM t GROUP BY TUMBLE(ts, INTERVAL '1' MINUTE)";
    workspace.write("job.sql", &format!("{table} {sinks} {queries}"));
    let _server = workspace.listen("serve");
    workspace.succeed("apply job.sql");
    wait_until("the first window", || committed(&workspace.path("out")) == ["60"]);

    workspace.run("apply job.sql --reset-position tt").assert_fails(2, &["no source called tt", "it has t"]);
    assert!(
        workspace.succeed("apply job.sql --reset-position t").contains("State new: t\n  State dropped: none")
    );
    wait_until("the rows again", || workspace.succeed("logs job").contains("+U[200]"));
    workspace.wait_for_report("job", "the closed window's rows", |report| report["late_rows"] == 60);

    workspace.succeed("apply job.sql --reset-position t --reset-watermark t");
    wait_until("the first window again", || committed(&workspace.path("out")) == ["60", "60"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_database_is_corrected_and_another_one_is_filled() {
    let database = Database::start();
    database.query("CREATE TABLE totals (k INT PRIMARY KEY, total INT, rows BIGINT, mean BIGINT)");
    let (mut workspace, table) = watching();
    let script = |column: &str, value: &str, having: &str| {
        format!(
            "{table} CREATE TABLE totals (k INT PRIMARY KEY NOT ENFORCED, total INT, `rows` BIGINT {column}) WITH ({});
             INSERT INTO totals SELECT n / 25, SUM(n), COUNT(*) {value} FROM t GROUP BY n / 25 HAVING {having}",
            database.table("totals")
        )
    };
    let wait_for_rows = |rows: &[&str]| {
        wait_until("the table's rows", || {
            database.query("SELECT concat_ws(' ', k, total, mean) FROM totals ORDER BY k") == rows
        });
    };
    let _server = workspace.listen("serve");
    workspace.write("job.sql", &script("", "", "SUM(n) > 1000"));
    workspace.succeed("submit job.sql");
    wait_for_rows(&["2 1550", "3 2175"]);

    workspace.write("job.sql", &script(", mean BIGINT", ", SUM(n) / COUNT(*)", "SUM(n) < 2000"));
    let trial = workspace.succeed("update job job.sql --dry-run");
    assert!(
        trial.contains("group-1 keeps SUM(n), COUNT(*) by n / 25. It corrects the rows of totals"),
        "{trial}"
    );
    workspace.succeed("update job job.sql");
    wait_for_rows(&["0 300 12", "1 925 37", "2 1550 62"]);
    workspace.succeed("rollback job");
    wait_for_rows(&["2 1550 62", "3 2175"]);

    let original = script("", "", "SUM(n) > 1000");
    workspace.write("job.sql", &original.replace("SELECT n / 25,", "SELECT MOD(n / 25, 3),"));
    workspace
        .run("update job job.sql")
        .assert_fails(2, &["that nothing will take back", "--accept-partial-state"]);

    let other = Database::start();
    other.query("CREATE TABLE totals (k INT PRIMARY KEY, total INT, rows BIGINT)");
    workspace.write("job.sql", &original.replace(&database.url(), &other.url()));
    workspace.succeed("update job job.sql");
    wait_until("the other database's rows", || {
        other.query("SELECT total::text FROM totals ORDER BY k") == ["1550", "2175"]
    });
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn the_guide_to_backfilling_gives_each_window_once() {
    let broker = Broker::start();
    broker.create("orders", 1);
    let guide =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/guides/backfill.md")).unwrap();
    let script = guide
        .split("```sql\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
        .replace("kafka:9092", &broker.service.address);
    let order = |minute: u32| format!("tea,1,2024-03-05 {:02}:{:02}:00\n", minute / 60, minute % 60);
    let send = |minutes: std::ops::Range<u32>| broker.send("orders", 0, minutes.map(order));
    let mut workspace = Workspace::empty();
    // Each side has some rows from beyond the seam, which is at 10:30.
    workspace.write("history/orders.csv", &String::from_iter((0..640).map(order)));
    send(600..650);
    workspace.write("orders.sql", &script);
    let _server = workspace.listen("serve");
    workspace.succeed("submit orders.sql --set execution.checkpointing.interval=200ms");
    let hours =
        |count: u32| Vec::from_iter((0..count).map(|hour| format!("\"2024-03-05 {hour:02}:00:00\",tea,60")));
    wait_until("the history's windows", || committed(&workspace.path("hourly")) == hours(10));

    let without_history = Vec::from_iter(script.lines().filter(|line| !line.contains("FROM history")));
    workspace.write("orders.sql", &without_history.join("\n"));
    wait_until("the history's end", || {
        workspace.succeed("update orders orders.sql --dry-run").contains("history has been read")
    });
    assert!(workspace.succeed("update orders orders.sql").contains("State new: none\nState dropped: none"));
    send(650..730);
    wait_until("the windows after the seam", || committed(&workspace.path("hourly")).len() >= 12);
    assert_eq!(committed(&workspace.path("hourly")), hours(12));
}
