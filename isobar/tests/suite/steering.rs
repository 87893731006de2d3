//! `isobar steer` on real Flink and Storm. Each runs the jobs `under` and `over`, which need three executors of `work`.

use std::process::Command;

use reqwest::blocking::Client;
use serde_json::Value;

use crate::harness::process::{Process, output_of, wait_for, wait_until};
use crate::harness::services::{LOOPBACK, free_port};
use crate::harness::site::{Site, committed, files_in};

const ENGINES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines");
const BRISKLY: &str = "--json --interval 3s --set optimizer.cooldown=6s";

/// Compiles one of the programs for Flink, and gives the command that runs it.
fn on_flink(site: &Site, class: &str) -> Command {
    let jars = String::from_utf8(output_of(Command::new("engine-jars").arg("flink")).stdout).unwrap();
    let (classes, source) = (format!("{}/*:.", jars.trim()), format!("{ENGINES}/{class}.java"));
    let [mut javac, mut java] = ["javac", "java"].map(Command::new);
    let compiled =
        output_of(javac.args(["-proc:none", "-cp", &classes, "-d", ".", &source]).current_dir(site.path("")));
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.io.tmpdir=.", "-cp", &classes, class])
        .current_dir(site.path(""));
    java
}

/// Also gives its URL, once both jobs run.
fn flink(site: &Site, settings: &str) -> (Process, String) {
    let port = free_port();
    let settings = format!(
        "rest.bind-port={port} rest.address={LOOPBACK} rest.bind-address={LOOPBACK} web.refresh-interval=200
         metrics.fetcher.update-interval=200 taskmanager.memory.segment-size=4kb
         jobmanager.adaptive-scheduler.executing.cooldown-after-rescaling=0s {settings}"
    );
    let cluster =
        Process::start(on_flink(site, "FlinkJobs").args(settings.split_whitespace()), &site.path(""));
    cluster.wait_to_say("Submitted.");
    let url = format!("http://{LOOPBACK}:{port}");
    wait_until("both jobs to run", || {
        let jobs: Value = serde_json::from_str(&get(&format!("{url}/jobs/overview"))).unwrap();
        jobs["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|job| job["tasks"]["running"].as_u64())
            .sum::<u64>()
            == 9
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
        .filter(|it: &Value| it["job"] == job)
        .collect()
}

fn work(event: &Value) -> u64 {
    event["vertices"][1]["to"].as_u64().unwrap()
}

fn assert_both_settle_on_three(steering: &Process) {
    for job in ["under", "over"] {
        let mut seen = 0;
        // Each of its events has the whole of a test's patience.
        let history = loop {
            let history =
                wait_for("news", || Some(events(&steering.log(), job)).filter(|it| it.len() > seen));
            seen = history.len();
            assert!(seen < 30, "{job} does not settle");
            if history[seen - 1]["event"] == "steady" && work(&history[seen - 1]) == 3 {
                break history;
            }
        };
        let moves = Vec::from_iter(history.iter().filter(|it| it["event"] == "confirmed").map(work));
        println!("{job} moved to {moves:?}");
        assert!(moves.len() <= 3 && moves.iter().skip(1).all(|count| *count >= 3), "{job}: {moves:?}");
        assert!(history[seen - 1]["rows_per_second"].as_f64() > Some(90.0), "{}", history[seen - 1]);
    }
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn flink_jobs_are_sized_when_that_is_asked() {
    let site = Site::empty();
    let (_cluster, url) = flink(&site, "jobmanager.scheduler=adaptive");
    let advice =
        site.succeed(&format!("steer flink {url} {BRISKLY} --once --job over --set steer.min-parallelism=4"));
    assert_eq!(Vec::from_iter(advice.lines().map(|it| work(&serde_json::from_str(it).unwrap()))), [4]);
    let held = site.succeed(&format!(
        "steer flink {url} --interval 3s --once --apply --job under --set steer.max-parallelism=1"
    ));
    assert!(
        held.contains("cannot keep up with a parallelism of 1, and 'steer.max-parallelism' allows no more"),
        "{held}"
    );
    site.run(&format!("steer flink {url} --job other")).assert_fails(2, &["no job \"other\"", "\"under\""]);

    let steering =
        site.start(&format!("steer flink {url} {BRISKLY} --apply --allow-state-loss --listen 127.0.0.1:0"));
    assert_both_settle_on_three(&steering);
    let first_move =
        events(&steering.log(), "over").into_iter().find(|it| it["event"] == "requested").unwrap();
    assert_eq!(first_move["vertices"][1]["from"], 6);
    let metrics = get(&format!("{}/metrics", steering.url()));
    assert!(
        metrics.lines().any(|it| it.starts_with("isobar_component_executors")
            && it.contains("over")
            && it.ends_with(" 3")),
        "{metrics}"
    );
    assert_history_outlasts_the_id(&site, &url, &steering, &first_move["id"]);
}

fn assert_history_outlasts_the_id(site: &Site, url: &str, steering: &Process, id: &Value) {
    let report =
        || serde_json::from_str::<Value>(&get(&format!("{}/api/v1/jobs/over", steering.url()))).unwrap();
    let first_move = report()["reconfigurations"][0].clone();
    assert!(first_move["reason"].is_string(), "{}", report());
    client().patch(format!("{url}/jobs/{}?mode=cancel", id.as_str().unwrap())).send().unwrap();
    wait_until("the job to leave the page", || report()["reconfigurations"].is_null());
    site.write("again", "");
    wait_until("the job to be back", || report()["state"] == "running");
    assert_eq!(report()["reconfigurations"][0], first_move);
    assert_eq!(files_in(&site.path(".data/isobar/steering")).len(), 2);
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn only_a_flink_job_with_a_checkpoint_is_moved() {
    let site = Site::empty();
    let (_cluster, url) = flink(&site, "jobmanager.scheduler=adaptive checkpointed=over");
    let steering = site.start(&format!("steer flink {url} {BRISKLY} --apply"));
    let find = |job, event: &str| events(&steering.log(), job).into_iter().find(|it| it["event"] == event);
    wait_for("a move", || find("over", "requested"));
    let advice = wait_for("advice", || find("under", "advised"));
    assert!(advice["reason"].as_str().unwrap().contains("no completed checkpoint"), "{advice}");
    assert_eq!(find("under", "requested"), None);
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn a_flink_job_is_left_as_it_is_when_no_slot_is_free() {
    let site = Site::empty();
    let (_cluster, url) = flink(&site, "jobmanager.scheduler=adaptive taskmanager.numberOfTaskSlots=7");
    let told =
        &events(&site.succeed(&format!("steer flink {url} {BRISKLY} --once --apply --job under")), "under")
            [0];
    assert!(told["event"] == "limited" && work(told) == 1, "{told}");
    assert!(told["reason"].as_str().unwrap().contains("the cluster has no more slots"), "{told}");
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
        let site = Site::empty();
        let (_cluster, url) = flink(&site, settings);
        let steer = format!("steer flink {url} {BRISKLY} --once --job over");
        let refused = site.run(&format!("{steer} --apply"));
        assert!(refused.status == Some(1) && refused.stdout.contains(obstacle), "{refused:?}");
        let advice = &events(&site.succeed(&steer), "over")[0];
        assert!(
            advice["event"] == "advised" && advice["slots"]["from"] == 6 && (3..6).contains(&work(advice)),
            "{advice}"
        );
        let overrides =
            advice["patch"]["spec"]["flinkConfiguration"]["pipeline.jobvertex-parallelism-overrides"]
                .as_str();
        let expected = format!("{}:{}", advice["vertices"][1]["id"].as_str().unwrap(), work(advice));
        assert_eq!(overrides.is_some_and(|it| it.contains(&expected)), !settings.is_empty(), "{advice}");
    }
}

#[test]
#[ignore = "needs Flink, which scripts/test installs"]
fn an_exported_script_gives_the_same_rows_on_flink() {
    let site = Site::empty();
    site.write("in.csv", "rain,1\nsun,2\nrain,3\n");
    let table = |name: &str| {
        let path = site.path(name).display().to_string();
        format!(
            "(word STRING, n INT) WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = 'csv');"
        )
    };
    let query = "INSERT INTO doubled SELECT word, 2 * n FROM words WHERE word = 'rain'";
    let (words, doubled) = (table("in.csv"), table("out"));
    site.write(
        "job.sql",
        &format!(
            "SET 'slo.latency' = '1 s'; CREATE TABLE words {words} CREATE TABLE doubled {doubled} {query}"
        ),
    );
    site.write("flink.sql", &site.succeed("explain job.sql --for flink"));
    let ran = output_of(on_flink(&site, "FlinkScript").arg("flink.sql"));
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    assert_eq!(committed(&site.path("out")), ["rain,2", "rain,6"]);
}

#[test]
#[ignore = "needs Storm, which scripts/test installs, and user namespaces"]
fn storm_topologies_are_sized() {
    let (site, script) = (Site::empty(), format!("{ENGINES}/with-storm"));
    let isolated = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", &script];
    let careful = site.start_under(&isolated, &format!("steer storm {LOOPBACK}:6627 {BRISKLY} --apply"));
    careful.wait_to_say("or give --allow-state-loss");
    assert!(!careful.log().contains("requested"));
    drop(careful);
    let site = Site::empty();
    assert_both_settle_on_three(&site.start_under(
        &isolated,
        &format!("steer storm {LOOPBACK}:6627 {BRISKLY} --apply --allow-state-loss"),
    ));
}

#[test]
fn what_cannot_be_steered_is_refused() {
    let (site, nowhere) = (Site::empty(), format!("{LOOPBACK}:{}", free_port()));
    for (arguments, status, cause) in [
        (format!("flink {nowhere}"), 1, "cannot reach Flink"),
        (format!("storm {nowhere}"), 1, "cannot reach Storm's nimbus"),
        (format!("flink http://me:secret@{nowhere}"), 2, "ISOBAR_FLINK_PASSWORD"),
        (format!("flink {nowhere} --set steer.max-paralelism=4"), 2, "is no setting for steering"),
        (
            format!("flink {nowhere} --set steer.min-parallelism=5 --set steer.max-parallelism=4"),
            2,
            "is more than",
        ),
    ] {
        site.run(&format!("steer {arguments}")).assert_fails(status, &[cause]);
    }
}
