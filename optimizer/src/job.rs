//! What is being sized, what the user wants of it, and within which limits.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// Each after its inputs.
    pub stages: Vec<Stage>,
    pub objective: Objective,
    pub cores: usize,
    /// The least time between two moves.
    pub cooldown: Duration,
    /// How many executors each stage starts with, if the user said.
    pub initial_executors: Option<usize>,
    pub pinned_batch_rows: Option<usize>,
    pub pinned_linger: Option<Duration>,
}

/// A component, as far as sizing it goes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    /// Positions in [`Job::stages`]. A source has none.
    pub inputs: Vec<usize>,
    pub max_executors: usize,
    /// The executors that the user asked for, which no policy changes.
    pub pinned: Option<usize>,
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
}

impl Stage {
    /// Whether a policy may change its executors.
    pub(crate) fn is_free(&self) -> bool {
        self.pinned.is_none() && !self.fixed
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Objective {
    pub latency: Duration,
    pub statistic: Statistic,
    /// Rows a second that the job must be able to take, even while fewer arrive.
    pub throughput: Option<f64>,
}

impl Default for Objective {
    fn default() -> Self {
        Self { latency: Duration::from_secs(1), statistic: Statistic::P99, throughput: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Statistic {
    Mean,
    P50,
    P99,
}

impl fmt::Display for Statistic {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}
