//! `jdbc` on a real MySQL server.

use crate::harness::database::PASSWORD;
use crate::harness::mysql::MySql;
use crate::harness::process::wait_until;
use crate::harness::workspace::{Workspace, committed, files};

/// Starting a server takes long, so one serves all of these.
#[test]
#[ignore = "needs the services that scripts/test installs"]
fn tables_are_read_and_written() {
    let server = MySql::start();
    for check in [
        updates_find_their_rows,
        no_row_with_another_key_is_overwritten_or_deleted,
        a_lookup_finds_what_the_jobs_equality_would,
        a_scan_takes_ranges_and_filters,
        times_are_in_the_servers_zone,
        faults_are_named,
        idle_connections_are_made_again,
    ] {
        check(&server, &mut Workspace::empty());
    }
}

fn updates_find_their_rows(server: &MySql, workspace: &mut Workspace) {
    server.query("CREATE TABLE sizes (size int AUTO_INCREMENT PRIMARY KEY, words text)");
    workspace.write("words.csv", "a\nb\na\nit's \\\na\n");
    workspace.query(&format!(
        "SET 'batch.rows' = '1'; CREATE TABLE words (word STRING) WITH ({});
         CREATE TABLE t (size INT PRIMARY KEY NOT ENFORCED, words STRING) WITH ({});
         INSERT INTO t SELECT CAST(n - 1 AS INT), MAX(word) FROM (SELECT word, COUNT(*) AS n FROM words GROUP BY word) GROUP BY n",
        files("words.csv", "csv"),
        server.table("sizes")
    ));
    assert_eq!(server.query("TABLE sizes"), ["0|it's \\", "2|a"]);
}

