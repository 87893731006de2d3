//! The state of a job as users see it, in `--report`, in `status` and on the progress line.

pub(crate) mod builder;
pub mod decision_log;
pub(crate) mod decisions;
pub(crate) mod health;
pub(crate) mod health_monitor;
mod outline;
pub(crate) mod slo_tracker;
mod usage;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use isobar_dataflow::Topology;
use isobar_optimizer::Sizing;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use decisions::{CandidateReport, DecisionReport, Fate, OptimizerReport, OutcomeReport};
pub use health::{CheckpointReport, FailureReport, ObjectiveReport, Vitals};
pub use outline::{InputOutline, Kind, Outline};
pub use usage::{Resources, UsageReport};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// The version of this format. Later ones only add fields.
    pub version: u32,
    pub name: String,
    pub state: JobState,
    /// Why the job failed, or is recovering.
    pub error: Option<String>,
    pub elapsed_seconds: f64,
    pub rows_in: u64,
    pub rows_out: u64,
    pub late_rows: u64,
    pub bad_rows: u64,
    /// Rows that were dated too far past the clock to move their source's watermark.
    #[serde(default)]
    pub future_rows: u64,
    /// Rows that their source had dropped before the job could read them.
    #[serde(default)]
    pub lost_rows: u64,
    pub cpu_seconds: f64,
    pub peak_rss_bytes: u64,
    /// Over the whole job.
    pub latency_ms: LatencyReport,
    /// Over the last interval in which a row was written.
    pub recent_latency_ms: LatencyReport,
    /// Rows read in the last interval.
    pub rows_per_second: f64,
    /// The share of the time in which the latency objective held.
    pub objective_held: f64,
    /// Rows that are overdue at the sources, and how long they should take to work off, if they are getting fewer.
    pub backlog_rows: u64,
    pub catch_up_seconds: Option<f64>,
    /// The source with the lowest watermark, among those that are neither idle nor ended.
    pub watermark_held_by: Option<String>,
    /// How often the job has gone back to a checkpoint, under this leader.
    pub restarts: u64,
    /// The number of the last checkpoint whose output has been committed.
    pub last_checkpoint: Option<u64>,
    /// The URL of the last savepoint.
    pub savepoint: Option<String>,
    pub shape: Shape,
    pub workers: Vec<WorkerReport>,
    pub components: Vec<ComponentReport>,
    #[schema(value_type = Vec<ReconfigurationReport>)]
    pub reconfigurations: Vec<Arc<ReconfigurationReport>>,
    pub optimizer: OptimizerReport,
    #[schema(value_type = Vec<DecisionReport>)]
    pub decisions: Vec<Arc<DecisionReport>>,
    /// The parameters through which the job may trade accuracy for speed.
    #[serde(default)]
    pub accuracy: Vec<AccuracyReport>,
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
    #[serde(default)]
    pub usage: UsageReport,
    /// Including those that `reconfigurations` no longer has.
    #[serde(default)]
    pub reconfiguration_count: u64,
    /// The latest few of each.
    #[serde(default)]
    pub checkpoints: Vec<CheckpointReport>,
    #[serde(default)]
    pub failures: Vec<FailureReport>,
}

impl Report {
    pub fn new(name: &str) -> Self {
        Self {
            version: 1,
            name: name.to_owned(),
            objective_held: 1.0,
            objective_met: true,
            ..Self::default()
        }
    }

    /// A fused component has none of its own.
    pub fn executors(&self) -> usize {
        self.components.iter().filter(|it| !it.fused).map(|it| it.executors).sum()
    }

    /// `None` until a row has reached a sink.
    pub fn recent_latency(&self) -> Option<LatencyReport> {
        Some(self.recent_latency_ms).filter(|it| it.p99 > 0.0)
    }

    /// Where the least accurate parameter stands in its range: 1 at the most accurate end, and 0 at the other.
    pub fn accuracy_left(&self) -> f64 {
        let ranged = self.accuracy.iter().filter(|it| it.most_accurate != it.least_accurate);
        let left = ranged.map(|it| (it.value - it.least_accurate) / (it.most_accurate - it.least_accurate));
        left.fold(1.0, f64::min).max(0.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Running,
    /// On its way to running: for the first time, or again.
    #[default]
    Recovering,
    Finished,
    Stopped,
    Failed,
}

impl JobState {
    pub const ALL: [Self; 5] = [Self::Running, Self::Recovering, Self::Finished, Self::Stopped, Self::Failed];

    pub fn is_over(self) -> bool {
        !matches!(self, Self::Running | Self::Recovering)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct LatencyReport {
    pub mean: f64,
    pub p50: f64,
    pub p99: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerReport {
    pub id: String,
    pub supervisor: String,
    pub rss_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ComponentReport {
    pub id: String,
    pub executors: usize,
    /// Whether it runs on its input's executor.
    pub fused: bool,
    /// The supervisor that it must run on.
    pub pinned_to: Option<String>,
    pub rows_in: u64,
    pub rows_out: u64,
    pub busy_seconds: f64,
    pub cpu_seconds: f64,
    pub backpressured_seconds: f64,
    /// One for each of a bolt's executors, and one for all of a spout's.
    pub tasks: Vec<ExecutorReport>,
    /// What is wrong outside the job, such as a server that does not answer.
    #[serde(default)]
    pub trouble: Option<String>,
    /// The rows that wait in a spout's source, if it can tell.
    #[serde(default)]
    pub backlog_rows: Option<u64>,
    #[serde(default)]
    #[schema(value_type = Outline)]
    pub outline: Arc<Outline>,
    /// Whether the user has chosen its executors, which the optimizer then leaves alone.
    #[serde(default)]
    pub executors_pinned: bool,
    #[serde(default)]
    pub vitals: Vitals,
}

/// One parameter of a component's accuracy, and the range that its user allowed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct AccuracyReport {
    pub component: String,
    pub name: String,
    /// The one in force.
    pub value: f64,
    pub most_accurate: f64,
    pub least_accurate: f64,
    /// Whether it has nothing more to give.
    pub exhausted: bool,
    /// How often it has changed since the job last started.
    pub steps: u32,
}

/// One executor's work on one component. Rates and shares are those of the last interval.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ExecutorReport {
    /// Its worker's id, unless the task is being added or removed.
    pub worker: Option<String>,
    pub rows_in_per_second: f64,
    pub rows_out_per_second: f64,
    pub busy: f64,
    pub queued_rows: u64,
    pub state_keys: u64,
    pub state_bytes: u64,
    #[serde(default)]
    pub backpressured: f64,
    /// How far its event time has come, from the first watermark until the input ends.
    #[serde(default)]
    pub watermark_unix_s: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReconfigurationReport {
    pub at_s: f64,
    #[serde(default)]
    pub at_unix_s: f64,
    pub from: Shape,
    pub to: Shape,
    pub reason: String,
    pub moved_key_groups: usize,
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
    pub executors: BTreeMap<String, usize>,
    pub fused: Vec<String>,
    pub batch_rows: usize,
    pub linger_ms: f64,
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
