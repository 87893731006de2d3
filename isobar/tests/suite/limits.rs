//! Input past a stated limit is refused, by a process that has little memory and CPU time to do it in.

use serde_json::json;

use crate::harness::Outcome;
use crate::harness::flux::{chain, results, sequence, with};
use crate::harness::process::output_of;
use crate::harness::workspace::Workspace;
use crate::refusals::TABLE;

/// The memory includes the threads' stacks, which are large and mostly untouched.
const CAPPED: [&str; 4] = ["sh", "-c", "ulimit -d 1500000 && ulimit -t 30 && exec \"$@\"", "sh"];

fn run(workspace: &Workspace, arguments: &str) -> Outcome {
    Outcome::new(output_of(&mut workspace.command_under(&CAPPED, arguments)), &workspace.path("report.json"))
}

fn run_script(script: &str) -> Outcome {
    let workspace = Workspace::empty();
    workspace.write("job.sql", script);
    run(&workspace, "run job.sql --set resources.max-cores=2")
}

#[test]
fn scripts_past_a_limit() {
    let doubling: String = (0..40)
        .map(|index| {
            format!("CREATE VIEW v{} AS SELECT * FROM v{index} UNION ALL SELECT * FROM v{index};", index + 1)
        })
        .collect();
    let scripts = [
        (format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), "nested deeper"),
        (format!("SELECT 1{}", " + id".repeat(40_000)), "nested deeper"),
        (format!("SELECT 1{}", "+1".repeat(200_000)), "tokens"),
        (
            format!("SELECT {}id > 0{} FROM t", "(".repeat(40), ") BETWEEN FALSE AND TRUE".repeat(40)),
            "too large",
        ),
        (format!("CREATE VIEW v0 AS SELECT id FROM t; {doubling} SELECT * FROM v40"), "operators"),
        (format!("SELECT 1 FROM t GROUP BY CUBE (id{})", ", id + 1".repeat(40)), "grouping sets"),
        (
            format!(
                "SELECT {}name{} FROM t",
                "JSON_EXISTS(CAST(".repeat(40),
                " AS STRING), '$' TRUE ON ERROR)".repeat(40)
            ),
            "too large",
        ),
        // A parser that went back and tried again at each level would never finish these.
        (format!("SELECT {}1{}", "SUBSTRING(".repeat(40), ", 1, 1, 1)".repeat(40)), "takes 2 to 3"),
        (format!("SELECT {}1{}", "POSITION(".repeat(40), ")".repeat(40)), "expected IN"),
        (" ".repeat(2 << 20), "1 MiB"),
        (format!("SELECT CAST(NULL AS {}INT{})", "ARRAY<".repeat(5000), ">".repeat(5000)), "nested"),
        ("SET 'parallelism.default' = '1000000000'; SELECT 1".into(), "from 1 to 32768"),
        (
            "SELECT * FROM TABLE(HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '99' DAY))"
                .into(),
            "windows",
        ),
    ];
    for (script, message) in scripts {
        run_script(&format!("{TABLE}{script}")).assert_fails(2, &[message]);
    }
}

#[test]
fn input_that_never_ends_a_record() {
    for format in ["csv", "json", "raw"] {
        let table = format!(
            "CREATE TABLE t (s STRING) WITH ('connector' = 'filesystem', 'path' = '/dev/zero', 'format' = '{format}')"
        );
        run_script(&format!("{table}; SELECT * FROM t")).assert_fails(1, &["line 1", "16 MiB"]);
    }
    let workspace = Workspace::empty();
    run(&workspace, "run /dev/zero").assert_fails(2, &["1 MiB"]);
    run(&workspace, "optimizer evaluate /dev/zero --target x").assert_fails(2, &["256 MiB"]);
    run(&workspace, "optimizer simulate --trace /dev/zero").assert_fails(2, &["256 MiB"]);
}

#[test]
fn json_of_any_depth_is_text_or_a_bad_row() {
    let workspace = Workspace::empty();
    let deep = ["[", "]"].map(|bracket| bracket.repeat(1_000_000)).concat();
    workspace.write("in.json", &format!("{{\"a\": {deep}}}"));
    let query = |kind: &str, columns: &str| {
        let table = format!(
            "CREATE TABLE t (a {kind}) WITH ('connector' = 'filesystem', 'path' = 'in.json', 'format' = 'json')"
        );
        workspace.write("job.sql", &format!("{table}; SELECT {columns} FROM t"));
        run(&workspace, "run job.sql --format csv --set resources.max-cores=2")
    };
    assert_eq!(query("STRING", "CHAR_LENGTH(a), JSON_EXISTS(a, '$[0]')").rows(), ["2000000,false"]);
    query("ARRAY<ARRAY<INT>>", "a").assert_fails(1, &["in.json, line 1", "not a valid ARRAY"]);
}

#[test]
fn topologies_past_a_limit() {
    let bolts = (0..300).map(|index| with(results(), "id", format!("print-{index}")));
    let doubling =
        String::from_iter((0..40).map(|index| format!("a{}: &a{0} [*a{index}, *a{index}]\n", index + 1)));
    for (yaml, message) in [
        (chain(json!({}), &Vec::from_iter([sequence(1)].into_iter().chain(bolts))).to_string(), "256"),
        (chain(json!({}), &[with(sequence(1), "parallelism", 1 << 30), results()]).to_string(), "32768"),
        (format!("a0: &a0 [x]\n{doubling}"), "the YAML is wrong"),
        ("- ".repeat(400_000), "the YAML is wrong"),
    ] {
        let workspace = Workspace::empty();
        workspace.write("job.yaml", &yaml);
        run(&workspace, "run job.yaml").assert_fails(2, &[message]);
    }
}

#[test]
fn a_server_outlives_a_request_past_a_limit() {
    let mut workspace = Workspace::empty();
    let server = workspace.start_under(&CAPPED, "serve --listen 127.0.0.1:0");
    workspace.set("ISOBAR_SERVER", server.url());
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    for (body, message) in [(" ".repeat((8 << 20) + 1), "limit"), ("[".repeat(1 << 20), "error")] {
        let request = client.post(server.url() + "/api/v1/jobs").header("content-type", "application/json");
        let answer = request.body(body).send().unwrap();
        assert!(answer.status().is_client_error() && answer.text().unwrap().contains(message));
    }
    assert_eq!(workspace.json("list"), json!([]));
}
