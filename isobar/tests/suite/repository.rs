//! Scripts in a repository: `--init`, `--var` and `apply`.

use crate::harness::workspace::{Workspace, files};

const TABLES: &str = "
    CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '${rate}', 'fields.n.min' = '0', 'fields.n.max' = '3');
    CREATE TABLE counts (n INT, c BIGINT) WITH ('connector' = 'blackhole') -- It needs no semicolon.";
const COUNT: &str = "INSERT INTO counts SELECT n, COUNT(*) FROM t GROUP BY n";
const APPLY: &str = "apply a.sql b.sql --init tables.sql --var rate=100";

fn repository() -> Workspace {
    let workspace = Workspace::empty();
    workspace.write("tables.sql", TABLES);
    workspace.write("a.sql", COUNT);
    workspace.write("b.sql", COUNT);
    workspace
}

#[test]
fn variables_fill_in_the_script_and_its_init_files() {
    let workspace = Workspace::empty();
    workspace.write("it's.csv", "1\n2\n3\n");
    workspace.write("tables.sql", &format!("CREATE TABLE t_eu (n INT) WITH ({});", files("${file}", "csv")));
    workspace.write("job.sql", "SELECT n FROM t_${region} WHERE n > ${least}");
    let run = "run job.sql --format csv --init tables.sql --var file=it's.csv --var region=eu";
    assert_eq!(workspace.succeed(&format!("{run} --var least=2")), "n\n3\n");
    workspace
        .run(run)
        .assert_fails(2, &["job.sql, line 1, column 37: ${least} has no value; add --var least="]);
}

#[test]
fn with_no_variables_braces_in_quotes_are_text() {
    let workspace = Workspace::empty();
    workspace.write("job.sql", "SELECT '${name}' AS template");
    let outcome = workspace.run("run job.sql --format csv");
    assert_eq!(outcome.stdout, "template\n${name}\n");
    assert!(outcome.stderr.contains("${name} has no value"), "{}", outcome.stderr);
    workspace.run("run job.sql --var other=1").assert_fails(2, &["${name} has no value"]);
}

#[test]
fn a_fault_is_placed_in_its_own_file_here_and_on_a_server() {
    let mut workspace = repository();
    let server = workspace.listen("serve");
    workspace.write("a.sql", "\nSELECT nothing FROM t");
    for command in ["run", "submit", &format!("explain --server {}", server.url())] {
        let run = |rest: &str| workspace.run(&format!("{command} {rest} --init tables.sql"));
        run("a.sql --var rate=1").assert_fails(2, &["a.sql, line 2, column 8: ", "2 | SELECT nothing"]);
        run("b.sql --var rate=fast").assert_fails(2, &["tables.sql, line 2, "]);
    }
}

#[test]
fn apply_submits_updates_and_leaves_alone() {
    let mut workspace = repository();
    let _server = workspace.listen("serve");
    assert_eq!(
        workspace.succeed(&format!("{APPLY} --dry-run")),
        "a: would be submitted\nb: would be submitted\n"
    );
    assert_eq!(workspace.json("list"), serde_json::json!([]));
    assert_eq!(workspace.succeed(APPLY), "a: submitted\nb: submitted\n");

    let revision = |name: &str| workspace.json(&format!("status {name}"))["etag"].clone();
    let before = revision("a");
    workspace.write("b.sql", &COUNT.replace("FROM t", "FROM t WHERE n > 0"));
    let printed = workspace.succeed(APPLY);
    assert!(printed.starts_with("a: unchanged, and ") && printed.contains("b: updated\n"), "{printed}");
    assert!(printed.contains("State dropped: none"), "{printed}");
    assert_eq!(revision("a"), before);
    assert!(workspace.succeed("script b").contains("WHERE n > 0"));
}

#[test]
fn under_apply_the_file_and_its_flags_are_all_of_the_settings() {
    let mut workspace = repository();
    let _server = workspace.listen("serve");
    workspace.succeed(&format!("{APPLY} --set slo.latency=5s"));
    workspace.succeed("freeze a");
    assert_eq!(workspace.json(&format!("{APPLY} --set slo.latency=5s --dry-run"))[1]["action"], "keep");
    workspace.succeed(APPLY);
    let job = workspace.json("status a");
    assert!(job["objective"]["latency_ms"] == 1000.0 && job["optimizer"]["frozen"] == false, "{job}");
}

#[test]
fn one_unfit_file_keeps_all_from_being_applied() {
    let mut workspace = repository();
    let _server = workspace.listen("serve");
    workspace.succeed(APPLY);
    workspace.write("a.sql", &format!("-- Edited.\n{COUNT}"));
    for (script, cause) in
        [("SELECT nothing FROM t", "b.sql, line 1"), (&COUNT.replace('*', "DISTINCT n"), "--drop-state")]
    {
        workspace.write("b.sql", script);
        workspace.run(APPLY).assert_fails(2, &[cause, "nothing was changed"]);
        assert!(!workspace.succeed("script a").contains("Edited"));
    }
    assert!(workspace.succeed(&format!("{APPLY} --drop-state")).contains("State dropped: group-1"));
}

#[test]
fn a_server_explains_as_the_command_does() {
    let mut workspace = repository();
    let explain = "explain a.sql --init tables.sql --var rate=100";
    let here = workspace.succeed(explain);
    let server = workspace.listen("serve");
    let explain = format!("{explain} --server {}", server.url());
    assert_eq!(workspace.succeed(&explain), here);
    assert_eq!(workspace.json(&explain)["components"][0]["id"], "t");
}
