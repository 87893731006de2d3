//! What a server keeps of a job until it is told to forget: its checkpoints, and the choices made for it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::process::wait_until;
use crate::harness::workspace::{FULL_SPEED, SCRIPT, Workspace, files, files_in};

const SERVE: &str = "serve --state-dir state";

#[test]
fn only_forget_and_replace_delete_checkpoints() {
    let mut workspace = Workspace::new();
    let _server = workspace.listen(SERVE);
    let checkpoints = |workspace: &Workspace| workspace.path("state/checkpoints").read_dir().unwrap().count();
    workspace.succeed("submit job.sql");
    workspace.wait_for_progress();
    workspace.run("forget job").assert_fails(2, &["stop or kill it first"]);
    for ending in ["stop job", "kill job"] {
        workspace.succeed(ending);
        workspace.succeed("kill job");
        workspace.run("submit job.sql").assert_fails(2, &["isobar update", "--replace"]);
        workspace.succeed("update job job.sql");
        workspace.wait_for_progress();
    }
    workspace.finish();
    workspace.assert_output_is_exact();

    // A finished job has nothing to go on from.
    workspace.succeed("submit job.sql");
    workspace.succeed("stop job");
    workspace.succeed(&format!("submit job.sql --replace {FULL_SPEED}"));
    workspace.wait_for_report("job", "the end", |report| report["state"] == "finished");
    assert_eq!(checkpoints(&workspace), 1);
    workspace.succeed("forget job");
    workspace.run("status job").assert_fails(2, &["there is no job"]);
    assert_eq!(checkpoints(&workspace), 0);
}

#[test]
fn a_failed_job_is_not_submitted_over() {
    let mut workspace = Workspace::empty();
    let _server = workspace.listen(SERVE);
    workspace.write("in.csv", "1\nx\n");
    workspace.write(
        "job.sql",
        &format!("CREATE TABLE t (n INT) WITH ({}); SELECT * FROM t", files("in.csv", "csv")),
    );
    workspace.run("submit job.sql");
    workspace.wait_for_report("job", "the failure", |report| report["state"] == "failed");
    workspace.run("submit job.sql").assert_fails(2, &["has failed", "isobar update"]);
}

#[test]
fn an_update_keeps_earlier_choices_until_they_are_reset_or_changed() {
    let mut workspace = Workspace::new();
    workspace.write("job.sql", &SCRIPT.replace("SET 'optimizer.policy' = 'off';", ""));
    let server = workspace.listen(SERVE);
    workspace.succeed("submit job.sql --set table.local-time-zone=Asia/Tokyo --set batch.rows=50");
    workspace.succeed("rescale job window-1=3 --workers 2");
    workspace.succeed("freeze job");
    drop(server);
    let _server = workspace.listen(SERVE);
    workspace.wait_for_progress();

    let sizes = |report: Value| {
        let window = report["components"]
            .as_array()
            .unwrap()
            .iter()
            .find(|component| component["id"] == "window-1")
            .unwrap();
        json!([window["executors"], report["workers"].as_array().unwrap().len()])
    };
    let printed = workspace.succeed("update job job.sql");
    for kept in
        ["table.local-time-zone", "Asia/Tokyo", "batch.rows", "executors.window-1", "workers", "frozen"]
    {
        assert!(printed.contains(kept), "{printed}");
    }
    assert_eq!(sizes(workspace.wait_for_progress()), json!([3, 2]));

    workspace.append("job.sql", "SET 'batch.rows' = '60';");
    let printed = workspace.succeed("update job job.sql --reset frozen --reset workers");
    assert!(
        printed.contains("Asia/Tokyo")
            && !["batch.rows", "frozen", "workers"].iter().any(|setting| printed.contains(setting)),
        "{printed}"
    );
    workspace.run("update job job.sql --reset fozen").assert_fails(2, &["there is no 'fozen' to reset"]);
    workspace.succeed("rescale job --workers auto");
    workspace.finish();
    workspace.assert_output_is_exact();
}

#[test]
fn what_is_stored_is_private_to_its_user() {
    let mut workspace = Workspace::new();
    workspace.succeed(&format!("run job.sql --state-dir own {FULL_SPEED}"));
    let _server = workspace.listen(SERVE);
    workspace.succeed("submit job.sql");
    workspace.wait_for_progress();
    workspace.succeed("stop job");
    // The server may still be writing. Until a file gets its mode, its folder keeps it private.
    wait_until("every stored file to be private", || {
        let stored = [files_in(&workspace.path("own")), files_in(&workspace.path("state"))].concat();
        let filled = stored.iter().filter_map(|file| file.metadata().ok()).filter(|file| file.len() > 0);
        let modes = Vec::from_iter(filled.map(|file| file.permissions().mode()));
        modes.len() > 5 && modes.iter().all(|mode| mode & 0o077 == 0)
    });
    for folder in ["own", "state/history"] {
        assert_eq!(workspace.path(folder).metadata().unwrap().permissions().mode() & 0o077, 0, "{folder}");
    }
}
