//! `isobar sql`, with its statements piped in.

use std::fs::File;

use crate::harness::Outcome;
use crate::harness::process::output_of;
use crate::harness::workspace::Workspace;

const NUMBERS: &str = "CREATE TABLE n (i INT) WITH (
  'connector' = 'datagen', 'fields.i.kind' = 'sequence', 'fields.i.start' = '1', 'fields.i.end' = '4');\n";

fn run_shell(workspace: &Workspace, arguments: &str, statements: &str) -> Outcome {
    workspace.write("typed", statements);
    let output = output_of(
        workspace.command(&format!("sql {arguments}")).stdin(File::open(workspace.path("typed")).unwrap()),
    );
    Outcome::new(output, &workspace.path("report.json"))
}

#[test]
fn it_remembers_declarations_and_runs_each_query() {
    let workspace = Workspace::empty();
    workspace.write("tables.sql", NUMBERS);
    let typed = "-- a comment;\nCREATE VIEW even AS SELECT i FROM n WHERE i % 2 = 0; SELECT SUM(i) AS total\nFROM even;\nSELECT 'é;\n' <> '' AS t";
    let outcome = run_shell(&workspace, "--format csv --init tables.sql", typed);
    assert_eq!(
        (outcome.status, outcome.stdout.as_str()),
        (Some(0), "total\n6\nt\ntrue\n"),
        "{}",
        outcome.stderr
    );
    let shown = run_shell(
        &workspace,
        "--init tables.sql",
        "SHOW TABLES; DESCRIBE n; EXPLAIN SELECT DISTINCT i FROM n; QUIT; nonsense;",
    );
    assert!(
        shown.status == Some(0)
            && ["columns", "INT", "group-1"].iter().all(|word| shown.stdout.contains(word)),
        "{shown:?}"
    );
}

#[test]
fn a_fault_is_placed_in_its_own_statement_and_ends_piped_input() {
    let outcome = run_shell(&Workspace::empty(), "", &format!("{NUMBERS}SELECT j FROM n; SELECT 1;"));
    outcome.assert_fails(2, &["the statement, line 1, column 8: there is no column `j`"]);
    assert_eq!(outcome.stdout, "");
    run_shell(&Workspace::empty(), "", "SELECT 'open").assert_fails(2, &["unterminated"]);
}

#[test]
fn on_a_server_a_select_is_watched_and_an_insert_is_left_there() {
    let mut workspace = Workspace::empty();
    let _server = workspace.listen("serve --state-dir state");
    let typed = "SELECT SUM(i) * 1001 FROM n; CREATE TABLE out (i INT) WITH ('connector' = 'blackhole'); INSERT INTO out SELECT i FROM n;";
    let outcome = run_shell(&workspace, "", &format!("{NUMBERS}{typed}"));
    assert!(outcome.status == Some(0) && outcome.stdout.contains("10010"), "{outcome:?}");
    assert_eq!(workspace.json("list").as_array().unwrap().len(), 1);
}
