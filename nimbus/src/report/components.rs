//! The part of a report that is about each worker, component and executor.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Outline, Vitals};

/// One of a job's worker processes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WorkerReport {
    /// Such as `3.0`. No other worker of the job has had the same.
    pub id: String,
    /// The name of the supervisor that runs it.
    pub supervisor: String,
    /// Its resident memory.
    pub rss_bytes: u64,
    /// The cores that it used in the last interval.
    #[serde(default)]
    pub used_cores: f64,
}

/// One spout, bolt or sink. Counts and times are totals over all its executors.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ComponentReport {
    /// Its name in the topology.
    pub id: String,
    /// Its parallelism.
    pub executors: usize,
    /// Whether it runs on its input's executor.
    pub fused: bool,
    /// The supervisor that it must run on.
    pub pinned_to: Option<String>,
    /// Rows that it took.
    pub rows_in: u64,
    /// Rows that it passed on.
    pub rows_out: u64,
    /// Time spent working, which includes waiting for the outside world.
    pub busy_seconds: f64,
    /// The part of that spent on a core.
    pub cpu_seconds: f64,
    /// Time spent waiting for room downstream.
    pub backpressured_seconds: f64,
    /// One for each task. A bolt or a sink has one for each executor, and a spout has at most that many.
    pub tasks: Vec<ExecutorReport>,
    /// What is wrong outside the job, such as a server that does not answer.
    #[serde(default)]
    pub trouble: Option<String>,
    /// The rows that wait in a spout's source, if it can tell.
    #[serde(default)]
    pub backlog_rows: Option<u64>,
    /// How much of its log a database keeps for this spout, as of when the job last ran.
    #[serde(default)]
    pub held_log_bytes: Option<u64>,
    /// What it does, and what it reads from.
    #[serde(default)]
    #[schema(value_type = Outline)]
    pub outline: Arc<Outline>,
    /// Whether the user has chosen its executors, which the optimizer then leaves alone.
    #[serde(default)]
    pub executors_pinned: bool,
    /// Its rates and load over the last few seconds.
    #[serde(default)]
    pub vitals: Vitals,
}

/// One executor's work on one component. Rates and shares are those of the last interval.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ExecutorReport {
    /// Its worker's id, unless the task is being added or removed.
    pub worker: Option<String>,
    /// The rate at which it took rows.
    pub rows_in_per_second: f64,
    /// The rate at which it passed rows on.
    pub rows_out_per_second: f64,
    /// The share of the time that it worked.
    pub busy: f64,
    /// Rows that wait in its input queues.
    pub queued_rows: u64,
    /// The keys in its state.
    pub state_keys: u64,
    /// The size of its state.
    pub state_bytes: u64,
    /// The share of the time that it waited for room downstream.
    #[serde(default)]
    pub backpressured: f64,
    /// How far its event time has come, from the first watermark until the input ends.
    #[serde(default)]
    pub watermark_unix_s: Option<f64>,
}

/// One parameter of a component's accuracy, and the range that its user allowed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct AccuracyReport {
    /// The component that offers it.
    pub component: String,
    /// What the component calls it.
    pub name: String,
    /// The one in force.
    pub value: f64,
    /// The end of the range that gives the best results.
    pub most_accurate: f64,
    /// The end of the range that takes the least work.
    pub least_accurate: f64,
    /// Whether it has nothing more to give.
    pub exhausted: bool,
    /// How often it has changed since the job last started.
    pub steps: u32,
}

impl fmt::Display for AccuracyReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let limit = if self.exhausted { ", its limit" } else { "" };
        write!(out, "{} {}{limit}", self.name, three_digits(self.value))
    }
}

/// Rounds a parameter's value to three significant digits, as messages show it.
pub(crate) fn three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