fn no_row_with_another_key_is_overwritten_or_deleted(server: &MySql, workspace: &mut Workspace) {
    server.query("CREATE TABLE users (name varchar(9) PRIMARY KEY, mail varchar(9) UNIQUE); INSERT INTO users VALUES ('a', 'x'), ('b', 'y')");
    let table = format!(
        "CREATE TABLE t (name STRING PRIMARY KEY NOT ENFORCED, mail STRING) WITH ({});",
        server.table("users")
    );
    for row in ["('A', 'z')", "('c', 'x')"] {
        workspace
            .try_query(&format!("{table} INSERT INTO t VALUES {row}"))
            .assert_fails(1, &["would overwrite one with another key"]);
    }
    let dead = format!(
        "CREATE TABLE dead (cause STRING) WITH ({}); SET 'errors.dead-letter-table' = 'dead';",
        files("dead", "json")
    );
    workspace.query(&format!(
        "{dead} {table} INSERT INTO t VALUES ('A', 'z'), ('b', 'w'), ('d', 'much too long')"
    ));
    assert_eq!(committed(&workspace.path("dead")).len(), 2);

    workspace.write("changes.json", r#"{"op":"c","after":{"name":"B","mail":"v"}} {"op":"d","before":{"name":"B","mail":"v"}}"#.replace("} {", "}\n{").as_str());
    let changes = format!(
        "CREATE TABLE changes (name STRING PRIMARY KEY NOT ENFORCED, mail STRING) WITH ({});",
        files("changes.json", "debezium-json")
    );
    workspace.query(&format!(
        "SET 'batch.rows' = '1'; {dead} {table} {changes} INSERT INTO t SELECT * FROM changes"
    ));
    assert_eq!(server.query("SELECT * FROM users ORDER BY name"), ["a|x", "b|w"]);
}

fn lookup(server: &MySql, source: &str) -> String {
    format!(
        "CREATE TABLE asked (code STRING, seen AS PROCTIME()) WITH ({source}); CREATE TABLE t (code STRING, n INT) WITH ({});
         CREATE VIEW found AS SELECT a.code, t.n FROM asked a LEFT JOIN t FOR SYSTEM_TIME AS OF a.seen ON a.code = t.code;",
        server.table("codes")
    )
}

fn a_lookup_finds_what_the_jobs_equality_would(server: &MySql, workspace: &mut Workspace) {
    server.query("CREATE TABLE codes (code varchar(9) CHARACTER SET latin1, n int, KEY (code)); INSERT INTO codes VALUES ('é', 1), ('é', 2), ('E', 3), ('?', 4), ('urn:x', 5)");
    workspace.write("asked.csv", "é\ne\n😀\n') OR 1 --\nE\ndir\\\nurn:x\n");
    let found =
        workspace.query(&format!("{} SELECT * FROM found", lookup(server, &files("asked.csv", "csv"))));
    assert_eq!(found, ["') OR 1 --,", "E,3", "dir\\,", "e,", "urn:x,5", "é,1", "é,2", "😀,"]);
}

fn a_scan_takes_ranges_and_filters(server: &MySql, workspace: &mut Workspace) {
    server.query(
        "CREATE TABLE spread (n int, tags json); INSERT INTO spread VALUES (NULL, NULL), (-5, '[1]'), (3, '[2, 3]'), (3, '[2, 3]'), (40, '[]')",
    );
    let ranges = "'scan.partition.column' = 'n', 'scan.partition.num' = '3', 'scan.partition.lower-bound' = '0', 'scan.partition.upper-bound' = '9'";
    let table = format!(
        "CREATE TABLE t (n INT, tags ARRAY<INT>) WITH ({}, {ranges});",
        server.table("shop.`spread`")
    );
    assert_eq!(workspace.query(&format!("{table} SELECT COUNT(*), SUM(CARDINALITY(tags)) FROM t")), ["5,5"]);
    assert_eq!(workspace.query(&format!("{table} SELECT n FROM t WHERE n < 3 OR n = 40")), ["-5", "40"]);
}

fn times_are_in_the_servers_zone(server: &MySql, workspace: &mut Workspace) {
    server.query("CREATE TABLE times (shown timestamp, instant timestamp)");
    let table = format!(
        "CREATE TABLE t (shown TIMESTAMP(3), instant TIMESTAMP_LTZ(3)) WITH ({});",
        server.table("times")
    );
    workspace.query(&format!(
        "{table} INSERT INTO t VALUES (TIMESTAMP '2024-01-01 12:00:00', TO_TIMESTAMP_LTZ(86400, 0))"
    ));
    assert_eq!(
        server.query("SELECT shown, UNIX_TIMESTAMP(instant) FROM times"),
        ["2024-01-01 12:00:00|86400"]
    );
}

fn faults_are_named(server: &MySql, workspace: &mut Workspace) {
    server.query(&format!(
        "CREATE TABLE heap (n int); CREATE TABLE old (n int PRIMARY KEY) ENGINE = MyISAM; CREATE TABLE keyed (n int PRIMARY KEY);
         CREATE USER reader IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON shop.* TO reader"
    ));
    for (options, message) in [
        (server.table("absent"), "has no table absent"),
        (server.table("times"), "has no column `n`"),
        (server.table("heap"), "no unique index"),
        (server.table("old"), "InnoDB"),
        (server.table("keyed").replace(PASSWORD, "mistaken"), "Access denied"),
        (server.table("keyed").replace("'isobar'", "'reader'"), "command denied"),
        (server.table("keyed").replace("/shop'", "/shop?sslMode=VERIFY_IDENTITY'"), "certificate"),
    ] {
        let script = format!(
            "CREATE TABLE t (n INT PRIMARY KEY NOT ENFORCED) WITH ({options}); INSERT INTO t VALUES (1)"
        );
        workspace.try_query(&script).assert_fails(1, &[message]);
    }
}

fn idle_connections_are_made_again(server: &MySql, workspace: &mut Workspace) {
    server.query("CREATE TABLE answers (code text, n int); SET GLOBAL wait_timeout = 1");
    workspace.write("asked/1.csv", "E\n");
    let source = format!("{}, 'source.monitor-interval' = '100 ms'", files("asked", "csv"));
    let sink = format!("CREATE TABLE answers (code STRING, n INT) WITH ({});", server.table("answers"));
    workspace.write(
        "job.sql",
        &format!("{} {sink} INSERT INTO answers SELECT * FROM found", lookup(server, &source)),
    );
    let job = workspace.start("run job.sql --state-dir state");
    wait_until("the first row", || server.query("TABLE answers") == ["E|3"]);
    wait_until("the timeout", || {
        server.query("SELECT 1 FROM information_schema.processlist WHERE user = 'isobar'").is_empty()
    });
    workspace.write("asked/2.csv", "?\n");
    wait_until("the second row", || server.query("TABLE answers") == ["E|3", "?|4"]);
    assert!(!job.log().contains("waits"), "{}", job.log());
}
