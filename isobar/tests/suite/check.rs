//! `isobar check`.

use crate::harness::workspace::Workspace;

#[test]
fn it_lists_every_fault_of_every_script_and_none_that_only_follows_from_another() {
    let workspace = Workspace::empty();
    workspace.write("fine.sql", "CREATE TABLE t (id INT) WITH ('connector' = 'filesystem', 'path' = 'missing', 'format' = 'csv'); SELECT * FROM t");
    workspace.write(
        "job.sql",
        "SET 'slo.latency' = 'fast';
         CREATE TABLE clicks (id INT, part INT METADATA) WITH ('connector' = 'pulsar');
         CREATE TABLE marked (id INT METADATA) WITH ('connector' = 'datagen');
         CREATE TABLE odd (bag MULTISET<INT>) WITH ('connector' = 'datagen');
         CREATE TABLE out (id INT) WITH ('connector' = 'blackhole', 'a' = '1', 'b' = '2');
         USE CATALOG other;
         CREATE VIEW v AS SELECT FIRST_UDF(id) AS a, SECOND_UDF(id) AS b FROM clicks;
         INSERT INTO out SELECT SUM(a) FROM v;
         INSERT INTO out SELECT CARDINALITY(bag) FROM odd;
         SELECT /*+ BROADCAST(clicks) */ id FROM clicks;",
    );
    let outcome = workspace.run("check job.sql absent.sql fine.sql");
    outcome.assert_fails(2, &["11 faults, in 2 of 3 scripts"]);
    let expected = [
        "line 1, column 5: ",
        "'pulsar'",
        "METADATA",
        "MULTISET",
        "'a'",
        "'b'",
        "USE",
        "FIRST_UDF",
        "SECOND_UDF",
        "BROADCAST",
        "cannot read the script absent.sql",
        "fine.sql: ok",
    ];
    let found: Vec<_> = outcome.stdout.lines().filter(|line| !line.starts_with(' ')).collect();
    assert!(
        found.len() == expected.len()
            && found.iter().zip(expected).all(|(line, message)| line.contains(message)),
        "{found:#?}"
    );
    assert_eq!(workspace.succeed("check fine.sql"), "fine.sql: ok\n");
}

#[test]
fn flinks_settings_are_refused_if_they_change_results_and_else_said_to_have_no_effect() {
    let workspace = Workspace::empty();
    let check = |casts: &str| {
        let settings =
            "SET 'table.exec.mini-batch.enabled' = 'true';\nSET 'table.exec.legacy-cast-behaviour'";
        workspace.write("job.sql", &format!("{settings} = '{casts}'; SELECT 1"));
        workspace.run("check job.sql")
    };
    let harmless = check("disabled");
    assert_eq!(harmless.stdout, "job.sql: ok\n");
    assert!(
        harmless.stderr.contains("line 1: the setting 'table.exec.mini-batch.enabled'"),
        "{}",
        harmless.stderr
    );
    let harmful = check("ENABLED");
    harmful.assert_fails(2, &["1 fault"]);
    assert!(harmful.stdout.contains("line 2") && harmful.stdout.contains("TRY_CAST"), "{}", harmful.stdout);
}
