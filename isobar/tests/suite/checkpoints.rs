//! `isobar run --state-dir`.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use crate::harness::process::Process;
use crate::harness::services::Service;
use crate::harness::site::{AT_ONCE, SCRIPT, Site, committed, files_in};

const RUN: &str = "run job.sql --state-dir state";

fn in_progress(site: &mut Site, arguments: &str) -> Process {
    let process = site.listen(arguments);
    site.wait_for_progress();
    process
}

fn corrupt(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
}

fn newest_manifest(site: &Site) -> PathBuf {
    files_in(&site.path("state/manifests"))
        .into_iter()
        .rfind(|it| !it.to_string_lossy().contains('#'))
        .unwrap()
}

fn survives_kills_and_fences_an_older_copy(site: &mut Site, run: &str) {
    for settings in ["parallelism.default=3", "drill.rescale-interval=20ms"] {
        in_progress(site, &format!("{run} --set {settings}"));
    }
    let mut older = in_progress(site, run);
    let mut newer = in_progress(site, run);
    assert_eq!(older.wait_to_exit(), Some(1));
    newer.signal(Signal::SIGTERM);
    assert_eq!(newer.wait_to_exit(), Some(0));
    site.succeed(&format!("{run} {AT_ONCE}"));
    site.assert_output_is_exact();
    assert!(site.run(run).stderr.contains("has read all its input"));
    site.assert_output_is_exact();
}

#[test]
fn in_a_folder() {
    let mut site = Site::new();
    survives_kills_and_fences_an_older_copy(&mut site, RUN);
    assert_eq!(files_in(&site.path("state/manifests")).len(), 2);
    let kept = files_in(&site.path("state/state"));
    assert!(kept.len() < 10, "{kept:?}");
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn on_s3() {
    let ((_s3, variables), mut site) = (Service::s3(), Site::new());
    site.variables = variables;
    survives_kills_and_fences_an_older_copy(&mut site, "run job.sql --state-dir s3://jobs/flights");
}

#[test]
fn an_older_copy_that_wakes_up_commits_nothing() {
    let mut site = Site::new();
    let mut older = in_progress(&mut site, RUN);
    older.signal(Signal::SIGSTOP);
    site.succeed(&format!("{RUN} {AT_ONCE}"));
    let exact = committed(&site.path("out"));
    site.assert_output_is_exact();
    older.signal(Signal::SIGCONT);
    assert_eq!(older.wait_to_exit(), Some(1));
    assert!(older.log().contains("a newer copy of the job has taken over"), "{}", older.log());
    assert_eq!(committed(&site.path("out")), exact);
}

#[test]
fn a_corrupt_newest_checkpoint_is_passed_over_if_it_committed_nothing() {
    for damaged in ["manifest", "state"] {
        let mut site = Site::new();
        site.write(
            "job.sql",
            &SCRIPT.replace(
                "'format' = 'csv');",
                "'format' = 'csv', 'sink.rolling-policy.rollover-interval' = '1 h');",
            ),
        );
        in_progress(&mut site, RUN);
        let manifest = newest_manifest(&site);
        let stem = format!("/{}-", manifest.file_name().unwrap().to_string_lossy().trim_start_matches('0'));
        let state =
            files_in(&site.path("state/state")).into_iter().rfind(|it| it.to_string_lossy().contains(&stem));
        corrupt(&if damaged == "state" { state.unwrap() } else { manifest });
        let resumed = site.run(&format!("{RUN} {AT_ONCE}"));
        resumed.assert_fails(
            0,
            &["is damaged: its checksum does not match", "goes on from the checkpoint before"],
        );
        site.assert_output_is_exact();
    }
}

#[test]
fn a_corrupt_newest_checkpoint_is_refused_if_going_back_would_double_output() {
    let mut site = Site::new();
    // The only checkpoint after the claim is the last, which commits every row.
    let mut job = site.listen(&format!("{RUN} --set execution.checkpointing.interval=1h"));
    site.wait_for_report("job", "rows", |it| it["rows_in"].as_u64() > Some(0));
    job.signal(Signal::SIGTERM);
    job.wait_to_exit();
    let (manifest, output) = (newest_manifest(&site), committed(&site.path("out")));
    corrupt(&manifest);
    site.run(&format!("{RUN} {AT_ONCE}")).assert_fails(
        1,
        &[&format!("{} is damaged", manifest.file_name().unwrap().display()), "would write its rows twice"],
    );
    assert_eq!(committed(&site.path("out")), output);

    corrupt(&manifest);
    site.succeed(&format!("{RUN} {AT_ONCE}"));
    site.assert_output_is_exact();
    files_in(&site.path("state/manifests")).iter().for_each(|file| corrupt(file));
    site.run(RUN).assert_fails(1, &["no checkpoint can be read"]);
}

#[test]
fn a_changed_input_or_script_is_refused_with_what_to_do() {
    let mut site = Site::new();
    in_progress(&mut site, RUN);
    site.write("other.sql", &SCRIPT.replace("SUM(id)", "MAX(id)"));
    site.run("run other.sql --state-dir state")
        .assert_fails(2, &["no use for the state of window-1", "--drop-state"]);

    let inputs = ["in/a.csv", "in/b.csv"].map(|name| (name, fs::read_to_string(site.path(name)).unwrap()));
    inputs.iter().for_each(|(name, text)| site.write(name, &text.replace("2013", "2014")));
    site.run(RUN).assert_fails(1, &["has changed since the job read up to its line"]);
    inputs.iter().for_each(|(name, text)| site.write(name, text));
    site.succeed(&format!("{RUN} {AT_ONCE}"));
    site.assert_output_is_exact();
}

#[test]
fn health_routes_need_no_token() {
    let mut site = Site::new();
    site.set("ISOBAR_TOKEN", "only-for-tests");
    let job = in_progress(&mut site, RUN);
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let status = |route| client.get(format!("{}{route}", job.url())).send().unwrap().status().as_u16();
    assert_eq!(["/healthz", "/readyz", "/api/v1/jobs"].map(status), [200, 200, 401]);
}
