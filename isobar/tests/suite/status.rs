//! What a server tells of a job: its health, its past and its script.

use nix::sys::signal::Signal;
use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::harness::process::{Process, wait_until};
use crate::harness::workspace::{Workspace, files, files_in};

const SERVE: &str = "serve --state-dir state";
const COUNT: &str = "
    CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '100', 'fields.n.min' = '0', 'fields.n.max' = '3');
    CREATE TABLE counts (n INT, c BIGINT) WITH ('connector' = 'blackhole');
    INSERT INTO counts SELECT n, COUNT(*) FROM t GROUP BY n;";

fn serve(script: &str) -> (Process, Workspace) {
    let mut workspace = Workspace::empty();
    let server = workspace.listen(SERVE);
    workspace.write("job.sql", script);
    workspace.run("submit job.sql");
    (server, workspace)
}

/// The status and the body of the answer.
fn ask(
    server: &Process,
    method: Method,
    route: &str,
    header: Option<(&str, &str)>,
    body: Value,
) -> (u16, Value) {
    let client = Client::builder().no_proxy().build().unwrap();
    let mut request = client.request(method, format!("{}/api/v1{route}", server.url())).json(&body);
    if let Some((name, value)) = header {
        request = request.header(name, value);
    }
    let answer = request.send().unwrap();
    (answer.status().as_u16(), answer.json().unwrap())
}

fn get(server: &Process, route: &str) -> Value {
    ask(server, Method::GET, route, None, Value::Null).1
}

#[test]
fn a_failure_names_its_component() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", "1\nx\n");
    for (path, place) in [("in.csv", "in.csv, line 2"), ("absent.csv", "no file at")] {
        let table = format!("CREATE TABLE numbers (n INT) WITH ({});", files(path, "csv"));
        let health = &workspace.try_query(&format!("{table} SELECT n FROM numbers")).report["health"];
        assert!(health["verdict"] == "failed" && health["component"] == "numbers", "{health}");
        assert!(health["cause"].as_str().unwrap().contains(place), "{health}");
    }
}

#[test]
fn the_past_outlasts_the_server_whose_absence_counts_as_missed() {
    let (mut server, mut workspace) = serve(COUNT);
    workspace.succeed("rescale job group-1=2");
    let before = workspace
        .wait_for_report("job", "some history", |report| report["usage"]["seconds"].as_f64() > Some(2.0));
    let first_point = get(&server, "/jobs/job/history")["points"][0]["at_unix_s"].clone();
    let log = workspace.succeed("logs job");
    server.signal(Signal::SIGTERM);
    assert_eq!(server.wait_to_exit(), Some(0));

    let server = workspace.listen(SERVE);
    let after = workspace.wait_for_report("job", "the job to run", |report| report["state"] == "running");
    for field in ["seconds", "missed_seconds"] {
        assert!(after["usage"][field].as_f64() > before["usage"][field].as_f64(), "{field}: {after}");
    }
    assert_eq!(after["reconfigurations"][0], before["reconfigurations"][0]);
    assert_eq!(after["etag"], before["etag"]);
    assert_eq!(get(&server, "/history")["job"]["points"][0]["at_unix_s"], first_point);
    assert!(!log.is_empty() && workspace.succeed("logs job").starts_with(&log));

    workspace.succeed("kill job");
    workspace.succeed("submit job.sql --replace");
    assert!(!workspace.succeed("logs job").contains(&log));
    let id = workspace.json("status job")["id"].as_str().unwrap().to_owned();
    wait_until("only the new job's past", || {
        files_in(&workspace.path("state/history")) == [workspace.path("state/history").join(&id)]
    });
}

