//! The `learned` policy on real jobs: what it keeps, what it says, and how users hold it back.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::cluster::Cluster;
use crate::harness::process::Process;
use crate::harness::workspace::{Workspace, files_in};

const SCRIPT: &str = "
    CREATE TABLE events (k INT) WITH ('connector' = 'datagen', 'fields.k.min' = '1', 'fields.k.max' = '50');
    CREATE TABLE counts (k INT, n BIGINT) WITH ('connector' = 'blackhole');
    INSERT INTO counts SELECT k, COUNT(*) FROM events GROUP BY k;";
const OVERSIZED: &str = "--set source.rate=2000 --set parallelism.default=4";

fn with_script() -> Workspace {
    let workspace = Workspace::empty();
    workspace.write("job.sql", SCRIPT);
    workspace
}

fn running(settings: &str) -> (Process, Workspace) {
    let mut workspace = with_script();
    let job = workspace.listen(&format!("run job.sql {OVERSIZED} {settings}"));
    (job, workspace)
}

fn executors(report: &Value) -> u64 {
    report["shape"]["executors"]["group-1"].as_u64().unwrap_or(0)
}

fn decisions(report: &Value) -> &[Value] {
    report["decisions"].as_array().unwrap()
}

fn sample_files(workspace: &Workspace) -> Vec<PathBuf> {
    files_in(&workspace.path(".data"))
}

#[test]
fn a_move_is_explained_and_what_was_learned_outlives_the_job() {
    let (mut job, workspace) = running("");
    let is_checked =
        |decision: &Value| decision["to"]["executors"]["group-1"] == 1 && decision["outcome"].is_object();
    let report = workspace
        .wait_for_report("job", "a move and its outcome", |report| decisions(report).iter().any(is_checked));
    assert_eq!(report["optimizer"]["policy"], "learned");
    let usage = &report["usage"];
    let machines = usage["machine_seconds"].as_f64().unwrap() / usage["seconds"].as_f64().unwrap();
    assert!((0.7..1.01).contains(&machines), "{usage}");
    let printed = workspace.succeed("decisions job");
    for words in ["Carried out: ", "chosen", "it costs ", "In the next "] {
        assert!(printed.contains(words), "{printed}");
    }
    workspace.wait_for_report("job", "a sample", |report| {
        report["optimizer"]["learning"]["samples"].as_u64() > Some(0)
    });
    job.signal(Signal::SIGTERM);
    assert_eq!(job.wait_to_exit(), Some(0));

    assert!(workspace.succeed("explain job.sql --rate 3000").contains(" of this query, the nearest at "));
    workspace.write("other.sql", &SCRIPT.replace("COUNT(*)", "COUNT(k) + 1"));
    assert!(workspace.succeed("explain other.sql --rate 3000").contains("in other queries"));
}

#[test]
fn advice_is_given_and_not_carried_out() {
    let (_job, workspace) = running("--set optimizer.mode=advise --set optimizer.samples=none");
    let is_shrinking = |decision: &Value| decision["to"]["executors"]["group-1"] == 1;
    let report =
        workspace.wait_for_report("job", "advice", |report| decisions(report).iter().any(is_shrinking));
    assert!(decisions(&report).iter().all(|decision| decision["fate"] == "advised"), "{report}");
    assert_eq!((executors(&report), report["reconfigurations"].as_array().unwrap().len()), (4, 0));
    assert!(workspace.succeed("status job").contains("Advice: "));
}

#[test]
fn a_move_can_be_undone_and_stays_so_until_the_optimizer_is_unfrozen() {
    let mut workspace = with_script();
    let server = workspace.listen("serve --state-dir state");
    let candidates = "--set optimizer.candidates=parallelism=4;parallelism=1";
    workspace.succeed(&format!("submit job.sql --set source.rate=2000 {candidates}"));
    workspace.wait_for_report("job", "the cheaper candidate", |report| executors(report) == 1);
    workspace.succeed("undo job");
    let report = workspace.wait_for_report("job", "advice", |report| {
        decisions(report).iter().any(|decision| decision["fate"] == "advised")
    });
    assert_eq!((executors(&report), &decisions(&report)[0]["fate"]), (4, &"undone".into()));
    workspace.run("undo job").assert_fails(2, &["undo"]);

    drop(server);
    let _server = workspace.listen("serve --state-dir state");
    let report = workspace
        .wait_for_report("job", "recovery", |report| report["state"] == "running" && executors(report) > 0);
    assert_eq!((executors(&report), &report["optimizer"]["frozen"]), (4, &true.into()));
    workspace.succeed("unfreeze job");
    workspace.wait_for_report("job", "the cheaper candidate", |report| executors(report) == 1);
    workspace.succeed("freeze job");
    assert!(workspace.succeed("status job").contains("learned, frozen"));
}

