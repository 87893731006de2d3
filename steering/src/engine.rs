//! What every engine can tell of a job.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Result;

const LONGEST_NAME: usize = 48;

/// A cluster of another stream engine.
pub trait Engine {
    /// The jobs that have not ended.
    fn jobs(&self) -> Result<Vec<ListedJob>>;
    /// Fails unless the job is running.
    fn read(&self, job: &ListedJob) -> Result<JobReading>;
    /// Only asks, in one request. A later reading shows whether it took effect.
    fn rescale(&self, job: &ListedJob, reading: &JobReading, parallelism: &[usize]) -> Result<()>;
}

/// A job that a cluster has.
#[derive(Clone)]
pub struct ListedJob {
    /// The engine's, which may change when the job is submitted again.
    pub id: String,
    /// The user's, which several jobs may share.
    pub name: String,
}

/// A running job's plan and counters at one moment.
#[derive(Clone, Default)]
pub struct JobReading {
    /// Each after its inputs.
    pub vertices: Vec<Vertex>,
    /// Since it last started or restarted.
    pub uptime: Duration,
    /// Why it must not be rescaled from here.
    pub obstacle: Option<String>,
    /// Why a restart may lose its state.
    pub hazard: Option<String>,
    /// Whether Flink's Kubernetes operator owns it.
    pub has_operator: bool,
}

/// A chain of Flink's operators, or a component of Storm's.
#[derive(Clone, Default)]
pub struct Vertex {
    /// The engine's, by which it is rescaled.
    pub id: String,
    /// Fit for a line of a terminal.
    pub name: String,
    /// Positions among the vertices.
    pub inputs: Vec<usize>,
    /// Whether any input is partitioned by key.
    pub keyed: bool,
    /// It may get only some of its inputs' rows, or each several times.
    pub selective: bool,
    /// How many executors it has now.
    pub parallelism: usize,
    /// The engine's own bound on that.
    pub limit: Limit,
    /// Vertices of one group share their slots. In none, each executor has its own.
    pub sharing_group: Option<String>,
    /// `None` while the engine has no metrics of this run for it.
    pub counters: Option<Counters>,
}

/// An upper bound on a vertex's parallelism.
#[derive(Clone, Default)]
pub struct Limit {
    /// The highest that is allowed.
    pub most: usize,
    /// What sets it, and how to lift it.
    pub because: String,
}

/// Sums over a vertex's executors, since they started. Times are in seconds.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// How long the executors had run when these were taken, which may have been well before they were read.
    pub age: f64,
    /// The rows that it has taken, or for a source has read.
    pub rows_in: f64,
    /// The rows that it has emitted.
    pub rows_out: f64,
    /// Some sources do not tell.
    pub busy: Option<BusyTime>,
    /// The time spent waiting to send.
    pub backpressured: f64,
    /// The rows that wait in a source's input, if it tells.
    pub pending: Option<f64>,
}

/// The seconds that a vertex has spent working.
#[derive(Clone, Copy, Default)]
pub struct BusyTime {
    /// Of all its executors together.
    pub total: f64,
    /// Of the busiest one.
    pub busiest: f64,
}

impl JobReading {
    /// Of each vertex, in their order.
    pub fn parallelism(&self) -> Vec<usize> {
        self.vertices.iter().map(|vertex| vertex.parallelism).collect()
    }

    /// What the job would reserve with this parallelism.
    pub fn slots(&self, parallelism: &[usize]) -> usize {
        let mut shared: BTreeMap<&String, usize> = BTreeMap::new();
        let mut own = 0;
        for (vertex, count) in self.vertices.iter().zip(parallelism) {
            match &vertex.sharing_group {
                Some(group) => {
                    let most = shared.entry(group).or_default();
                    *most = usize::max(*most, *count);
                }
                None => own += count,
            }
        }
        own + shared.values().sum::<usize>()
    }

    /// The same for as long as the job has the same plan, whatever its id and its parallelism.
    pub fn fingerprint(&self) -> String {
        format!("{:?}", Vec::from_iter(self.vertices.iter().map(|vertex| (&vertex.id, &vertex.inputs))))
    }
}

/// A name from another system, made fit for a line of a terminal.
pub(crate) fn printable(name: &str) -> String {
    let mut letters = name.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    let start = String::from_iter(letters.by_ref().take(LONGEST_NAME));
    if letters.next().is_some() { start + "…" } else { start }
}
