//! `isobar steer` on real Flink and Storm. Each runs the jobs `under` and `over`, which need three executors of `work`.

use std::process::Command;

use reqwest::blocking::Client;
use serde_json::Value;

use crate::harness::process::{Process, output_of, wait_for, wait_until};
use crate::harness::services::{LOOPBACK, free_port};
use crate::harness::workspace::{Workspace, committed, files_in};

const ENGINES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines");
const SHORT_INTERVALS: &str = "--json --interval 3s --set optimizer.cooldown=6s";

/// Compiles one of the programs for Flink, and gives the command that runs it.
fn on_flink(workspace: &Workspace, class: &str) -> Command {
    let jars = String::from_utf8(output_of(Command::new("engine-jars").arg("flink")).stdout).unwrap();
    let classes = format!("{}/*:.", jars.trim());
    let source = format!("{ENGINES}/{class}.java");
    let mut javac = Command::new("javac");
    let mut java = Command::new("java");
    let compiled = output_of(
        javac.args(["-proc:none", "-cp", &classes, "-d", ".", &source]).current_dir(workspace.path("")),
    );
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.io.tmpdir=.", "-cp", &classes, class])
        .current_dir(workspace.path(""));
    java
}

/// Also gives its URL, once its jobs run.
fn flink(workspace: &Workspace, settings: &str) -> (Process, String) {
    let port = free_port();
    let settings = format!(
        "rest.bind-port={port} rest.address={LOOPBACK} rest.bind-address={LOOPBACK} web.refresh-interval=200
         metrics.fetcher.update-interval=200 taskmanager.memory.segment-size=4kb
         jobmanager.adaptive-scheduler.executing.cooldown-after-rescaling=0s {settings}"
    );
    let cluster = Process::start(
        on_flink(workspace, "FlinkJobs").args(settings.split_whitespace()),
        &workspace.path(""),
    );
    cluster.wait_for_log("Submitted.");
    let url = format!("http://{LOOPBACK}:{port}");
    wait_until("the jobs to run", || {
        let jobs: Value = serde_json::from_str(&get(&format!("{url}/jobs/overview"))).unwrap();
        jobs["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|job| job["tasks"]["running"].as_u64())
            .sum::<u64>()
            >= 9
    });
    (cluster, url)
}

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

fn get(url: &str) -> String {
    client().get(url).send().unwrap().text().unwrap()
}

fn events(text: &str, job: &str) -> Vec<Value> {
    text.lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .filter(|event: &Value| event["job"] == job)
        .collect()
}

fn work_parallelism(event: &Value) -> u64 {
    event["vertices"][1]["to"].as_u64().unwrap()
}

fn assert_both_settle_on_three(steering: &Process) {
    for job in ["under", "over"] {
        let mut seen = 0;
        // The timeout starts again at each of its events.
        let history = loop {
            let history = wait_for("news", || {
                Some(events(&steering.log(), job)).filter(|history| history.len() > seen)
            });
            seen = history.len();
            assert!(seen < 30, "{job} does not settle");
            if history[seen - 1]["event"] == "steady" && work_parallelism(&history[seen - 1]) == 3 {
                break history;
            }
        };
        let moves = Vec::from_iter(
            history.iter().filter(|event| event["event"] == "confirmed").map(work_parallelism),
        );
        println!("{job} moved to {moves:?}");
        assert!(moves.len() <= 3 && moves.iter().skip(1).all(|count| *count >= 3), "{job}: {moves:?}");
        assert!(history[seen - 1]["rows_per_second"].as_f64() > Some(90.0), "{}", history[seen - 1]);
    }
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn flink_jobs_are_sized_when_that_is_asked() {
    let workspace = Workspace::empty();
    let (_cluster, url) = flink(&workspace, "jobmanager.scheduler=adaptive");
    let advice = workspace.succeed(&format!(
        "steer flink {url} {SHORT_INTERVALS} --once --job over --set steer.min-parallelism=4"
    ));
    assert_eq!(
        Vec::from_iter(advice.lines().map(|line| work_parallelism(&serde_json::from_str(line).unwrap()))),
        [4]
    );
    let held = workspace.succeed(&format!(
        "steer flink {url} --interval 3s --once --apply --job under --set steer.max-parallelism=1"
    ));
    assert!(
        held.contains("cannot keep up with a parallelism of 1, and 'steer.max-parallelism' allows no more"),
        "{held}"
    );
    workspace
        .run(&format!("steer flink {url} --job other"))
        .assert_fails(2, &["no job \"other\"", "\"under\""]);

    let steering = workspace.start(&format!(
        "steer flink {url} {SHORT_INTERVALS} --apply --allow-state-loss --listen 127.0.0.1:0"
    ));
    assert_both_settle_on_three(&steering);
    let first_move =
        events(&steering.log(), "over").into_iter().find(|event| event["event"] == "requested").unwrap();
    assert_eq!(first_move["vertices"][1]["from"], 6);
    let metrics = get(&format!("{}/metrics", steering.url()));
    assert!(
        metrics.lines().any(|line| line.starts_with("isobar_component_executors")
            && line.contains("over")
            && line.ends_with(" 3")),
        "{metrics}"
    );
    assert_history_outlasts_the_id(&workspace, &url, &steering, &first_move["id"]);
}

fn assert_history_outlasts_the_id(workspace: &Workspace, url: &str, steering: &Process, id: &Value) {
    let report =
        || serde_json::from_str::<Value>(&get(&format!("{}/api/v1/jobs/over", steering.url()))).unwrap();
    let first_move = report()["reconfigurations"][0].clone();
    assert!(first_move["reason"].is_string(), "{}", report());
    client().patch(format!("{url}/jobs/{}?mode=cancel", id.as_str().unwrap())).send().unwrap();
    wait_until("the job to leave the page", || report()["reconfigurations"].is_null());
    workspace.write("again", "");
    wait_until("the job to be back", || report()["state"] == "running");
    assert_eq!(report()["reconfigurations"][0], first_move);
    assert_eq!(files_in(&workspace.path(".data/isobar/steering")).len(), 2);
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn only_a_flink_job_with_a_checkpoint_is_moved() {
    let workspace = Workspace::empty();
    let (_cluster, url) = flink(&workspace, "jobmanager.scheduler=adaptive checkpointed=over");
    let steering = workspace.start(&format!("steer flink {url} {SHORT_INTERVALS} --apply"));
    let find =
        |job, event: &str| events(&steering.log(), job).into_iter().find(|logged| logged["event"] == event);
    wait_for("a move", || find("over", "requested"));
    let advice = wait_for("advice", || find("under", "advised"));
    assert!(advice["reason"].as_str().unwrap().contains("no completed checkpoint"), "{advice}");
    assert_eq!(find("under", "requested"), None);
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn an_idle_flink_job_whose_source_tells_no_busy_time_gives_its_slots_back() {
    let workspace = Workspace::empty();
    let (_cluster, url) = flink(&workspace, "jobmanager.scheduler=adaptive idle=true");
    let printed = workspace.succeed(&format!(
        "steer flink {url} {SHORT_INTERVALS} --job idle --once --apply --allow-state-loss"
    ));
    let history = events(&printed, "idle");
    assert!(history[0]["reason"].as_str().unwrap().contains("this is a trial"), "{printed}");
    let last = history.last().unwrap();
    assert!(last["event"] == "steady" && last["slots"]["to"] == 1, "{printed}");

    // Just after a restart, Flink may report no rows yet.
    let advise = format!("steer flink {url} {SHORT_INTERVALS} --job idle --once");
    wait_until("the job to give its rows on one slot", || {
        let event = &events(&workspace.succeed(&advise), "idle")[0];
        event["event"] == "steady"
            && event["slots"]["to"] == 1
            && event["rows_per_second"].as_f64() > Some(5.0)
    });
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn a_flink_job_is_left_as_it_is_when_no_slot_is_free() {
    let workspace = Workspace::empty();
    let (_cluster, url) = flink(&workspace, "jobmanager.scheduler=adaptive taskmanager.numberOfTaskSlots=7");
    let printed =
        workspace.succeed(&format!("steer flink {url} {SHORT_INTERVALS} --once --apply --job under"));
    let event = &events(&printed, "under")[0];
    assert!(event["event"] == "limited" && work_parallelism(event) == 1, "{event}");
    assert!(event["reason"].as_str().unwrap().contains("the cluster has no more slots"), "{event}");
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn a_flink_job_that_is_not_ours_to_rescale_only_gets_advice() {
    for (settings, obstacle) in [
        ("", "'jobmanager.scheduler: adaptive'"),
        (
            "jobmanager.scheduler=adaptive kubernetes.operator.job.autoscaler.enabled=true",
            "Flink's autoscaler is scaling it",
        ),
    ] {
        let workspace = Workspace::empty();
        let (_cluster, url) = flink(&workspace, settings);
        let steer = format!("steer flink {url} {SHORT_INTERVALS} --once --job over");
        let refused = workspace.run(&format!("{steer} --apply"));
        assert!(refused.status == Some(1) && refused.stdout.contains(obstacle), "{refused:?}");
        let advice = &events(&workspace.succeed(&steer), "over")[0];
        assert!(
            advice["event"] == "advised"
                && advice["slots"]["from"] == 6
                && (3..6).contains(&work_parallelism(advice)),
            "{advice}"
        );
        let overrides =
            advice["patch"]["spec"]["flinkConfiguration"]["pipeline.jobvertex-parallelism-overrides"]
                .as_str();
        let expected =
            format!("{}:{}", advice["vertices"][1]["id"].as_str().unwrap(), work_parallelism(advice));
        assert_eq!(
            overrides.is_some_and(|overrides| overrides.contains(&expected)),
            !settings.is_empty(),
            "{advice}"
        );
    }
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn an_exported_script_gives_the_same_rows_on_flink() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", "rain,1\nsun,2\nrain,3\n");
    let table = |name: &str| {
        let path = workspace.path(name).display().to_string();
        format!(
            "(word STRING, n INT) WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = 'csv');"
        )
    };
    let query = "INSERT INTO doubled SELECT word, 2 * n FROM words WHERE word = 'rain'";
    let words = table("in.csv");
    let doubled = table("out");
    workspace.write(
        "job.sql",
        &format!(
            "SET 'slo.latency' = '1 s'; CREATE TABLE words {words} CREATE TABLE doubled {doubled} {query}"
        ),
    );
    workspace.write("flink.sql", &workspace.succeed("explain job.sql --for flink"));
    let ran = output_of(on_flink(&workspace, "FlinkScript").arg("flink.sql"));
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    assert_eq!(committed(&workspace.path("out")), ["rain,2", "rain,6"]);
}

#[test]
#[ignore = "needs Storm, which scripts/test installs, and user namespaces"]
fn storm_topologies_are_sized() {
    let workspace = Workspace::empty();
    let script = format!("{ENGINES}/with-storm");
    let isolated = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", &script];
    let without_state_loss =
        workspace.start_under(&isolated, &format!("steer storm {LOOPBACK}:6627 {SHORT_INTERVALS} --apply"));
    without_state_loss.wait_for_log("or give --allow-state-loss");
    assert!(!without_state_loss.log().contains("requested"));
    drop(without_state_loss);
    let workspace = Workspace::empty();
    assert_both_settle_on_three(&workspace.start_under(
        &isolated,
        &format!("steer storm {LOOPBACK}:6627 {SHORT_INTERVALS} --apply --allow-state-loss"),
    ));
}

#[test]
fn what_cannot_be_steered_is_refused() {
    let workspace = Workspace::empty();
    let closed_address = format!("{LOOPBACK}:{}", free_port());
    for (arguments, status, cause) in [
        (format!("flink {closed_address}"), 1, "cannot reach Flink"),
        (format!("storm {closed_address}"), 1, "cannot reach Storm's nimbus"),
        (format!("flink http://me:secret@{closed_address}"), 2, "ISOBAR_FLINK_PASSWORD"),
        (format!("flink {closed_address} --set steer.max-paralelism=4"), 2, "is no setting for steering"),
        (
            format!("flink {closed_address} --set steer.min-parallelism=5 --set steer.max-parallelism=4"),
            2,
            "is more than",
        ),
    ] {
        workspace.run(&format!("steer {arguments}")).assert_fails(status, &[cause]);
    }
}
