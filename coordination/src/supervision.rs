//! What nimbus and a supervisor say to each other.
//!
//! `Hello`, `Kill`, `Leaving` and `Farewell` never change their bytes. So during an upgrade a leader can end the
//! workers of a supervisor that it cannot otherwise talk to, before it starts their jobs anew.

use std::time::Duration;

use isobar_operator_state::RedisAddress;
use isobar_protocol::WorkerId;
use isobar_security::Sandbox;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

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
    #[serde(serialize_with = "to_millicores", deserialize_with = "from_millicores")]
    pub cores: f64,
    /// The memory that its workers share.
    pub memory_bytes: u64,
}

fn to_millicores<S: Serializer>(cores: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64((cores * 1e3).round() as u64)
}

fn from_millicores<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    u64::deserialize(deserializer).map(|millicores| millicores as f64 / 1e3)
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
    /// Answers [`SupervisorEvent::Leaving`]: no launch follows this.
    Farewell,
}

/// What a supervisor tells nimbus.
#[derive(Serialize, Deserialize)]
pub enum SupervisorEvent {
    /// Comes first, with the workers that are running and their addresses.
    Hello(SupervisorResources, Vec<(WorkerKey, String)>),
    /// Passed on from a worker, or said in the name of one that is gone.
    Notice(WorkerKey, Notice),
    /// The supervisor has been told to stop, and has this long left.
    Leaving(Duration),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hello_and_kill_keep_their_bytes() {
        let hello = b"\x00\x04east\x02\x04\x80\x08\x01\x03job\x07\x01\x03a:1";
        let Ok(SupervisorEvent::Hello(offer, workers)) = postcard::from_bytes(hello) else {
            panic!("no hello")
        };
        assert_eq!((offer.name.as_str(), offer.memory_bytes, workers.len()), ("east", 1024, 1));
        assert_eq!(
            postcard::to_stdvec(&Instruction::Kill(workers[0].0.clone())).unwrap(),
            b"\x01\x03job\x07\x01"
        );
    }
}
