//! A whole cluster of real processes.

use std::ops::Deref;

use super::process::{Process, wait_for, wait_until};
use super::services::{LOOPBACK, Service};
use super::site::Site;

pub const TWO_WORKERS: &str = "--set topology.workers=2 --set parallelism.default=2";

pub struct Cluster {
    pub nimbuses: Vec<Process>,
    pub supervisors: Vec<Process>,
    pub zookeeper: Service,
    pub store: Service,
    pub site: Site,
    host: &'static str,
}

impl Deref for Cluster {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Cluster {
    pub fn start(nimbuses: usize, supervisors: &[&str]) -> Self {
        Self::start_on(LOOPBACK, nimbuses, supervisors)
    }

    pub fn start_on(host: &'static str, nimbuses: usize, supervisors: &[&str]) -> Self {
        let (zookeeper, store, mut site) =
            (Service::zookeeper(host, ""), Service::redis(host, &[]), Site::new());
        site.set("ISOBAR_TOKEN", "only-for-tests");
        let mut cluster =
            Self { nimbuses: Vec::new(), supervisors: Vec::new(), zookeeper, store, site, host };
        (0..nimbuses).for_each(|_| cluster.add_nimbus());
        supervisors.iter().for_each(|name| cluster.add_supervisor(name));
        if nimbuses > 0 {
            cluster.wait_for_supervisors(supervisors.len());
        }
        cluster
    }

    pub fn add_nimbus(&mut self) {
        self.add_nimbus_with("");
    }

    pub fn add_nimbus_with(&mut self, more: &str) {
        let (zookeeper, store, host) = (&self.zookeeper.address, &self.store.address, self.host);
        let services = format!("--zookeeper {zookeeper} --session-timeout 3s --state-store redis://{store}");
        self.nimbuses.push(
            self.site.start(&format!("nimbus {services} --checkpoints state --listen {host}:0 {more}")),
        );
        self.site
            .set("ISOBAR_SERVER", Vec::from_iter(self.nimbuses.iter().rev().map(Process::url)).join(","));
    }

    pub fn supervisor_arguments(&self, name: &str, host: &str) -> String {
        format!(
            "supervisor --zookeeper {} --session-timeout 3s --slots 2 --name {name} --listen {host}",
            self.zookeeper.address
        )
    }

    pub fn add_supervisor(&mut self, name: &str) {
        self.supervisors.push(self.site.start(&self.supervisor_arguments(name, self.host)));
    }

    #[track_caller]
    pub fn wait_for_supervisors(&self, count: usize) {
        wait_until("the supervisors", || self.run("supervisors").stdout.lines().count() == count + 2);
    }

    /// Takes it out of the list, once there is one.
    pub fn take_leader(&mut self) -> Process {
        let leads = |it: &Process| {
            it.log().matches("nimbus leads").count() > it.log().matches("no longer leads.\n").count()
        };
        let at = wait_for("a leader", || self.nimbuses.iter().position(leads));
        self.nimbuses.remove(at)
    }

    pub fn workers(&self) -> Vec<u32> {
        self.supervisors.iter().flat_map(Process::children).collect()
    }

    /// The answer to a Redis command.
    pub fn ask_store<T: redis::FromRedisValue>(&self, command: &str) -> T {
        let client = redis::Client::open(format!("redis://{}", self.store.address)).unwrap();
        redis::cmd(command).query(&mut client.get_connection().unwrap()).unwrap()
    }

    /// Lets the job run to its end, and checks its output and that it left nothing behind.
    #[track_caller]
    pub fn finish_exactly(&self) {
        self.finish();
        self.assert_output_is_exact();
        assert_eq!(self.ask_store::<usize>("DBSIZE"), 0);
        wait_until("the workers to end", || self.workers().is_empty());
    }
}
