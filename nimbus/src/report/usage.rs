//! The part of a report that says what a job has reserved and used.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Since the job last started under this leader.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct UsageReport {
    /// The time that has been measured.
    pub seconds: f64,
    /// The part of `seconds` in which the latency objective was missed.
    pub missed_seconds: f64,
    /// The machines on which the job has had a worker, summed over time.
    #[serde(default)]
    pub machine_seconds: f64,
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
