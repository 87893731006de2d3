//! What every engine can tell of a job.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Result;

const LONGEST_NAME: usize = 48;

pub trait Engine {
    /// Those that have not ended.
    fn jobs(&self) -> Result<Vec<Listed>>;
    /// Fails unless the job is running.
    fn read(&self, job: &Listed) -> Result<Reading>;
    /// Only asks, in one request. A later reading shows whether it took effect.
    fn rescale(&self, job: &Listed, reading: &Reading, parallelism: &[usize]) -> Result<()>;
}

#[derive(Clone)]
pub struct Listed {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Default)]
pub struct Reading {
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
    pub id: String,
    pub name: String,
    /// Positions among the vertices.
    pub inputs: Vec<usize>,
    pub keyed: bool,
    /// It may get only some of its inputs' rows, or each several times.
    pub selective: bool,
    pub parallelism: usize,
    pub limit: Limit,
    /// Vertices of one group share their slots. In none, each executor has its own.
    pub sharing_group: Option<String>,
    pub counters: Option<Counters>,
}

#[derive(Clone, Default)]
pub struct Limit {
    pub most: usize,
    /// What sets it, and how to lift it.
    pub because: String,
}

/// Sums over a vertex's executors, since they started. Times are in seconds.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// How long the executors had run when these were taken, which may have been well before they were read.
    pub age: f64,
    pub rows_in: f64,
    pub rows_out: f64,
    /// In all, and of the busiest executor. Some sources do not tell.
    pub busy: Option<(f64, f64)>,
    pub backpressured: f64,
    /// The rows that wait in a source's input, if it tells.
    pub pending: Option<f64>,
}

impl Reading {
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
        format!("{:?}", Vec::from_iter(self.vertices.iter().map(|it| (&it.id, &it.inputs))))
    }
}

/// A name from another system, made fit for a line of a terminal.
pub(crate) fn printable(name: &str) -> String {
    let mut letters = name.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    let start = String::from_iter(letters.by_ref().take(LONGEST_NAME));
    if letters.next().is_some() { start + "…" } else { start }
}
