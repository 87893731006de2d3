//! What earlier releases stored, in the middle of a job with every kind of state. These files never change.

mod jobs;

use std::fs;
use std::path::Path;

use crate::harness::site::{AT_ONCE, Site, committed};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state");

pub fn fixture(version: &str) -> Site {
    let site = Site::empty();
    site.copy_in(&Path::new(FIXTURES).join(version), "");
    site
}

/// Going on from each version's state must end as a run from the start does.
fn assert_all_versions_resume(resume: impl Fn(&mut Site)) {
    for version in fs::read_dir(FIXTURES).unwrap() {
        let version = version.unwrap().file_name().into_string().unwrap();
        let (mut site, afresh) = (fixture(&version), fixture(&version));
        resume(&mut site);
        fs::remove_dir_all(afresh.path("out")).unwrap();
        afresh.succeed(&format!("run job.sql {AT_ONCE}"));
        assert_eq!(committed(&site.path("out")), committed(&afresh.path("out")), "version {version}");
    }
}

#[test]
fn savepoints() {
    assert_all_versions_resume(|site| {
        site.succeed(&format!("run job.sql {AT_ONCE} --state-dir own --from-savepoint savepoint"));
    });
}

#[test]
fn state_folders_of_a_server() {
    assert_all_versions_resume(|site| {
        let _server = site.listen("serve --state-dir state");
        site.wait_for_report("job", "the job to go on", |it| it["state"] == "running");
        assert_eq!(site.json("status ended")["rows_out"], 1);
        site.succeed(&format!("update job job.sql {AT_ONCE}"));
        site.wait_for_report("job", "the end", |it| it["state"] == "finished");
    });
}