#[test]
fn a_profile_informs_the_prediction_and_damaged_samples_are_set_aside() {
    let workspace = with_script();
    assert!(workspace.succeed("explain job.sql --rate 1000").contains("a guess for 3 components"));
    assert!(workspace.succeed("profile job.sql --rates 5000").contains("5,000"));
    let folder = sample_files(&workspace)[0].parent().unwrap().display().to_string();
    let measurements: Value =
        serde_json::from_str(&workspace.succeed(&format!("optimizer samples {folder}"))).unwrap();
    assert_eq!(measurements[0]["stages"].as_array().unwrap().len(), 3);
    assert!(workspace.succeed("explain job.sql --rate 1000").contains("The objective is feasible"));
    assert!(workspace.succeed("explain job.sql --rate 1e10").contains("The objective is not feasible"));

    let [file] = &sample_files(&workspace)[..] else { panic!("{:?}", sample_files(&workspace)) };
    let cut = fs::read(file).unwrap()[..100].to_vec();
    fs::write(file, &cut).unwrap();
    workspace.run("explain job.sql --rate 1000").assert_fails(0, &["are damaged", "set aside"]);
    assert_eq!(Vec::from_iter(sample_files(&workspace).iter().map(|file| fs::read(file).unwrap())), [cut]);
}

#[test]
fn stored_samples_of_every_version_are_read() {
    let workspace = with_script();
    for version in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/samples")).unwrap() {
        workspace.copy_in(&version.unwrap().path(), "samples");
        let printed = workspace.succeed("explain job.sql --rate 5000 --set optimizer.samples=samples");
        assert!(printed.contains(" of this query, the nearest at 5,000 rows/s"), "{printed}");
        fs::remove_dir_all(workspace.path("samples")).unwrap();
    }
}

#[test]
fn a_job_runs_even_if_its_samples_cannot_be_kept() {
    let workspace = Workspace::empty();
    workspace.write("job.sql", "SELECT 1 + 1");
    let outcome = workspace.run("run job.sql --format csv --set optimizer.samples=job.sql/samples");
    assert_eq!(outcome.rows(), ["2"]);
    outcome.assert_fails(0, &["keeps no samples"]);
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    let workspace = with_script();
    for (settings, cause) in [
        ("optimizer.candidates=parallelism=1;gruop=2", "in configuration 2, 'gruop' is neither a component"),
        ("optimizer.candidates=4", "'4' is not NAME=VALUE"),
        ("optimizer.models=edk,forest", "forest"),
        ("optimizer.cpu-weight=NaN", "not a number from 0 to 1"),
        ("resources.min-cores=3 --set resources.max-cores=2", "'resources.min-cores' is more than"),
        ("topology.workers=3 --set resources.max-workers=2", "'topology.workers' is more than"),
    ] {
        workspace.run(&format!("explain job.sql --set {settings}")).assert_fails(2, &[cause]);
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_job_gives_workers_to_one_of_higher_priority_and_gets_them_back() {
    let cluster = Cluster::start(1, &["east", "west"]);
    let workers = |name: &str, count: usize| {
        cluster.wait_for_report(name, "its workers", |report| {
            report["workers"].as_array().unwrap().len() == count
        })
    };
    cluster.succeed(
        "submit job.sql --set topology.workers=4 --set resources.min-workers=2 --set parallelism.default=4",
    );
    workers("job", 4);
    cluster.write("urgent.sql", SCRIPT);
    cluster.succeed(&format!(
        "submit urgent.sql {OVERSIZED} --set resources.min-workers=3 --set resources.priority=1"
    ));
    workers("urgent", 2);
    assert_eq!(workers("job", 2)["restarts"], 0);
    cluster.succeed("kill urgent");
    workers("job", 4);
    cluster.finish_exactly();
}

#[test]
fn a_simulation_takes_the_optimizers_settings() {
    let workspace = Workspace::empty();
    workspace.write("load.csv", "timestamp,value\n0,1\n60,1\n120,1\n");
    let simulate = "optimizer simulate --trace load.csv --peak 1000 --json";
    let machine_seconds = |settings: &str| {
        let answer: Value =
            serde_json::from_str(&workspace.succeed(&format!("{simulate} {settings}"))).unwrap();
        answer["machine_seconds"].as_f64().unwrap()
    };
    assert_eq!(machine_seconds("--set optimizer.models=none"), 30.0);
    assert_eq!(machine_seconds("--set resources.min-workers=3"), 90.0);
    workspace
        .run(&format!("{simulate} --set source.rate=5"))
        .assert_fails(2, &["no setting for a simulation"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn small_jobs_give_their_machines_back_and_share_one() {
    let cluster = Cluster::start(1, &["east", "west"]);
    cluster.write("small.sql", SCRIPT);
    let submit = |name: &str, workers: usize| {
        cluster
            .succeed(&format!("submit small.sql --name {name} {OVERSIZED} --set topology.workers={workers}"));
        cluster.wait_for_report(name, "one worker", |report| {
            report["workers"].as_array().unwrap().len() == 1 && executors(report) == 1
        })
    };
    let first = submit("first", 2);
    let usage = &first["usage"];
    assert!(usage["machine_seconds"].as_f64() > usage["seconds"].as_f64(), "{usage}");
    assert_eq!(submit("second", 1)["workers"][0]["supervisor"], first["workers"][0]["supervisor"]);
}
