//! After each fault of a real cluster, the committed output is that of an undisturbed run.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use nix::sys::signal::Signal;

use crate::harness::cluster::{Cluster, TWO_WORKERS};
use crate::harness::process::{Process, is_alive, signal, wait_until};
use crate::harness::workspace::{SCRIPT, Workspace, assert_is_exact, files_in, is_hidden};

fn running_cluster(nimbuses: usize, settings: &str) -> Cluster {
    let cluster = Cluster::start(nimbuses, &["east", "west"]);
    cluster.succeed(&format!("submit job.sql {settings}"));
    cluster.wait_for_progress();
    cluster
}

/// Starts a move to a second worker, which cannot end while the store is frozen.
fn begin_migration(cluster: &Cluster) -> Process {
    cluster.store.process.as_ref().unwrap().signal(Signal::SIGSTOP);
    let rescale = cluster.workspace.start("rescale job window-1=2 --workers 2");
    cluster.nimbuses[0].wait_for_log("placed the tasks on 2 workers");
    rescale
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn each_worker_is_killed() {
    let cluster = running_cluster(1, TWO_WORKERS);
    for supervisor in &cluster.supervisors {
        let restarts = cluster.wait_for_progress()["restarts"].as_u64();
        signal(supervisor.children()[0], Signal::SIGKILL);
        cluster.wait_for_report("job", "a restart", |report| report["restarts"].as_u64() > restarts);
    }
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_supervisor_is_killed_and_leaves_no_orphan() {
    let mut cluster = running_cluster(1, TWO_WORKERS);
    let orphan = cluster.supervisors[0].children()[0];
    signal(orphan, Signal::SIGSTOP);
    cluster.supervisors.remove(0);
    wait_until("the orphan to end", || !is_alive(orphan));
    cluster.wait_for_report("job", "two workers on west", |report| {
        report["workers"][0]["supervisor"] == "west" && report["workers"][1]["supervisor"] == "west"
    });
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn the_leader_is_killed_and_a_standby_takes_over() {
    let mut cluster = running_cluster(2, TWO_WORKERS);
    cluster.take_leader();
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn rows_flow_while_nobody_leads_and_the_next_leader_keeps_the_worker() {
    let mut cluster = running_cluster(1, "");
    let workers = cluster.workers();
    let output = cluster.path("out");
    let uncommitted = || {
        files_in(&output)
            .iter()
            .filter(|file| is_hidden(file))
            .flat_map(fs::metadata)
            .map(|metadata| metadata.len())
            .sum::<u64>()
    };
    cluster.take_leader();
    let before = uncommitted();
    wait_until("more rows", || uncommitted() > before + 10_000);
    cluster.add_nimbus();
    cluster.wait_for_progress();
    assert_eq!(cluster.workers(), workers);
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn the_leader_is_frozen_past_its_session_and_then_woken() {
    let mut cluster = running_cluster(2, TWO_WORKERS);
    let frozen = cluster.take_leader();
    frozen.signal(Signal::SIGSTOP);
    cluster.nimbuses[0].wait_for_log("This nimbus leads");
    cluster.workspace.set("ISOBAR_SERVER", cluster.nimbuses[0].url());
    cluster.wait_for_progress();
    frozen.signal(Signal::SIGCONT);
    frozen.wait_for_log("This nimbus no longer leads");
    // It now stands by, and sends clients on.
    cluster.workspace.set("ISOBAR_SERVER", frozen.url());
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn zookeeper_is_restarted_at_once_and_after_a_worker_has_died_without_it() {
    let mut cluster = running_cluster(2, TWO_WORKERS);
    cluster.zookeeper.restart();
    cluster.wait_for_progress();
    cluster.zookeeper.process = None;
    signal(cluster.workers()[0], Signal::SIGKILL);
    wait_until("a session to end", || {
        cluster.nimbuses.iter().any(|nimbus| nimbus.log().contains("no longer leads"))
    });
    cluster.zookeeper.restart();
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn the_store_is_killed_during_a_migration() {
    let mut cluster = running_cluster(1, "");
    let mut rescale = begin_migration(&cluster);
    cluster.store.process = None;
    assert_eq!(rescale.wait_to_exit(), Some(0));
    assert!(cluster.nimbuses[0].wait_for_log("Recovering now, because").contains("the state store at"));
    assert_eq!(cluster.wait_for_progress()["workers"].as_array().unwrap().len(), 2);
    cluster.store.restart();
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_worker_is_killed_during_a_migration() {
    let cluster = running_cluster(1, "");
    let first_worker = cluster.workers()[0];
    let mut rescale = begin_migration(&cluster);
    signal(first_worker, Signal::SIGKILL);
    cluster.store.process.as_ref().unwrap().signal(Signal::SIGCONT);
    assert_eq!(rescale.wait_to_exit(), Some(0));
    assert_eq!(cluster.wait_for_progress()["restarts"], 1);
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs user namespaces, which scripts/test looks for"]
fn a_full_disk_is_waited_out() {
    let mut workspace = Workspace::new();
    workspace.write("job.sql", &SCRIPT.replace("'out/", "'disk/out/"));
    let mount = r#"mkdir disk && mount -t tmpfs -o size=24m small disk && exec "$0" "$@""#;
    let server = workspace.start_under(
        &["unshare", "--map-root-user", "--mount", "sh", "-c", mount],
        "serve --state-dir disk/state --listen 127.0.0.1:0",
    );
    workspace.set("ISOBAR_SERVER", server.url());
    workspace.succeed(&format!("submit job.sql {TWO_WORKERS}"));
    workspace.wait_for_progress();

    let disk = PathBuf::from(format!("/proc/{}/cwd/disk", server.id()));
    let mut filler = File::create(disk.join("filler")).unwrap();
    wait_until("the job to meet the full disk", || {
        assert_eq!(io::copy(&mut io::repeat(0), &mut filler).unwrap_err().kind(), io::ErrorKind::StorageFull);
        workspace.json("status job")["error"]
            .as_str()
            .is_some_and(|error| error.contains("No space left on device"))
    });
    filler.set_len(0).unwrap();
    workspace.finish();
    assert_is_exact(&disk.join("out"));
}
