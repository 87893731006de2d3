//! What nimbus and a supervisor say to each other.

use isobar_operator_state::RedisAddress;
use isobar_protocol::WorkerId;
use isobar_security::Sandbox;
use serde::{Deserialize, Serialize};

use crate::{Notice, Order};

/// Names a worker in the whole cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkerKey {
    /// The job's id, which unlike its name is never used again.
    pub job: String,
    /// Its id among the job's workers.
    pub worker: WorkerId,
}

/// How the keys of all a job's chunks in the state store begin.
pub fn store_prefix(job: &str) -> String {
    // In a Redis cluster, keys with the same text between braces are on one node.
    format!("isobar:{{{job}}}:")
}

/// The resources that a supervisor offers to the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SupervisorResources {
    /// No other supervisor of the cluster has the same.
    pub name: String,
    /// How many workers it may run at once.
    pub slots: usize,
    /// The cores that its workers share, which under a quota may be a fraction.
    pub cores: f64,
    /// The memory that its workers share.
    pub memory_bytes: u64,
}

/// What a supervisor needs to start a worker.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    /// What the worker is called from now on.
    pub key: WorkerKey,
    /// The files that its job may touch, and the programs that it may start.
    pub sandbox: Sandbox,
    /// The store for state in transit. Without one, each worker is the store for the state that comes to it.
    pub store: Option<RedisAddress>,
}

/// What nimbus tells a supervisor to do.
#[derive(Serialize, Deserialize)]
pub enum Instruction {
    /// Start a worker.
    Launch(Box<Launch>),
    /// End a worker at once.
    Kill(WorkerKey),
    /// Pass this on to a worker.
    Order(WorkerKey, Order),
    /// Nimbus does not take this supervisor, for this reason.
    Refused(String),
}

/// What a supervisor tells nimbus.
#[derive(Serialize, Deserialize)]
pub enum SupervisorEvent {
    /// Comes first, with the workers that are running and their addresses.
    Hello(SupervisorResources, Vec<(WorkerKey, String)>),
    /// Passed on from a worker, or said in the name of one that is gone.
    Notice(WorkerKey, Notice),
}
