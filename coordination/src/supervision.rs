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
    pub worker: WorkerId,
}

/// How the keys of all a job's chunks in the state store begin.
pub fn store_prefix(job: &str) -> String {
    // In a Redis cluster, keys with the same text between braces are on one node.
    format!("isobar:{{{job}}}:")
}

/// What a supervisor has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub name: String,
    pub slots: usize,
    pub cores: usize,
    pub memory_bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub key: WorkerKey,
    pub sandbox: Sandbox,
    /// Without one, each worker is the store for the state that comes to it.
    pub store: Option<RedisAddress>,
}

#[derive(Serialize, Deserialize)]
pub enum Instruction {
    Launch(Box<Launch>),
    Kill(WorkerKey),
    Order(WorkerKey, Order),
    /// Nimbus does not take this supervisor, for this reason.
    Refused(String),
}

#[derive(Serialize, Deserialize)]
pub enum SupervisorEvent {
    /// Comes first, with the workers that are running and their addresses.
    Hello(Offer, Vec<(WorkerKey, String)>),
    Notice(WorkerKey, Notice),
}
