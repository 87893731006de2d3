//! What earlier releases stored, in the middle of a job with every kind of state. These files never change.

mod jobs;

use std::fs;
use std::path::Path;

use crate::harness::workspace::{FULL_SPEED, Workspace, committed};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state");

pub fn fixture(version: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.copy_in(&Path::new(FIXTURES).join(version), "");
    workspace
}

/// Going on from each version's state must end as a run from the start does.
fn assert_all_versions_resume(resume: impl Fn(&mut Workspace)) {
    for version in fs::read_dir(FIXTURES).unwrap() {
        let version = version.unwrap().file_name().into_string().unwrap();
        let mut workspace = fixture(&version);
        let from_the_start = fixture(&version);
        resume(&mut workspace);
        fs::remove_dir_all(from_the_start.path("out")).unwrap();
        from_the_start.succeed(&format!("run job.sql {FULL_SPEED}"));
        assert_eq!(
            committed(&workspace.path("out")),
            committed(&from_the_start.path("out")),
            "version {version}"
        );
    }
}

#[test]
fn savepoints() {
    assert_all_versions_resume(|workspace| {
        workspace.succeed(&format!("run job.sql {FULL_SPEED} --state-dir own --from-savepoint savepoint"));
    });
}

#[test]
fn state_folders_of_a_server() {
    assert_all_versions_resume(|workspace| {
        let _server = workspace.listen("serve --state-dir state");
        workspace.wait_for_report("job", "the job to go on", |report| report["state"] == "running");
        assert_eq!(workspace.json("status ended")["rows_out"], 1);
        workspace.succeed(&format!("update job job.sql {FULL_SPEED}"));
        workspace.wait_for_report("job", "the end", |report| report["state"] == "finished");
    });
}
