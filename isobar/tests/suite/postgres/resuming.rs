//! Jobs that go on after their table, their script or their checkpoints have changed.

use nix::sys::signal::Signal;

use crate::harness::database::{Database, PASSWORD};
use crate::harness::process::wait_until;
use crate::harness::workspace::{RESUME, Workspace, committed, files, has_read, lines};
use crate::resuming::damage_newest_checkpoint;

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_scan_goes_on_from_its_last_key() {
    let mut database = Database::start();
    let mut workspace = Workspace::empty();
    database.query(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 60000); CHECKPOINT",
    );
    let script = format!(
        "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED) WITH ({}); CREATE TABLE out (id INT) WITH ({}); INSERT INTO out SELECT id FROM t;",
        database.table("t"),
        files("out", "csv")
    );
    workspace.stop_when(&format!("{script} SET 'source.rate' = '500';"), has_read(200));
    database.query("DELETE FROM t WHERE id <= 100");
    workspace.write("job.sql", &script);
    let mut job = workspace.listen(&format!("{RESUME} --set source.rate=10000"));
    workspace.wait_for_report("job", "more rows", has_read(4000));
    database.query("DELETE FROM t WHERE id <= 200; CHECKPOINT");
    database.crash();
    database.restart();
    assert_eq!(job.wait_to_exit(), Some(0));
    let mut rows = committed(&workspace.path("out"));
    assert_eq!(rows.len(), 60_000);
    rows.dedup();
    assert_eq!(rows.len(), 60_000);
}

