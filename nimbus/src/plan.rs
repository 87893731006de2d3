//! A job as nimbus is given it, and as its checkpoints hold it.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_dataflow::{Pace, Topology};
use isobar_optimizer::{Drill, Job, Off, Policy, Rates};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub topology: Topology,
    /// Stands for what the topology was planned from. While it stays the same, so does the stored topology.
    pub digest: String,
    /// The topology as the optimizer sees it, with the objective.
    pub job: Job,
    pub policy: PolicyChoice,
    pub pace: Option<Pace>,
    pub workers: usize,
    /// The supervisor that a component must run on, by the component's name.
    pub pins: BTreeMap<String, String>,
    pub checkpoint_interval: Duration,
    /// Without one, the job may use all the cores of the machines that it is on.
    pub max_cores: Option<usize>,
    pub max_memory: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum PolicyChoice {
    Off,
    Rates,
    Drill { interval: Duration, seed: u64 },
}

impl Plan {
    pub const MAX_WORKERS: usize = 128;

    pub(crate) fn new_policy(&self) -> Box<dyn Policy> {
        match self.policy {
            PolicyChoice::Off => Box::new(Off),
            PolicyChoice::Rates => Box::new(Rates::new(self.job.clone())),
            PolicyChoice::Drill { interval, seed } => Box::new(Drill::new(self.job.clone(), interval, seed)),
        }
    }
}
