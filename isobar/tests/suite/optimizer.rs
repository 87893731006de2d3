//! The `learned` policy on real jobs: what it keeps, what it says, and how users hold it back.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::cluster::Cluster;
use crate::harness::process::Process;
use crate::harness::site::{Site, files_in};

const SCRIPT: &str = "
    CREATE TABLE events (k INT) WITH ('connector' = 'datagen', 'fields.k.min' = '1', 'fields.k.max' = '50');
    CREATE TABLE counts (k INT, n BIGINT) WITH ('connector' = 'blackhole');
    INSERT INTO counts SELECT k, COUNT(*) FROM events GROUP BY k;";
const OVERSIZED: &str = "--set source.rate=2000 --set parallelism.default=4";

fn site() -> Site {
    let site = Site::empty();
    site.write("job.sql", SCRIPT);
    site
}

fn running(settings: &str) -> (Process, Site) {
    let mut site = site();
    let job = site.listen(&format!("run job.sql {OVERSIZED} {settings}"));
    (job, site)
}

fn executors(report: &Value) -> u64 {
    report["shape"]["executors"]["group-1"].as_u64().unwrap_or(0)
}

fn decisions(report: &Value) -> &[Value] {
    report["decisions"].as_array().unwrap()
}

fn sample_files(site: &Site) -> Vec<PathBuf> {
    files_in(&site.path(".data"))
}

#[test]
fn a_move_is_explained_and_what_was_learned_outlives_the_job() {
    let (mut job, site) = running("");
    let is_checked = |it: &Value| it["to"]["executors"]["group-1"] == 1 && it["outcome"].is_object();
    let report =
        site.wait_for_report("job", "a move and its outcome", |it| decisions(it).iter().any(is_checked));
    assert_eq!(report["optimizer"]["policy"], "learned");
    let told = site.succeed("decisions job");
    for words in ["Carried out: ", "chosen", "it costs ", "In the next "] {
        assert!(told.contains(words), "{told}");
    }
    site.wait_for_report("job", "a sample", |it| it["optimizer"]["learning"]["samples"].as_u64() > Some(0));
    job.signal(Signal::SIGTERM);
    assert_eq!(job.wait_to_exit(), Some(0));

    assert!(site.succeed("explain job.sql --rate 3000").contains(" of this query, the nearest at "));
    site.write("other.sql", &SCRIPT.replace("COUNT(*)", "COUNT(k) + 1"));
    assert!(site.succeed("explain other.sql --rate 3000").contains("in other queries"));
}

#[test]
fn advice_is_given_and_not_carried_out() {
    let (_job, site) = running("--set optimizer.mode=advise --set optimizer.samples=none");
    let is_shrinking = |it: &Value| it["to"]["executors"]["group-1"] == 1;
    let report = site.wait_for_report("job", "advice", |it| decisions(it).iter().any(is_shrinking));
    assert!(decisions(&report).iter().all(|it| it["fate"] == "advised"), "{report}");
    assert_eq!((executors(&report), report["reconfigurations"].as_array().unwrap().len()), (4, 0));
    assert!(site.succeed("status job").contains("Advice: "));
}

#[test]
fn a_move_can_be_undone_and_stays_so_until_the_optimizer_is_unfrozen() {
    let mut site = site();
    let server = site.listen("serve --state-dir state");
    let candidates = "--set optimizer.candidates=parallelism=4;parallelism=1";
    site.succeed(&format!("submit job.sql --set source.rate=2000 {candidates}"));
    site.wait_for_report("job", "the cheaper candidate", |it| executors(it) == 1);
    site.succeed("undo job");
    let report =
        site.wait_for_report("job", "advice", |it| decisions(it).iter().any(|it| it["fate"] == "advised"));
    assert_eq!((executors(&report), &decisions(&report)[0]["fate"]), (4, &"undone".into()));
    site.run("undo job").assert_fails(2, &["undo"]);

    drop(server);
    let _server = site.listen("serve --state-dir state");
    let report = site.wait_for_report("job", "recovery", |it| it["state"] == "running" && executors(it) > 0);
    assert_eq!((executors(&report), &report["optimizer"]["frozen"]), (4, &true.into()));
    site.succeed("unfreeze job");
    site.wait_for_report("job", "the cheaper candidate", |it| executors(it) == 1);
    site.succeed("freeze job");
    assert!(site.succeed("status job").contains("learned, frozen"));
}

#[test]
fn a_profile_informs_the_prediction_and_damaged_samples_are_set_aside() {
    let site = site();
    assert!(site.succeed("explain job.sql --rate 1000").contains("a guess for 3 components"));
    assert!(site.succeed("profile job.sql --rates 5000").contains("5,000"));
    assert!(site.succeed("explain job.sql --rate 1000").contains("The objective is feasible"));
    assert!(site.succeed("explain job.sql --rate 1e10").contains("The objective is not feasible"));

    let [file] = &sample_files(&site)[..] else { panic!("{:?}", sample_files(&site)) };
    let cut = fs::read(file).unwrap()[..100].to_vec();
    fs::write(file, &cut).unwrap();
    site.run("explain job.sql --rate 1000").assert_fails(0, &["are damaged", "set aside"]);
    assert_eq!(Vec::from_iter(sample_files(&site).iter().map(|it| fs::read(it).unwrap())), [cut]);
}

#[test]
fn stored_samples_of_every_version_are_read() {
    let site = site();
    for version in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/samples")).unwrap() {
        site.copy_in(&version.unwrap().path(), "samples");
        let told = site.succeed("explain job.sql --rate 5000 --set optimizer.samples=samples");
        assert!(told.contains(" of this query, the nearest at 5,000 rows/s"), "{told}");
        fs::remove_dir_all(site.path("samples")).unwrap();
    }
}

#[test]
fn a_job_runs_even_if_its_samples_cannot_be_kept() {
    let site = Site::empty();
    site.write("job.sql", "SELECT 1 + 1");
    let outcome = site.run("run job.sql --format csv --set optimizer.samples=job.sql/samples");
    assert_eq!(outcome.rows(), ["2"]);
    outcome.assert_fails(0, &["keeps no samples"]);
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    let site = site();
    for (settings, cause) in [
        ("optimizer.candidates=parallelism=1;gruop=2", "in configuration 2, 'gruop' is neither a component"),
        ("optimizer.candidates=4", "'4' is not NAME=VALUE"),
        ("optimizer.cpu-weight=NaN", "not a number from 0 to 1"),
        ("resources.min-cores=3 --set resources.max-cores=2", "'resources.min-cores' is more than"),
        ("topology.workers=3 --set resources.max-workers=2", "'topology.workers' is more than"),
    ] {
        site.run(&format!("explain job.sql --set {settings}")).assert_fails(2, &[cause]);
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_job_gives_workers_to_one_of_higher_priority_and_gets_them_back() {
    let cluster = Cluster::start(1, &["east", "west"]);
    let workers = |name: &str, count: usize| {
        cluster.wait_for_report(name, "its workers", |it| it["workers"].as_array().unwrap().len() == count)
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
