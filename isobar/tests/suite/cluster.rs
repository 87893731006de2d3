//! A cluster in good health: moving work between workers and between machines.

use serde_json::Value;

use crate::harness::cluster::Cluster;
use crate::harness::process::wait_until;
use crate::harness::services::{LOOPBACK, Service, free_port};

/// The supervisor of each of a component's tasks.
fn supervisors_of(report: &Value, component: &str) -> Vec<String> {
    let find = |list: &str, id: &Value| {
        report[list].as_array().unwrap().iter().find(|entry| entry["id"] == *id).unwrap().clone()
    };
    let tasks = find("components", &component.into())["tasks"].as_array().unwrap().clone();
    tasks
        .iter()
        .map(|task| find("workers", &task["worker"])["supervisor"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn workers_come_and_go_without_a_restart_and_their_state_goes_through_the_store() {
    let cluster = Cluster::start(1, &["east", "west"]);
    cluster.succeed("submit job.sql");
    cluster.wait_for_progress();
    let first = cluster.workers();

    let grown = cluster.json("rescale job window-1=4 --workers 2");
    assert_eq!(
        supervisors_of(&grown, "window-1").iter().filter(|supervisor| *supervisor == "east").count(),
        2
    );
    assert!(cluster.query_store::<redis::InfoDict>("INFO").get::<u64>("keyspace_hits") > Some(0));
    assert!(grown["reconfigurations"][0]["moved_bytes"].as_u64() > Some(0));
    let crowded = cluster.run("rescale job window-1=9 --workers 9");
    assert!(crowded.stderr.contains("There are slots for 4 of the 9 workers"), "{crowded:?}");
    cluster.wait_for_progress();

    let shrunk = cluster.json("rescale job window-1=1 --workers 1");
    assert_eq!((&shrunk["restarts"], shrunk["workers"].as_array().unwrap().len()), (&0.into(), 1));
    wait_until("only the first worker to be left", || cluster.workers() == first);
    assert_eq!(cluster.query_store::<usize>("DBSIZE"), 0);
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_drained_supervisor_gives_up_all_but_what_is_pinned_to_it() {
    let cluster = Cluster::start(1, &["east", "west"]);
    cluster.succeed("submit job.sql");
    let original = supervisors_of(&cluster.wait_for_progress(), "events").remove(0);
    cluster.succeed(&format!("drain {original}"));
    let report = cluster.wait_for_progress();
    let other = supervisors_of(&report, "events").remove(0);
    assert!(
        other != original && report["restarts"] == 0 && report["workers"].as_array().unwrap().len() == 1,
        "{report}"
    );

    cluster.succeed(&format!("drain --undo {original}"));
    cluster.succeed(&format!(
        "update job job.sql --set topology.pin.totals={original} --set topology.pin.events={other}"
    ));
    let report = cluster.wait_for_progress();
    assert_eq!(
        [supervisors_of(&report, "totals"), supervisors_of(&report, "events")],
        [[original.clone()], [other]]
    );
    cluster.run(&format!("drain {original}")).assert_fails(2, &["must stay there"]);
    cluster.succeed(&format!("drain --undo {original}"));
    cluster.run("drain nowhere").assert_fails(2, &["there is no supervisor \"nowhere\""]);
    cluster.finish_exactly();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn jobs_are_packed_onto_one_machine_and_wait_for_a_slot() {
    let mut cluster = Cluster::start(1, &[]);
    cluster.write(
        "idle.sql",
        "CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '1'); SELECT n FROM t",
    );
    assert!(
        cluster
            .succeed("submit idle.sql --name first")
            .contains("first is recovering: no supervisor has a free slot")
    );
    for name in ["east", "west"] {
        cluster.add_supervisor(name);
    }
    cluster.wait_for_supervisors(2);
    let first = cluster.wait_for_report("first", "a slot", |report| report["state"] == "running");
    assert_eq!(
        cluster.json("submit idle.sql --name second")["workers"][0]["supervisor"],
        first["workers"][0]["supervisor"]
    );

    cluster.add_supervisor("east");
    cluster.supervisors[2].wait_for_log("another is called east");
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn the_store_may_be_a_cluster_of_redis() {
    let buses = [free_port(), free_port()].map(|port| port.to_string());
    let [first, owner] = buses
        .each_ref()
        .map(|bus| Service::redis(LOOPBACK, &["--cluster-enabled", "yes", "--cluster-port", bus]));
    let query = |node: &Service, command: &str| -> String {
        let mut connection =
            redis::Client::open(format!("redis://{}", node.address)).unwrap().get_connection().unwrap();
        redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).query(&mut connection).unwrap()
    };
    // The node that isobar is told of has no keys at all.
    query(&owner, "CLUSTER ADDSLOTSRANGE 0 16383");
    query(&first, &format!("CLUSTER MEET {} {}", owner.address.replace(':', " "), buses[1]));
    wait_until("the nodes to meet", || {
        [&first, &owner].iter().all(|node| query(node, "CLUSTER INFO").contains("cluster_state:ok"))
    });

    let mut cluster = Cluster::start(0, &[]);
    cluster.store = first;
    cluster.add_nimbus();
    cluster.add_supervisor("east");
    cluster.wait_for_supervisors(1);
    cluster.succeed("submit job.sql");
    cluster.wait_for_progress();
    assert_eq!(cluster.json("rescale job window-1=4 --workers 2")["restarts"], 0);
    assert!(query(&owner, "INFO commandstats").contains("cmdstat_getdel"));
    cluster.finish_exactly();
    assert_eq!(query(&owner, "DBSIZE"), "0");
}
