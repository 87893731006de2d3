//! The long runs of `scripts/chaos`.

use std::process::Command;

use nix::sys::signal::Signal;
use rand::prelude::*;

use crate::capture;
use crate::harness::cluster::Cluster;
use crate::harness::lake::Lake;
use crate::harness::process::{Process, signal, wait_until};

const KILLS: usize = 200;
const CAPTURE_KILLS: usize = 50;

#[test]
#[ignore = "takes minutes; scripts/chaos runs it"]
fn captured_tables_through_kills() {
    capture::join_postgresql_into_iceberg(CAPTURE_KILLS, Lake::on_s3());
    capture::copy_mysql_to_postgresql(CAPTURE_KILLS);
}

#[test]
#[ignore = "takes minutes; scripts/chaos runs it"]
fn random_kills() {
    let seed = std::env::var("ISOBAR_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut random = StdRng::seed_from_u64(seed);
    let mut cluster = Cluster::start(2, &["s0", "s1", "s2"]);
    cluster.succeed(
        "submit job.sql --set topology.workers=3 --set drill.rescale-interval=100ms --set source.rate=40",
    );
    for kill in 0..KILLS {
        // The drill moves the source's splits and resizes the sinks, one of which has files open over checkpoints.
        // Most kills find the job working, at any point of a step or a checkpoint. The others find it recovering.
        if kill % 4 != 3 {
            let seen =
                cluster.wait_for_report("job", "the job to run", |report| report["state"] == "running");
            let wanted = seen["rows_in"].as_u64().unwrap() + random.random_range(0..40);
            cluster.wait_for_report("job", "rows", |report| report["rows_in"].as_u64() >= Some(wanted));
        }
        let victim = match random.random_range(0..20) {
            0..10 => {
                wait_until("a worker", || {
                    let Some(worker) = cluster.workers().choose(&mut random).copied() else { return false };
                    signal(worker, Signal::SIGKILL);
                    true
                });
                "a worker"
            }
            10..14 => {
                cluster.supervisors.remove(random.random_range(0..3));
                cluster.add_supervisor(&format!("s{}", kill + 3));
                "a supervisor"
            }
            14..17 => {
                cluster.take_leader();
                cluster.add_nimbus();
                "the leader"
            }
            17..19 => {
                cluster.store.restart();
                "the store"
            }
            _ => {
                cluster.zookeeper.restart();
                "ZooKeeper"
            }
        };
        println!("{}: killed {victim}", kill + 1);
    }
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs a network namespace of its own; scripts/chaos runs it"]
fn a_supervisor_is_cut_off_while_it_can_still_write() {
    assert!(
        std::env::var_os("ISOBAR_OWN_NETWORK").is_some(),
        "this test changes the network, so only scripts/chaos may run it"
    );
    let shell = |script: &str| {
        assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}")
    };
    let folder = tempfile::tempdir().unwrap();
    let namespace = Process::start(
        Command::new("unshare").args(["--net", "sh", "-c", "echo made it; exec sleep infinity"]),
        folder.path(),
    );
    namespace.wait_for_log("made");
    let enter = format!("nsenter --target {} --net", namespace.id());
    shell(&format!(
        "ip link add near type veth peer name far netns {}; ip address add 10.7.0.1/24 dev near; ip link set near up
         {enter} sh -ec 'ip link set lo up; ip address add 10.7.0.2/24 dev far; ip link set far up'",
        namespace.id()
    ));

    let mut cluster = Cluster::start_on("10.7.0.1", 1, &[]);
    let far = cluster
        .start_under(&Vec::from_iter(enter.split(' ')), &cluster.supervisor_arguments("far", "10.7.0.2"));
    cluster.supervisors.push(far);
    cluster.wait_for_supervisors(1);
    cluster.succeed("submit job.sql");
    cluster.add_supervisor("near");
    cluster.wait_for_supervisors(2);
    // First the whole job is cut off, and goes on writing. Then one half of it is cut off from the other.
    for rescale in ["window-1=1", "window-1=2 --workers 2"] {
        cluster.succeed(&format!("rescale job {rescale}"));
        let before = cluster.wait_for_progress();
        assert!(before["workers"].to_string().contains("far"), "{before}");
        shell(&format!("{enter} ip link set far down"));
        cluster.wait_for_report("job", "a restart", |report| {
            report["restarts"].as_u64() > before["restarts"].as_u64()
        });
        assert!(!cluster.wait_for_progress()["workers"].to_string().contains("far"));
        shell(&format!("{enter} ip link set far up"));
        cluster.wait_for_supervisors(2);
        wait_until("the stranded worker to be ended", || cluster.supervisors[0].children().is_empty());
    }
    cluster.finish_exactly();
}
