//! `isobar run --state-dir`.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use crate::harness::process::Process;
use crate::harness::services::Service;
use crate::harness::workspace::{FULL_SPEED, SCRIPT, Workspace, committed, files_in};

const RUN: &str = "run job.sql --state-dir state";

fn start_and_wait_for_progress(workspace: &mut Workspace, arguments: &str) -> Process {
    let process = workspace.listen(arguments);
    workspace.wait_for_progress();
    process
}

fn corrupt(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
}

fn newest_manifest(workspace: &Workspace) -> PathBuf {
    files_in(&workspace.path("state/manifests"))
        .into_iter()
        .rfind(|file| !file.to_string_lossy().contains('#'))
        .unwrap()
}

fn survives_kills_and_fences_an_older_copy(workspace: &mut Workspace, run: &str) {
    for settings in ["parallelism.default=3", "drill.rescale-interval=20ms"] {
        start_and_wait_for_progress(workspace, &format!("{run} --set {settings}"));
    }
    let mut older = start_and_wait_for_progress(workspace, run);
    let mut newer = start_and_wait_for_progress(workspace, run);
    assert_eq!(older.wait_to_exit(), Some(1));
    newer.signal(Signal::SIGTERM);
    assert_eq!(newer.wait_to_exit(), Some(0));
    workspace.succeed(&format!("{run} {FULL_SPEED}"));
    workspace.assert_output_is_exact();
    assert!(workspace.run(run).stderr.contains("has read all its input"));
    workspace.assert_output_is_exact();
}

#[test]
fn in_a_folder() {
    let mut workspace = Workspace::new();
    survives_kills_and_fences_an_older_copy(&mut workspace, RUN);
    assert_eq!(files_in(&workspace.path("state/manifests")).len(), 2);
    let kept = files_in(&workspace.path("state/state"));
    assert!(kept.len() < 10, "{kept:?}");
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn on_s3() {
    let (_s3, variables) = Service::s3();
    let mut workspace = Workspace::new();
    workspace.variables = variables;
    survives_kills_and_fences_an_older_copy(&mut workspace, "run job.sql --state-dir s3://jobs/flights");
}

#[test]
fn an_older_copy_that_wakes_up_commits_nothing() {
    let mut workspace = Workspace::new();
    let mut older = start_and_wait_for_progress(&mut workspace, RUN);
    older.signal(Signal::SIGSTOP);
    workspace.succeed(&format!("{RUN} {FULL_SPEED}"));
    let exact = committed(&workspace.path("out"));
    workspace.assert_output_is_exact();
    older.signal(Signal::SIGCONT);
    assert_eq!(older.wait_to_exit(), Some(1));
    assert!(older.log().contains("a newer copy of the job has taken over"), "{}", older.log());
    assert_eq!(committed(&workspace.path("out")), exact);
}

#[test]
fn a_corrupt_newest_checkpoint_is_passed_over_if_it_committed_nothing() {
    for damaged in ["manifest", "state"] {
        let mut workspace = Workspace::new();
        workspace.write(
            "job.sql",
            &SCRIPT.replace(
                "'format' = 'csv');",
                "'format' = 'csv', 'sink.rolling-policy.rollover-interval' = '1 h');",
            ),
        );
        start_and_wait_for_progress(&mut workspace, RUN);
        let manifest = newest_manifest(&workspace);
        let stem = format!("/{}-", manifest.file_name().unwrap().to_string_lossy().trim_start_matches('0'));
        let state = files_in(&workspace.path("state/state"))
            .into_iter()
            .rfind(|file| file.to_string_lossy().contains(&stem));
        corrupt(&if damaged == "state" { state.unwrap() } else { manifest });
        let resumed = workspace.run(&format!("{RUN} {FULL_SPEED}"));
        resumed.assert_fails(
            0,
            &["is damaged: its checksum does not match", "goes on from the checkpoint before"],
        );
        workspace.assert_output_is_exact();
    }
}

#[test]
fn a_corrupt_newest_checkpoint_is_refused_if_going_back_would_double_output() {
    let mut workspace = Workspace::new();
    // The only checkpoint after the claim is the last, which commits every row.
    let mut job = workspace.listen(&format!("{RUN} --set execution.checkpointing.interval=1h"));
    workspace.wait_for_report("job", "rows", |report| report["rows_in"].as_u64() > Some(0));
    job.signal(Signal::SIGTERM);
    job.wait_to_exit();
    let manifest = newest_manifest(&workspace);
    let output = committed(&workspace.path("out"));
    corrupt(&manifest);
    workspace.run(&format!("{RUN} {FULL_SPEED}")).assert_fails(
        1,
        &[&format!("{} is damaged", manifest.file_name().unwrap().display()), "would write its rows twice"],
    );
    assert_eq!(committed(&workspace.path("out")), output);

    corrupt(&manifest);
    workspace.succeed(&format!("{RUN} {FULL_SPEED}"));
    workspace.assert_output_is_exact();
    for file in files_in(&workspace.path("state/manifests")) {
        corrupt(&file);
    }
    workspace.run(RUN).assert_fails(1, &["no checkpoint can be read"]);
}

#[test]
fn a_changed_input_or_script_is_refused_with_what_to_do() {
    let mut workspace = Workspace::new();
    start_and_wait_for_progress(&mut workspace, RUN);
    workspace.write("other.sql", &SCRIPT.replace("SUM(id)", "MAX(id)"));
    workspace
        .run("run other.sql --state-dir state")
        .assert_fails(2, &["no use for the state of window-1", "--drop-state"]);

    let inputs =
        ["in/a.csv", "in/b.csv"].map(|name| (name, fs::read_to_string(workspace.path(name)).unwrap()));
    for (name, text) in &inputs {
        workspace.write(name, &text.replace("2013", "2014"));
    }
    workspace.run(RUN).assert_fails(1, &["has changed since the job read up to its line"]);
    for (name, text) in &inputs {
        workspace.write(name, text);
    }
    workspace.succeed(&format!("{RUN} {FULL_SPEED}"));
    workspace.assert_output_is_exact();
}

#[test]
fn health_routes_need_no_token() {
    let mut workspace = Workspace::new();
    workspace.set("ISOBAR_TOKEN", "only-for-tests");
    let job = start_and_wait_for_progress(&mut workspace, RUN);
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let status = |route| client.get(format!("{}{route}", job.url())).send().unwrap().status().as_u16();
    assert_eq!(["/healthz", "/readyz", "/api/v1/jobs"].map(status), [200, 200, 401]);
}
