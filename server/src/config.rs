//! What a server is given: where it keeps things, what its jobs may touch, and how it plans a script.

use std::ops::Range;

use isobar_nimbus::{Plan, Refusal};
use isobar_operator_state::{RedisAddress, Storage};
use isobar_security::Sandbox;

use crate::api::{Draft, Explanation, Script};
use crate::kubernetes::StatefulSet;

/// What is the same for all of a server's jobs.
pub struct Config {
    /// Where every job's checkpoints and savepoints are.
    pub storage: Storage,
    /// The store for state in transit between workers. Without one, it goes straight from worker to worker.
    pub store: Option<RedisAddress>,
    /// The files that jobs may touch, and the programs that they may start.
    pub sandbox: Sandbox,
    /// Plans each script that is submitted.
    pub planner: Box<dyn Planner>,
    /// The supervisors' own, if the leader is to scale it.
    pub stateful_set: Option<StatefulSet>,
}

impl Config {
    /// The folder of the storage that has a folder of checkpoints for each job.
    pub const CHECKPOINTS: &str = "checkpoints";
    /// The folder of the storage that has the savepoints.
    pub const SAVEPOINTS: &str = "savepoints";
    /// The folder of the storage that has the optimizer's samples.
    pub const SAMPLES: &str = "samples";
    /// The folder of the storage that has each job's charts, decisions and log.
    pub const HISTORY: &str = "history";
}

/// Turns scripts into plans, so that the server need know neither SQL nor the connectors.
pub trait Planner: Send + Sync {
    /// The script's plan, and any warnings about it.
    fn plan(&self, script: &Script) -> Result<(Plan, Vec<String>), ScriptError>;
    /// A plan whose job writes nothing, and prints the first rows that it would write, as `ResultFormat::Preview` does.
    fn plan_preview(&self, script: &Script) -> Result<Plan, ScriptError>;
    /// The script's faults, or else its topology and predicted cost.
    fn explain(&self, draft: &Draft) -> Explanation;
    /// What a job with this plan leaves outside that costs something while it stays, as sentences.
    fn leftovers(&self, plan: &Plan) -> Vec<String>;
    /// Where the text has anything that looks like a secret, in order.
    fn find_secrets(&self, text: &str) -> Vec<Range<usize>>;
}

/// What is wrong with a script, in words for its author.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ScriptError(pub String);

impl From<ScriptError> for Refusal {
    fn from(ScriptError(message): ScriptError) -> Self {
        Self::Invalid(message)
    }
}
