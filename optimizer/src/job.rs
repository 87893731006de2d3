//! What is being sized, what the user wants of it, and within which limits.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Sizing;
use crate::models::Classifier;

/// The utilisation above which a stage grows, unless the user sets another.
pub(crate) const OVERLOADED: f64 = 0.85;

/// A job as a policy sees it: its stages, and the settings that bear on its size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// Each after its inputs.
    pub stages: Vec<Stage>,
    /// What a sizing must achieve.
    pub objective: Objective,
    /// What a sizing may use.
    pub limits: Limits,
    /// The cores that it may use where it runs now.
    pub cores: usize,
    /// The worker processes that it asks for now.
    pub workers: usize,
    /// The least time between two moves.
    pub cooldown: Duration,
    /// How many executors each stage starts with, if the user said.
    pub initial_executors: Option<usize>,
    /// The rows in a batch, if the user fixed that.
    pub pinned_batch_rows: Option<usize>,
    /// How long a batch waits to fill, if the user fixed that.
    pub pinned_linger: Option<Duration>,
    /// How much work may queue for an executor, if the user fixed that.
    pub pinned_queue: Option<Duration>,
    /// α in U(n): how much CPU counts, where memory counts for the rest.
    pub cpu_weight: f64,
    /// What `learned` uses to tell whether a candidate would meet the objective.
    pub classifier: Classifier,
    /// Which of its models `learned` uses.
    pub models: LearnedModels,
    /// The thresholds of the `rates` policy.
    pub rules: Rules,
    /// The user's own list to choose from. The job starts in the first.
    pub candidates: Vec<Sizing>,
    /// How long a move stops it, on an engine that restarts to rescale. An executor there costs a core, idle or not.
    pub restart: Option<Duration>,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            stages: Vec::new(),
            objective: Objective::default(),
            limits: Limits::default(),
            cores: 1,
            workers: 1,
            cooldown: Duration::from_secs(1),
            initial_executors: None,
            pinned_batch_rows: None,
            pinned_linger: None,
            pinned_queue: None,
            cpu_weight: 0.5,
            classifier: Classifier::default(),
            models: LearnedModels::default(),
            rules: Rules::default(),
            candidates: Vec::new(),
            restart: None,
        }
    }
}

/// The learned parts of the `learned` policy. With neither, it goes by its formula alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LearnedModels {
    /// The ensemble that corrects each stage's predicted cost.
    pub edk: bool,
    /// The classifiers that decide near a limit.
    pub j48: bool,
}

impl Default for LearnedModels {
    fn default() -> Self {
        Self { edk: true, j48: true }
    }
}

/// The least and the most resources that a job may have.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// The job stays ready for the input that would keep this many cores busy.
    pub min_cores: f64,
    /// Without one, the job may use all the cores of the machines that it is on.
    pub max_cores: Option<usize>,
    /// In bytes, over all its workers. Without one, the job may use all of its machines' memory.
    pub max_memory: Option<u64>,
    /// The fewest worker processes that it shrinks to.
    pub min_workers: usize,
    /// The most worker processes that it grows to.
    pub max_workers: usize,
    /// A job gives way to those with a greater one.
    pub priority: i32,
}

impl Limits {
    /// The most worker processes that a setting may ask for.
    pub const MAX_WORKERS: usize = 128;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            min_cores: 0.0,
            max_cores: None,
            max_memory: None,
            min_workers: 1,
            max_workers: Self::MAX_WORKERS,
            priority: 0,
        }
    }
}

/// When the `rates` policy moves.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rules {
    /// A stage grows when its executors are busy for more than this share of the time.
    pub grow_above: f64,
    /// It may shrink only while they are busy for less than this share.
    pub shrink_below: f64,
    /// How long load must stay low. Without this, the wait lengthens each time that it proves too short.
    pub shrink_after: Option<Duration>,
    /// Decides on the mean of this long, measured since the last move and its cooldown.
    pub window: Option<Duration>,
}

impl Default for Rules {
    fn default() -> Self {
        Self { grow_above: OVERLOADED, shrink_below: 1.0, shrink_after: None, window: None }
    }
}

/// A component, as far as sizing it goes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stage {
    /// The component's name, as messages show it.
    pub name: String,
    /// Stages of one kind are taken to cost about the same, until one has been measured.
    pub kind: String,
    /// Positions in [`Job::stages`]. A source has none.
    pub inputs: Vec<usize>,
    /// The most that it can use, such as its key groups or partitions.
    pub max_executors: usize,
    /// The executors that the user asked for, which no policy changes.
    pub pinned: Option<usize>,
    /// Its input is partitioned by key, so rescaling it moves state.
    pub keyed: bool,
    /// A source whose rows are all there from the start, such as an unpaced file.
    pub backlogged: bool,
    /// How many executors it starts with, whatever the job's default is.
    pub initial_executors: Option<usize>,
    /// It keeps the executors that it starts with.
    pub fixed: bool,
    /// It waits for the outside world, so more executors than cores can help, and fusing it cannot.
    pub waits: bool,
    /// It gets only some of its inputs' rows, or each of them several times.
    pub selective: bool,
    /// Each of its executors runs a subprocess.
    pub spawns: bool,
    /// It gathers rows into windows of time.
    pub windowed: bool,
    /// It has an executor on each of the job's workers, so that rows can stay where they are read.
    #[serde(default)]
    pub spreads: bool,
}

impl Stage {
    /// Whether a policy may change its executors.
    pub(crate) fn is_free(&self) -> bool {
        self.pinned.is_none() && !self.fixed
    }

    /// The fewest executors that a policy leaves it on this many workers.
    pub(crate) fn least_executors(&self, workers: usize) -> usize {
        if self.spreads { workers.min(self.max_executors) } else { 1 }
    }
}

/// The service-level objective: what the user wants of a job.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Objective {
    /// The most that the statistic of its rows' latency may be.
    pub latency: Duration,
    /// Which summary of the latencies is held to that.
    pub statistic: Statistic,
    /// Rows a second that the job must be able to take, even while fewer arrive.
    pub throughput: Option<f64>,
    /// How long the job may take to work off a backlog, if the user said.
    pub catch_up: Option<Duration>,
}

impl Default for Objective {
    fn default() -> Self {
        Self { latency: Duration::from_secs(1), statistic: Statistic::P99, throughput: None, catch_up: None }
    }
}

/// A summary of the latencies of an interval's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Statistic {
    /// Their arithmetic mean.
    Mean,
    /// Their median.
    P50,
    /// What 99% of them stay within.
    P99,
}

impl fmt::Display for Statistic {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}
