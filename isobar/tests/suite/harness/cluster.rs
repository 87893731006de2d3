//! A whole cluster of real processes.

use std::ops::Deref;

use super::process::{Process, wait_for, wait_until};
use super::services::{LOOPBACK, Service};
use super::workspace::Workspace;

pub const TWO_WORKERS: &str = "--set topology.workers=2 --set parallelism.default=2";

/// Nimbuses, supervisors and their services, around a [`Workspace`] whose commands go to the cluster.
pub struct Cluster {
    pub nimbuses: Vec<Process>,
    pub supervisors: Vec<Process>,
    pub zookeeper: Service,
    pub store: Service,
    pub workspace: Workspace,
    host: &'static str,
}

impl Deref for Cluster {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Cluster {
    pub fn start(nimbuses: usize, supervisors: &[&str]) -> Self {
        Self::start_on(LOOPBACK, nimbuses, supervisors)
    }

    pub fn start_on(host: &'static str, nimbuses: usize, supervisors: &[&str]) -> Self {
        let zookeeper = Service::zookeeper(host, "");
        let store = Service::redis(host, &[]);
        let mut workspace = Workspace::new();
        workspace.set("ISOBAR_TOKEN", "only-for-tests");
        let mut cluster =
            Self { nimbuses: Vec::new(), supervisors: Vec::new(), zookeeper, store, workspace, host };
        for _ in 0..nimbuses {
            cluster.add_nimbus();
        }
        for name in supervisors {
            cluster.add_supervisor(name);
        }
        if nimbuses > 0 {
            cluster.wait_for_supervisors(supervisors.len());
        }
        cluster
    }

    pub fn add_nimbus(&mut self) {
        self.add_nimbus_with("");
    }

    pub fn add_nimbus_with(&mut self, more: &str) {
        let zookeeper = &self.zookeeper.address;
        let store = &self.store.address;
        let host = self.host;
        let services = format!("--zookeeper {zookeeper} --session-timeout 3s --state-store redis://{store}");
        self.nimbuses.push(
            self.workspace.start(&format!("nimbus {services} --checkpoints state --listen {host}:0 {more}")),
        );
        self.workspace
            .set("ISOBAR_SERVER", Vec::from_iter(self.nimbuses.iter().rev().map(Process::url)).join(","));
    }

    pub fn supervisor_arguments(&self, name: &str, host: &str) -> String {
        format!(
            "supervisor --zookeeper {} --session-timeout 3s --slots 2 --name {name} --listen {host}",
            self.zookeeper.address
        )
    }

    pub fn add_supervisor(&mut self, name: &str) {
        self.supervisors.push(self.workspace.start(&self.supervisor_arguments(name, self.host)));
    }

    #[track_caller]
    pub fn wait_for_supervisors(&self, count: usize) {
        wait_until("the supervisors", || self.run("supervisors").stdout.lines().count() == count + 2);
    }

    /// Waits for a leader and takes it out of the list, so dropping the result kills it.
    pub fn take_leader(&mut self) -> Process {
        let leads = |nimbus: &Process| {
            nimbus.log().matches("nimbus leads").count() > nimbus.log().matches("no longer leads.\n").count()
        };
        let leader = wait_for("a leader", || self.nimbuses.iter().position(leads));
        self.nimbuses.remove(leader)
    }

    pub fn workers(&self) -> Vec<u32> {
        self.supervisors.iter().flat_map(Process::children).collect()
    }

    /// The answer to a Redis command.
    pub fn query_store<T: redis::FromRedisValue>(&self, command: &str) -> T {
        let client = redis::Client::open(format!("redis://{}", self.store.address)).unwrap();
        redis::cmd(command).query(&mut client.get_connection().unwrap()).unwrap()
    }

    /// Lets the job run to its end, and checks its output and that it left nothing behind.
    #[track_caller]
    pub fn finish_exactly(&self) {
        self.finish();
        self.assert_output_is_exact();
        assert_eq!(self.query_store::<usize>("DBSIZE"), 0);
        wait_until("the workers to end", || self.workers().is_empty());
    }
}
