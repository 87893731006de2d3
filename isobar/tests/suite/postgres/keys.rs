//! Keys that PostgreSQL would store as other than they were written, and lookups that go wrong.

use crate::harness::database::Database;
use crate::harness::process::wait_until;
use crate::harness::workspace::{Workspace, committed, files};

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn in_one_database() {
    let database = Database::start();
    for check in [
        text_that_is_too_long_for_a_domain_is_a_bad_row,
        a_null_key_is_a_bad_row,
        a_key_that_its_column_rounds_is_deleted,
        a_view_that_raises_an_error_fails_its_lookup,
        a_pooler_in_transaction_mode_serves_scans_lookups_and_sinks,
    ] {
        check(&database, &Workspace::empty());
    }
}

fn with_dead_letters(script: &str) -> String {
    format!(
        "CREATE TABLE dead (cause STRING) WITH ({}); SET 'errors.dead-letter-table' = 'dead'; {script}",
        files("dead", "raw")
    )
}

fn text_that_is_too_long_for_a_domain_is_a_bad_row(database: &Database, workspace: &Workspace) {
    database.query("CREATE DOMAIN code AS varchar(5); CREATE TABLE codes (k code PRIMARY KEY, n int)");
    workspace.query(&with_dead_letters(&format!(
        "CREATE TABLE t (k STRING PRIMARY KEY NOT ENFORCED, n INT) WITH ({}); INSERT INTO t VALUES ('abcde', 1), ('abcdef', 2)",
        database.table("codes")
    )));
    assert_eq!(
        (database.query("TABLE codes"), committed(&workspace.path("dead")).len()),
        (vec!["abcde|1".into()], 1)
    );
}

fn a_null_key_is_a_bad_row(database: &Database, workspace: &Workspace) {
    database.query("CREATE TABLE counts (k int UNIQUE, n bigint)");
    let script = format!(
        "SET 'batch.rows' = '1'; CREATE TABLE t (k INT PRIMARY KEY NOT ENFORCED, n BIGINT) WITH ({});
         INSERT INTO t SELECT NULLIF(k, 0), COUNT(*) FROM (VALUES (0), (1), (0)) AS v (k) GROUP BY NULLIF(k, 0)",
        database.table("counts")
    );
    workspace.try_query(&script).assert_fails(1, &["`k`", "NULL"]);
    workspace.query(&with_dead_letters(&script));
    assert_eq!(database.query("TABLE counts"), ["1|1"]);
}

fn a_key_that_its_column_rounds_is_deleted(database: &Database, workspace: &Workspace) {
    database.query("CREATE TABLE rounded (ts timestamp(0), d numeric(3, 1), PRIMARY KEY (ts, d))");
    let columns = "ts TIMESTAMP(3), d DECIMAL(5, 3), PRIMARY KEY (ts, d) NOT ENFORCED";
    workspace.write("job.sql", &format!(
        "SET 'execution.checkpointing.interval' = '100 ms'; CREATE TABLE changes ({columns}) WITH ({}, 'source.monitor-interval' = '50 ms');
         CREATE TABLE t ({columns}) WITH ({}); INSERT INTO t SELECT * FROM changes",
        files("changes", "debezium-json"),
        database.table("rounded")
    ));
    workspace.write("changes/none", "");
    let _job = workspace.start("run job.sql");
    for (op, side, rows) in [("c", "after", 1), ("d", "before", 0)] {
        let change = serde_json::json!({"op": op, side: {"ts": "2024-05-01 10:00:00.6", "d": 1.26}});
        workspace.write(&format!("changes/{op}"), &format!("{change}\n"));
        wait_until(side, || database.query("TABLE rounded").len() == rows);
    }
}

fn lookup_script(workspace: &Workspace, table: &str) -> String {
    workspace.write("in.csv", "1\n2\n");
    format!(
        "CREATE TABLE s (id INT, now AS PROCTIME()) WITH ({}); CREATE TABLE t (id INT, n INT) WITH ({table});
         SELECT s.id, t.n FROM s LEFT JOIN t FOR SYSTEM_TIME AS OF s.now ON s.id = t.id",
        files("in.csv", "csv")
    )
}

fn a_view_that_raises_an_error_fails_its_lookup(database: &Database, workspace: &Workspace) {
    database.query("CREATE VIEW shares AS SELECT id, 10 / (2 - id) AS n FROM generate_series(1, 2) AS id");
    workspace
        .try_query(&lookup_script(workspace, &database.table("shares")))
        .assert_fails(1, &["division by zero"]);
}

fn a_pooler_in_transaction_mode_serves_scans_lookups_and_sinks(database: &Database, workspace: &Workspace) {
    database.query("CREATE TABLE pooled (id int PRIMARY KEY, n int); INSERT INTO pooled SELECT id, 0 FROM generate_series(1, 9000) AS id");
    let (_pooler, options) = database.pooled("pooled");
    let table = format!("CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT) WITH ({options});");
    for _ in 0..3 {
        workspace.query(&format!("{table} INSERT INTO t VALUES (1, 10), (2, 20)"));
        assert_eq!(workspace.query(&format!("{table} SELECT COUNT(*), SUM(n) FROM t")), ["9000,30"]);
        assert_eq!(workspace.query(&lookup_script(workspace, &options)), ["1,10", "2,20"]);
    }
}
