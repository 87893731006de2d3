//! The state of a job as users see it, in `--report` and on the progress line.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_dataflow::Topology;
use isobar_optimizer::Sizing;
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The version of this format. Later ones only add fields.
    pub version: u32,
    pub state: JobState,
    /// Why the job failed.
    pub error: Option<String>,
    pub elapsed_seconds: f64,
    pub rows_in: u64,
    pub rows_out: u64,
    pub late_rows: u64,
    pub bad_rows: u64,
    pub cpu_seconds: f64,
    pub peak_rss_bytes: u64,
    /// Over the whole job.
    pub latency_ms: LatencyReport,
    /// Over the last interval in which a row was written.
    pub recent_latency_ms: LatencyReport,
    /// Rows read in the last interval.
    pub rows_per_second: f64,
    /// The source with the lowest watermark, among those that are neither idle nor ended.
    pub watermark_held_by: Option<String>,
    pub components: Vec<ComponentReport>,
    pub reconfigurations: Vec<ReconfigurationReport>,
}

impl Report {
    pub(crate) const VERSION: u32 = 1;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    #[default]
    Running,
    Finished,
    Stopped,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct LatencyReport {
    pub mean: f64,
    pub p50: f64,
    pub p99: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ComponentReport {
    pub id: String,
    pub executors: usize,
    /// Whether it runs on its input's executor.
    pub fused: bool,
    pub rows_in: u64,
    pub rows_out: u64,
    pub busy_seconds: f64,
    pub cpu_seconds: f64,
    pub backpressured_seconds: f64,
    /// One for each of a bolt's executors, and one for all of a spout's.
    pub tasks: Vec<ExecutorReport>,
}

/// One executor's work on one component. Rates and shares are those of the last interval.
#[derive(Clone, Debug, Serialize)]
pub struct ExecutorReport {
    pub rows_in_per_second: f64,
    pub rows_out_per_second: f64,
    pub busy: f64,
    pub queued_rows: u64,
    pub state_keys: u64,
    pub state_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReconfigurationReport {
    pub at_s: f64,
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
#[derive(Clone, Debug, Serialize)]
pub struct Shape {
    pub executors: BTreeMap<String, usize>,
    pub fused: Vec<String>,
    pub batch_rows: usize,
    pub linger_ms: f64,
}

impl Shape {
    pub(crate) fn new(topology: &Topology, sizing: &Sizing) -> Self {
        let names = || topology.components.iter().map(|component| component.name.clone());
        Self {
            executors: names().zip(sizing.executors.iter().copied()).collect(),
            fused: names().zip(&sizing.fused).filter(|(_, fused)| **fused).map(|(name, _)| name).collect(),
            batch_rows: sizing.batch_rows,
            linger_ms: milliseconds(sizing.linger),
        }
    }
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}
