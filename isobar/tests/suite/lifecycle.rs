//! What a server keeps of a job until it is told to forget: its checkpoints, and the choices made for it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::site::{AT_ONCE, SCRIPT, Site, files, files_in};

const SERVE: &str = "serve --state-dir state";

#[test]
fn only_forget_and_replace_delete_checkpoints() {
    let mut site = Site::new();
    let _server = site.listen(SERVE);
    let checkpoints = |site: &Site| site.path("state/checkpoints").read_dir().unwrap().count();
    site.succeed("submit job.sql");
    site.wait_for_progress();
    site.run("forget job").assert_fails(2, &["stop or kill it first"]);
    for ending in ["stop job", "kill job"] {
        site.succeed(ending);
        site.succeed("kill job");
        site.run("submit job.sql").assert_fails(2, &["isobar update", "--replace"]);
        site.succeed("update job job.sql");
        site.wait_for_progress();
    }
    site.finish();
    site.assert_output_is_exact();

    // A finished job has nothing to go on from.
    site.succeed("submit job.sql");
    site.succeed("stop job");
    site.succeed(&format!("submit job.sql --replace {AT_ONCE}"));
    site.wait_for_report("job", "the end", |it| it["state"] == "finished");
    assert_eq!(checkpoints(&site), 1);
    site.succeed("forget job");
    site.run("status job").assert_fails(2, &["there is no job"]);
    assert_eq!(checkpoints(&site), 0);
}

#[test]
fn a_failed_job_is_not_submitted_over() {
    let mut site = Site::empty();
    let _server = site.listen(SERVE);
    site.write("in.csv", "1\nx\n");
    site.write(
        "job.sql",
        &format!("CREATE TABLE t (n INT) WITH ({}); SELECT * FROM t", files("in.csv", "csv")),
    );
    site.run("submit job.sql");
    site.wait_for_report("job", "the failure", |it| it["state"] == "failed");
    site.run("submit job.sql").assert_fails(2, &["has failed", "isobar update"]);
}

#[test]
fn an_update_keeps_earlier_choices_until_they_are_reset_or_changed() {
    let mut site = Site::new();
    site.write("job.sql", &SCRIPT.replace("SET 'optimizer.policy' = 'off';", ""));
    let server = site.listen(SERVE);
    site.succeed("submit job.sql --set table.local-time-zone=Asia/Tokyo --set batch.rows=50");
    site.succeed("rescale job window-1=3 --workers 2");
    site.succeed("freeze job");
    drop(server);
    let _server = site.listen(SERVE);
    site.wait_for_progress();

    let sizes = |report: Value| {
        let window =
            report["components"].as_array().unwrap().iter().find(|it| it["id"] == "window-1").unwrap();
        json!([window["executors"], report["workers"].as_array().unwrap().len()])
    };
    let told = site.succeed("update job job.sql");
    for kept in
        ["table.local-time-zone", "Asia/Tokyo", "batch.rows", "executors.window-1", "workers", "frozen"]
    {
        assert!(told.contains(kept), "{told}");
    }
    assert_eq!(sizes(site.wait_for_progress()), json!([3, 2]));

    site.append("job.sql", "SET 'batch.rows' = '60';");
    let told = site.succeed("update job job.sql --reset frozen --reset workers");
    assert!(
        told.contains("Asia/Tokyo")
            && !["batch.rows", "frozen", "workers"].iter().any(|it| told.contains(it)),
        "{told}"
    );
    site.run("update job job.sql --reset fozen").assert_fails(2, &["there is no 'fozen' to reset"]);
    site.succeed("rescale job --workers auto");
    site.finish();
    site.assert_output_is_exact();
}

#[test]
fn what_is_stored_is_private_to_its_user() {
    let mut site = Site::new();
    site.succeed(&format!("run job.sql --state-dir own {AT_ONCE}"));
    let _server = site.listen(SERVE);
    site.succeed("submit job.sql");
    site.wait_for_progress();
    site.succeed("stop job");
    let stored = [files_in(&site.path("own")), files_in(&site.path("state"))].concat();
    let filled = Vec::from_iter(stored.iter().filter(|file| file.metadata().unwrap().len() > 0));
    assert!(filled.len() > 5);
    for file in filled {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", file.display());
    }
}