#[test]
fn a_shown_script_hides_its_secrets_and_can_be_edited_and_taken_back() {
    let unused =
        "CREATE TABLE db (n INT) WITH ('connector' = 'jdbc', 'url' = 'jdbc:postgresql://127.0.0.1/d',
        'table-name' = 't', 'username' = 'me', 'password' = 'hunter2');";
    let (_server, workspace) = serve(&format!("{unused}{COUNT}"));
    workspace.run("rollback job").assert_fails(2, &["no earlier script"]);
    let shown = workspace.succeed("script job");
    assert!(shown.contains("'password' = '<hidden-") && !shown.contains("hunter2"), "{shown}");

    workspace.write("edited.sql", &shown.replace("FROM t", "FROM t WHERE n < 9"));
    workspace.run("submit edited.sql").assert_fails(2, &["write the secret in its place"]);
    workspace.succeed("update job edited.sql --set slo.latency=3s");
    let edited = workspace.succeed("script job");
    assert!(
        edited.contains("n < 9") && edited.ends_with("-- Set outside the script: slo.latency=3s\n"),
        "{edited}"
    );
    let manifests = files_in(&workspace.path("state/checkpoints"))
        .into_iter()
        .filter_map(|file| std::fs::read(file).ok());
    assert!(
        !manifests
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .any(|text| text.contains("<hidden-"))
    );

    assert_eq!(workspace.json("rollback job")["changes"]["dropped"], json!([]));
    assert_eq!(workspace.succeed("script job"), shown);
    workspace.succeed("rollback job");
    assert_eq!(workspace.succeed("script job"), edited);
}

#[test]
fn an_action_applies_only_to_the_job_as_it_was_seen() {
    let (server, workspace) = serve(COUNT);
    let etag = || workspace.json("status job")["etag"].as_str().unwrap().to_owned();
    let status =
        |method, route, seen: &str, body| ask(&server, method, route, Some(("If-Match", seen)), body).0;
    let objective = json!({"latency_ms": 500});

    let seen = etag();
    assert_eq!(status(Method::PUT, "/jobs/job/objective", &seen, objective.clone()), 200);
    assert_eq!(status(Method::PUT, "/jobs/job/objective", &seen, objective), 412);

    workspace.succeed("stop job");
    let seen = etag();
    workspace.succeed("update job job.sql");
    workspace.succeed("stop job");
    assert_eq!(status(Method::DELETE, "/jobs/job?forget=true", &seen, Value::Null), 412);
    let submission = json!({"name": "job", "script": {"text": COUNT}, "replace": true});
    assert_eq!(ask(&server, Method::POST, "/jobs", Some(("If-None-Match", "*")), submission).0, 412);
    assert_eq!(status(Method::DELETE, "/jobs/job?forget=true", &etag(), Value::Null), 200);
}

#[test]
fn a_preview_has_a_table_for_each_sink_however_slow_the_source_is() {
    let mut workspace = Workspace::empty();
    let server = workspace.listen(SERVE);
    let text = "
        CREATE TABLE t (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1', 'fields.n.kind' = 'sequence',
          'fields.n.start' = '9007199254740993', 'fields.n.end' = '9007199254741992');
        CREATE TABLE firsts (z BIGINT, `1` STRING) WITH ('connector' = 'blackhole');
        CREATE TABLE lasts (n BIGINT) WITH ('connector' = 'print');
        INSERT INTO firsts SELECT n, CAST(NULL AS STRING) FROM t WHERE n = 9007199254740993;
        INSERT INTO lasts SELECT n FROM t WHERE n = 9007199254741992;";
    let (_, preview) = ask(&server, Method::POST, "/preview", None, json!({"text": text}));
    let expected = json!([
        {"name": "firsts", "columns": ["_op", "z", "1"], "rows": [["+I", "9007199254740993", null]]},
        {"name": "lasts", "columns": ["_op", "n"], "rows": [["+I", "9007199254741992"]]},
    ]);
    assert_eq!((&preview["tables"], &preview["complete"]), (&expected, &json!(true)));
    let (_, explanation) = ask(&server, Method::POST, "/explain", None, json!({"script": {"text": text}}));
    assert_eq!(explanation["prediction"]["rate"], 1.0);
}
