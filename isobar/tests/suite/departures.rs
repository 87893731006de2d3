//! Nimbuses and supervisors that are told to stop, as in an eviction or an upgrade.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use isobar_coordination::{NimbusAddress, Security, ZooKeeper, wire};
use nix::sys::signal::Signal;

use crate::harness::cluster::{Cluster, TWO_WORKERS};
use crate::harness::process::{Process, wait_until};
use crate::harness::services::{LOOPBACK, free_port};

/// Returns its log.
fn stop(mut process: Process) -> String {
    process.signal(Signal::SIGTERM);
    assert_eq!(process.wait_to_exit(), Some(0));
    process.log()
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn every_process_is_restarted_in_turn_and_no_job_recovers() {
    let names = ["east", "west", "north"];
    let mut cluster = Cluster::start(2, &names);
    cluster.succeed(&format!("submit job.sql {TWO_WORKERS}"));
    for name in names {
        cluster.wait_for_progress();
        let log = stop(cluster.supervisors.remove(0));
        assert!(!log.contains("grace period is over"), "{log}");
        cluster.add_supervisor(name);
        cluster.wait_for_supervisors(3);
    }
    for _ in 0..2 {
        let report = cluster.wait_for_progress();
        assert!(report["restarts"] == 0 && report["workers"].as_array().unwrap().len() == 2, "{report}");
        let log = stop(cluster.take_leader());
        assert!(!log.contains("Recovering") && !log.contains("at a checkpoint"), "{log}");
        cluster.add_nimbus();
    }
    assert_eq!(cluster.wait_for_progress()["restarts"], 0);
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn work_with_no_other_place_stops_at_a_checkpoint_and_waits() {
    let mut cluster = Cluster::start(1, &["east", "west"]);
    cluster.succeed("submit job.sql --set topology.pin.totals=east");
    // First the pin holds it, and then there is no supervisor at all.
    for gone in [1, 2] {
        cluster.wait_for_progress();
        for _ in 0..gone {
            let log = stop(
                cluster.supervisors.pop_if(|_| gone == 2).unwrap_or_else(|| cluster.supervisors.remove(0)),
            );
            assert!(!log.contains("grace period is over"), "{log}");
        }
        let report = cluster.wait_for_report("job", "the wait", |report| report["state"] == "recovering");
        assert_eq!(report["restarts"], 0, "{report}");
        cluster.add_supervisor("east");
    }
    assert_eq!(
        cluster.nimbuses[0].log().matches("Stopping at a checkpoint, because east is leaving").count(),
        2
    );
    cluster.wait_for_progress();
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_supervisor_waits_for_a_leader_only_within_its_grace_period() {
    let mut cluster = Cluster::start(1, &[]);
    let hasty =
        cluster.workspace.start(&(cluster.supervisor_arguments("hasty", LOOPBACK) + " --grace-period 1s"));
    cluster.wait_for_supervisors(1);
    cluster.succeed("submit job.sql");
    cluster.wait_for_progress();
    drop(cluster.take_leader());
    assert!(stop(hasty).contains("The grace period is over"));
    cluster.add_supervisor("east");
    cluster.add_nimbus();
    cluster.wait_for_progress();
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn jobs_stop_at_a_checkpoint_for_a_leader_of_another_release() {
    let mut cluster = Cluster::start(1, &["east"]);
    cluster.succeed("submit job.sql");
    cluster.wait_for_progress();
    let zookeeper = ZooKeeper {
        hosts: cluster.zookeeper.address.clone(),
        credentials: None,
        session_timeout: Duration::from_secs(3),
        security: Security::default(),
    };
    let nowhere = format!("{LOOPBACK}:{}", free_port());
    let later =
        NimbusAddress { url: format!("http://{nowhere}"), control: nowhere, version: wire::VERSION + 1 };
    let standby = std::thread::spawn(move || zookeeper.lead(&later).map(drop));
    cluster.wait_for_progress();

    assert!(stop(cluster.take_leader()).contains("The next leader is of another release"));
    standby.join().unwrap().unwrap();
    wait_until("the workers to end", || cluster.workers().is_empty());
    cluster.add_nimbus();
    cluster.wait_for_progress();
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_supervisor_of_the_first_release_loses_its_workers_and_gets_no_more() {
    let mut cluster = Cluster::start(0, &[]);
    let port = free_port();
    cluster.add_nimbus_with(&format!("--control-port {port}"));
    cluster.wait_for_supervisors(0);

    let mut socket = TcpStream::connect((LOOPBACK, port)).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut exchange = |frame: &[u8]| {
        socket.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).unwrap();
        let mut answer = Vec::new();
        // A heartbeat is empty.
        while answer.is_empty() {
            let mut length = [0; 4];
            socket.read_exact(&mut length).unwrap();
            answer.resize(u32::from_be_bytes(length) as usize, 0);
            socket.read_exact(&mut answer).unwrap();
        }
        answer
    };
    assert_eq!(exchange(br#"{"version":1,"token":"only-for-tests","subject":"old"}"#), br#"{"Ok":null}"#);
    // Its hello lists worker 7.1 of a job, and the answer kills that.
    assert_eq!(exchange(b"\x00\x03old\x02\x04\x80\x08\x01\x03job\x07\x01\x03a:1"), b"\x01\x03job\x07\x01");
    assert_eq!(cluster.json("supervisors")[0]["status"], "incompatible");
    assert!(cluster.succeed("submit job.sql").contains("no supervisor has a free slot"));
}