fn count_script(database: &Database, filter: &str) -> String {
    format!(
        "CREATE TABLE s (n INT) WITH ({}); CREATE TABLE t (k INT PRIMARY KEY NOT ENFORCED, n BIGINT) WITH ({});
         INSERT INTO t SELECT n, COUNT(*) FROM s WHERE {filter} GROUP BY n;",
        files("in.csv", "csv"),
        database.table("t")
    )
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_row_that_was_refused_can_be_filtered_out() {
    let database = Database::start();
    let workspace = Workspace::empty();
    database.query("CREATE TABLE t (k int PRIMARY KEY CHECK (k <> 7), n bigint)");
    workspace.write("in.csv", &lines(0..10));
    workspace.resume(&count_script(&database, "n >= 0")).assert_fails(1, &["t_k_check"]);
    workspace.resume(&count_script(&database, "n <> 7")).assert_fails(0, &[]);
    assert_eq!(database.query("SELECT count(*), sum(n) FROM t"), ["9|9"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_damaged_checkpoint_that_wrote_to_the_database_is_not_passed_over() {
    let database = Database::start();
    let mut workspace = Workspace::empty();
    database.query("CREATE TABLE t (k int PRIMARY KEY, n bigint)");
    workspace.write("in.csv", &lines(0..5000));
    let script = count_script(&database, "n >= 0");
    workspace.stop_when(
        &format!("{script} SET 'source.rate' = '300'; SET 'execution.checkpointing.interval' = '1 h';"),
        has_read(100),
    );
    damage_newest_checkpoint(&workspace);
    workspace.resume(&script).assert_fails(1, &["twice"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_job_can_be_updated_and_stopped_while_its_database_is_down() {
    let mut database = Database::start();
    let mut workspace = Workspace::empty();
    database.query("CREATE TABLE t (k int PRIMARY KEY, n bigint)");
    workspace.write("in.csv", &lines(0..20_000));
    let script = count_script(&database, "n >= 0");
    workspace.write(
        "job.sql",
        &format!("{script} SET 'source.rate' = '100'; SET 'execution.checkpointing.interval' = '100 ms';"),
    );
    let _server = workspace.listen("serve --state-dir state");
    workspace.succeed("submit job.sql");
    wait_until("rows", || !database.query("TABLE t").is_empty());
    database.crash();
    workspace.wait_for_trouble(Some("PostgreSQL"));
    for command in ["update job job.sql", "stop job"] {
        let outcome = workspace.run(command);
        assert!(outcome.status == Some(0) && outcome.stderr.contains("PostgreSQL"), "{command}: {outcome:?}");
    }
    database.restart();
    workspace.succeed("update job job.sql --set source.rate=1e9");
    workspace.wait_for_report("job", "the end", |report| report["state"] == "finished");
    assert_eq!(database.query("SELECT count(*), sum(n) FROM t"), ["20000|20000"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn rows_with_no_key_are_written_once_through_crashes() {
    let mut database = Database::start();
    let mut workspace = Workspace::empty();
    database.query("CREATE TABLE t (n int); CHECKPOINT");
    workspace.write("in.csv", &lines(0..20_000));
    workspace.write("job.sql", &copy_script(&database.table("t")));
    let count = |database: &Database| database.query("SELECT count(*) FROM t")[0].parse::<u64>().unwrap();
    for round in 0..3 {
        let before = count(&database);
        let mut job = workspace.listen(&format!("{RESUME} --set source.rate=200"));
        wait_until("more rows", || count(&database) > before + 100);
        if round == 1 {
            database.crash();
            database.restart();
            let before = count(&database);
            wait_until("rows after the outage", || count(&database) > before);
        }
        job.signal(Signal::SIGKILL);
        job.wait_to_exit();
    }
    workspace.succeed(RESUME);
    assert_eq!(database.query("SELECT count(*), count(DISTINCT n) FROM t"), ["20000|20000"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn rows_with_no_key_are_sent_once_and_need_no_more_rights() {
    let database = Database::start();
    let workspace = Workspace::empty();
    database.query(&format!(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, n int);
         CREATE ROLE writer LOGIN PASSWORD '{PASSWORD}'; GRANT INSERT ON t TO writer"
    ));
    workspace.write("in.csv", &lines(0..10));
    let outcome = workspace.try_query(&copy_script(&database.table("t").replace("'isobar'", "'writer'")));
    outcome.assert_fails(0, &["CREATE TABLE IF NOT EXISTS public.isobar_commits"]);
    assert_eq!(database.query("SELECT count(*), max(id) FROM t"), ["10|10"]);
}

fn copy_script(table: &str) -> String {
    format!(
        "CREATE TABLE s (n INT) WITH ({}); CREATE TABLE t (n INT) WITH ({table}); INSERT INTO t SELECT n FROM s;",
        files("in.csv", "csv")
    )
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn rows_with_no_key_hold_up_no_other_sink() {
    let database = Database::start();
    let workspace = Workspace::empty();
    database.query(
        "CREATE TABLE t (n int PRIMARY KEY); CREATE TABLE child (n int PRIMARY KEY REFERENCES t, c bigint);
         CREATE TABLE a (n int); CREATE TABLE b (n int); CREATE TABLE total AS SELECT 0 AS k;
         CREATE FUNCTION count_row() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN SET LOCAL lock_timeout = 5000; UPDATE total SET k = k + 1; RETURN NEW;
              EXCEPTION WHEN lock_not_available THEN RAISE ''held up''; END';
         CREATE TRIGGER counts AFTER INSERT ON a FOR EACH ROW EXECUTE FUNCTION count_row();
         CREATE TRIGGER counts AFTER INSERT ON b FOR EACH ROW EXECUTE FUNCTION count_row()",
    );
    workspace.write("in.csv", &lines(0..100));
    let [t, child, a, b] = ["t", "child", "a", "b"].map(|name| database.table(name));
    workspace.query(&format!(
        "{} CREATE TABLE child (n INT PRIMARY KEY NOT ENFORCED, c BIGINT) WITH ({child});
         CREATE TABLE a (n INT) WITH ({a}); CREATE TABLE b (n INT) WITH ({b});
         INSERT INTO child SELECT n, COUNT(*) FROM s GROUP BY n; INSERT INTO a SELECT n FROM s; INSERT INTO b SELECT n FROM s;
         SET 'source.rate' = '200';",
        copy_script(&t)
    ));
    assert_eq!(database.query("SELECT k, (SELECT count(*) FROM child) FROM total"), ["200|100"]);
}
