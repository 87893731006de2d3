//! The state of a job as users see it, in `--report`, in `status` and on the progress line.
//!
//! A [`Report`] is made of the types here and in `components`, `outline`, `decisions`, `health`, `performance` and `usage`.
//! The comments on them are the text of the REST API's OpenAPI document.
//!
//! The `builder` fills it in from each round of measurements. For that, the `slo_tracker` judges the latency
//! objective, the `load_monitor` finds each component's load and the bottleneck, `stalls` finds what
//! stands still, `outages` counts the time without workers, and the `decision_log` records the optimizer's moves and
//! what came of them.

pub(crate) mod builder;
mod components;
pub(crate) mod decision_log;
mod decisions;
mod health;
mod load_monitor;
mod outages;
mod outline;
mod performance;
mod slo_tracker;
mod stalls;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use isobar_dataflow::Topology;
use isobar_optimizer::Sizing;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use components::three_digits;
pub use components::{AccuracyReport, ComponentReport, ExecutorReport, WorkerReport};
pub use decision_log::MAX_DECISIONS;
pub use decisions::{
    CandidateReport, DecisionReport, EnsembleReport, Fate, LearningReport, MemberReport, OptimizerReport,
    OutcomeReport,
};
pub use health::{Health, Verdict};
pub use outline::{InputOutline, Kind, Outline};
pub use performance::{
    CheckpointReport, FailureReport, LatencyReport, LatencyStatistic, ObjectiveReport, Vitals,
};
pub use usage::{Resources, UsageReport};

/// A job's state, its totals, and how it has fared lately.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// The version of this format. Later ones only add fields.
    pub version: u32,
    /// The job's name.
    pub name: String,
    /// Unlike the name, it is never used again. It is set by a process that serves the REST API.
    #[serde(default)]
    pub id: String,
    /// Changes when the job is replaced, ends or is changed by a user. Send it as `If-Match` to act only on the job as it is here.
    #[serde(default)]
    pub etag: String,
    /// How many changes users have made to the job.
    #[serde(default)]
    pub revision: u64,
    /// Whether it needs anyone, and why.
    #[serde(default)]
    pub health: Health,
    /// Whether it runs, or how it ended.
    pub state: JobState,
    /// Why the job failed, or is recovering.
    pub error: Option<String>,
    /// The job's clock at its last measurement.
    pub elapsed_seconds: f64,
    /// Rows that the sources released.
    pub rows_in: u64,
    /// Rows that the sinks wrote.
    pub rows_out: u64,
    /// Rows that came after their window had closed.
    pub late_rows: u64,
    /// Rows that could not be read.
    pub bad_rows: u64,
    /// Rows that were dated too far past the clock to move their source's watermark.
    #[serde(default)]
    pub future_rows: u64,
    /// Rows that their source had dropped before the job could read them.
    #[serde(default)]
    pub lost_rows: u64,
    /// The CPU time of all its workers.
    pub cpu_seconds: f64,
    /// The sum of its workers' peaks of resident memory, at its highest.
    pub peak_rss_bytes: u64,
    /// Over the whole job.
    pub latency_ms: LatencyReport,
    /// Over the last interval in which a row was written.
    pub recent_latency_ms: LatencyReport,
    /// Rows read in the last interval.
    pub rows_per_second: f64,
    /// The share of the time in which the latency objective held.
    pub objective_held: f64,
    /// Rows that are overdue at the sources.
    pub backlog_rows: u64,
    /// How long the backlog should take to work off. There is none unless it is shrinking.
    pub catch_up_seconds: Option<f64>,
    /// The source with the lowest watermark, among those that are neither idle nor ended.
    pub watermark_held_by: Option<String>,
    /// How often the job has gone back to a checkpoint, under this leader.
    pub restarts: u64,
    /// The number of the last checkpoint whose output has been committed.
    pub last_checkpoint: Option<u64>,
    /// The URL of the last savepoint.
    pub savepoint: Option<String>,
    /// The configuration in force.
    pub shape: Shape,
    /// The workers that it has now.
    pub workers: Vec<WorkerReport>,
    /// The number of workers that `rescale` has fixed.
    #[serde(default)]
    pub pinned_workers: Option<usize>,
    /// Its spouts, bolts and sinks, each after its inputs.
    pub components: Vec<ComponentReport>,
    /// The latest changes of its configuration, the oldest first.
    #[schema(value_type = Vec<ReconfigurationReport>)]
    pub reconfigurations: Vec<Arc<ReconfigurationReport>>,
    /// The policy that sizes it, and what that has learned.
    pub optimizer: OptimizerReport,
    /// The optimizer's latest moves and advice, the oldest first.
    #[schema(value_type = Vec<DecisionReport>)]
    pub decisions: Vec<Arc<DecisionReport>>,
    /// The parameters through which the job may trade accuracy for speed.
    #[serde(default)]
    pub accuracy: Vec<AccuracyReport>,
    /// What the job is to achieve.
    #[serde(default)]
    pub objective: ObjectiveReport,
    /// Whether the latency objective has held throughout the last two seconds.
    #[serde(default)]
    pub objective_met: bool,
    /// Rows that became due in the last interval, whether or not they were read.
    #[serde(default)]
    pub due_per_second: f64,
    /// The objective's statistic in the last interval, if a row reached a sink in it.
    #[serde(default)]
    pub interval_latency_ms: Option<f64>,
    /// The component that holds the others back, if one does.
    #[serde(default)]
    pub bottleneck: Option<String>,
    /// The cores and memory that it has reserved and used.
    #[serde(default)]
    pub usage: UsageReport,
    /// Including those that `reconfigurations` no longer has.
    #[serde(default)]
    pub reconfiguration_count: u64,
    /// The latest few of each.
    #[serde(default)]
    pub checkpoints: Vec<CheckpointReport>,
    /// The latest few errors, including those that it recovered from.
    #[serde(default)]
    pub failures: Vec<FailureReport>,
}

