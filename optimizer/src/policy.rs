//! The one interface of every way to size a job.

use std::time::Duration;

use crate::{Insight, Job, Sample, Sizing, TrainingData};

/// How often a policy looks at a job, unless it says otherwise.
const INTERVAL: Duration = Duration::from_millis(250);

/// Decides when a job changes its size, and to what.
pub trait Policy: Send {
    /// Called with each sample, except while an earlier move is under way.
    fn decide(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision>;

    /// How often it wants a sample.
    fn interval(&self) -> Duration {
        INTERVAL
    }

    /// The job's pins, limits or cores have changed. Its stages are the same.
    fn adapt(&mut self, _job: &Job) {}

    /// The workers that it expects to want by the time that a new machine could come, if the cluster can grow.
    fn workers_ahead(&self) -> Option<usize> {
        None
    }

    /// The state of its models, if it has any.
    fn insight(&self) -> Option<Insight> {
        None
    }

    /// All that this job has taught, if that has grown since it was last taken.
    fn take_training_data(&mut self) -> Option<TrainingData> {
        None
    }
}

/// What a policy asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Reconfigure the job.
    Move {
        /// The sizing to change to.
        to: Sizing,
        /// Names the measurement, and completes a sentence that begins with the change.
        because: String,
        /// The candidates, with the chosen one first. It is empty if a rule made the choice.
        weighed: Vec<Assessment>,
    },
    /// Nothing that can be changed would help. The sentence says why, and what would.
    Warn(String),
}

impl Decision {
    pub(crate) fn by_rule(to: Sizing, because: impl Into<String>) -> Self {
        Self::Move { to, because: because.into(), weighed: Vec::new() }
    }
}

/// What was predicted of one candidate.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    /// The candidate.
    pub sizing: Sizing,
    /// The cores that it would keep busy at the expected rate.
    pub cores: f64,
    /// What its workers would hold.
    pub memory_bytes: f64,
    /// The machines that it holds, and Σ U(n) of what it reserves on them.
    pub cost: f64,
    /// The objective's statistic.
    pub latency: Duration,
    /// How busy the busiest executor or worker would be, at the rate that the job must be ready for.
    pub utilisation: f64,
    /// The most rows a second that it would take.
    pub capacity: f64,
    /// Whether it would meet the objective within the job's limits.
    pub is_feasible: bool,
    /// Why it lost, if it did.
    pub objection: Option<String>,
}

/// Leaves the job as it started.
pub struct Off;

impl Policy for Off {
    fn decide(&mut self, _: &Sample, _: &Sizing) -> Option<Decision> {
        None
    }
}
