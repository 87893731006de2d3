//! The part of a report that says what a job has reserved and used.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Since the job was submitted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct UsageReport {
    /// The time in which it ran, or should have.
    pub seconds: f64,
    /// The part of `seconds` in which the latency objective was missed, or the job was stalled or down.
    pub missed_seconds: f64,
    /// The machines on which the job has had a worker, summed over time.
    #[serde(default)]
    pub machine_seconds: f64,
    /// How many machines, or what part of one, the present load takes to hold the objective. It is an estimate.
    #[serde(default)]
    pub needed_machines: f64,
    /// Over the last few seconds.
    pub used: Resources,
    /// A core for each executor, up to the job's cores. `resources.max-memory`, or else its workers' peak.
    pub reserved: Resources,
    /// The most that has been reserved, of each.
    pub peak_reserved: Resources,
    /// Each multiplied by the seconds for which it lasted.
    pub used_seconds: Resources,
    /// What was reserved, multiplied by the seconds for which it lasted.
    pub reserved_seconds: Resources,
}

impl UsageReport {
    /// The same account, while the job has no workers.
    pub(super) fn at_rest(self) -> Self {
        Self { needed_machines: 0.0, used: Resources::default(), reserved: Resources::default(), ..self }
    }
}

impl super::Report {
    /// Adds time in which the job has held its objective, or has not.
    pub fn count_time(&mut self, seconds: f64, is_missed: bool) {
        self.usage.seconds += seconds;
        if is_missed {
            self.usage.missed_seconds += seconds;
        }
        if self.usage.seconds > 0.0 {
            self.objective_held = 1.0 - self.usage.missed_seconds / self.usage.seconds;
        }
    }
}

/// An amount of CPU and of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    /// CPU, in cores.
    pub cores: f64,
    /// Memory, in bytes.
    pub memory_bytes: f64,
}

impl Resources {
    /// Combines the cores of the two, and likewise their memory.
    pub fn with(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            cores: combine(self.cores, other.cores),
            memory_bytes: combine(self.memory_bytes, other.memory_bytes),
        }
    }
}