impl Report {
    /// Of a job that has not started yet.
    pub fn new(name: &str) -> Self {
        Self {
            version: 1,
            name: name.to_owned(),
            objective_held: 1.0,
            objective_met: true,
            ..Self::default()
        }
    }

    /// Of the same job as it is about to start again, with all that tells of its past.
    pub fn continued(&self) -> Self {
        Self {
            revision: self.revision,
            objective_held: self.objective_held,
            savepoint: self.savepoint.clone(),
            reconfiguration_count: self.reconfiguration_count,
            usage: self.usage.at_rest(),
            reconfigurations: self.reconfigurations.clone(),
            decisions: self.decisions.clone(),
            failures: self.failures.clone(),
            ..Self::new(&self.name)
        }
    }

    /// How many machines have a worker of the job.
    pub fn machines(&self) -> usize {
        BTreeSet::from_iter(self.workers.iter().map(|worker| &worker.supervisor)).len()
    }

    /// How many executors the job has. A fused component has none of its own.
    pub fn executors(&self) -> usize {
        self.components.iter().filter(|component| !component.fused).map(|component| component.executors).sum()
    }

    /// The latency in the last interval in which a row was written. `None` until a row has reached a sink.
    pub fn recent_latency(&self) -> Option<LatencyReport> {
        Some(self.recent_latency_ms).filter(|latency| latency.p99 > 0.0)
    }

    /// Where the least accurate parameter stands in its range: 1 at the most accurate end, and 0 at the other.
    pub fn accuracy_left(&self) -> f64 {
        let ranged =
            self.accuracy.iter().filter(|parameter| parameter.most_accurate != parameter.least_accurate);
        let left = ranged.map(|parameter| {
            (parameter.value - parameter.least_accurate)
                / (parameter.most_accurate - parameter.least_accurate)
        });
        left.fold(1.0, f64::min).max(0.0)
    }
}

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    /// Its workers are processing rows.
    Running,
    /// On its way to running: for the first time, or again.
    #[default]
    Recovering,
    /// It has written all the output that its input gives.
    Finished,
    /// It was ended before its input was.
    Stopped,
    /// It has ended with an error, and is not tried again.
    Failed,
}

impl JobState {
    /// Every state, in the order of their declaration.
    pub const ALL: [Self; 5] = [Self::Running, Self::Recovering, Self::Finished, Self::Stopped, Self::Failed];

    /// Whether the job has ended, in any way.
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Running | Self::Recovering)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One change of a running job's configuration, and what it cost.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReconfigurationReport {
    /// When it began, in seconds on the job's clock.
    pub at_s: f64,
    /// The same, as a Unix time.
    #[serde(default)]
    pub at_unix_s: f64,
    /// The configuration before.
    pub from: Shape,
    /// The configuration after.
    pub to: Shape,
    /// A sentence that says what changed, and why.
    pub reason: String,
    /// Key groups that went to another task.
    pub moved_key_groups: usize,
    /// The size of the state that was moved.
    pub moved_bytes: u64,
    /// The keys that the whole job held when the move began.
    pub state_keys: u64,
    /// The longest that a row was held.
    pub pause_ms: f64,
}

/// A configuration, by component name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Shape {
    /// In a reconfiguration, only those that have tasks.
    pub workers: usize,
    /// The parallelism of each component.
    pub executors: BTreeMap<String, usize>,
    /// The components that run on their input's executor.
    pub fused: Vec<String>,
    /// The rows in a full batch.
    pub batch_rows: usize,
    /// The longest that a row waits for its batch to fill.
    pub linger_ms: f64,
    /// How much work may wait in front of a task.
    pub queue_ms: f64,
}

impl Shape {
    pub(crate) fn new(topology: &Topology, sizing: &Sizing) -> Self {
        let names = || topology.components.iter().map(|component| component.name.clone());
        Self {
            workers: sizing.workers,
            executors: names().zip(sizing.executors.iter().copied()).collect(),
            fused: names().zip(&sizing.fused).filter(|(_, fused)| **fused).map(|(name, _)| name).collect(),
            batch_rows: sizing.batch_rows,
            linger_ms: milliseconds(sizing.linger),
            queue_ms: milliseconds(sizing.queue),
        }
    }
}

/// Drops all but the last `most`.
pub fn keep_latest<T>(records: &mut Vec<T>, most: usize) {
    records.drain(..records.len().saturating_sub(most));
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}
