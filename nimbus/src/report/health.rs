//! The part of a report that says what a job is to achieve, and how it has fared.

use std::time::Duration;

use isobar_optimizer::{Objective, Statistic};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{LatencyReport, milliseconds};

/// From a microsecond to a year.
const LATENCIES_MS: std::ops::RangeInclusive<f64> = 1e-3..=3.2e10;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectiveReport {
    pub latency_ms: f64,
    #[serde(default)]
    pub statistic: LatencyStatistic,
    /// Rows a second that the job must be able to take, even while fewer arrive.
    pub throughput: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LatencyStatistic {
    Mean,
    P50,
    #[default]
    P99,
}

/// A component over the last few seconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Vitals {
    pub rows_in_per_second: f64,
    pub rows_out_per_second: f64,
    /// The share of the time that its busiest executor worked on it.
    pub load: f64,
    /// The share of the time that its executors waited for room downstream.
    pub backpressure: f64,
    /// The most rows that one executor took, over the mean. 1 is even.
    pub skew: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckpointReport {
    pub number: u64,
    pub at_unix_s: f64,
    /// From the barrier until the output was committed.
    pub duration_ms: f64,
    /// All the keyed state that it holds, and not only what it added.
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailureReport {
    pub at_unix_s: f64,
    pub error: String,
}

impl From<Objective> for ObjectiveReport {
    fn from(Objective { latency, statistic, throughput, .. }: Objective) -> Self {
        let statistic = match statistic {
            Statistic::Mean => LatencyStatistic::Mean,
            Statistic::P50 => LatencyStatistic::P50,
            Statistic::P99 => LatencyStatistic::P99,
        };
        Self { latency_ms: milliseconds(latency), statistic, throughput }
    }
}

impl ObjectiveReport {
    /// `current` gives what this does not say.
    pub(crate) fn applied_to(self, current: Objective) -> Result<Objective, String> {
        let Self { latency_ms, statistic, throughput } = self;
        if !LATENCIES_MS.contains(&latency_ms) {
            return Err(format!("the latency must be above 0 and at most a year, and not {latency_ms} ms"));
        }
        if throughput.is_some_and(|rate| rate <= 0.0) {
            return Err("the throughput must be above 0; leave it out to keep up with the input".into());
        }
        let statistic = match statistic {
            LatencyStatistic::Mean => Statistic::Mean,
            LatencyStatistic::P50 => Statistic::P50,
            LatencyStatistic::P99 => Statistic::P99,
        };
        Ok(Objective { latency: Duration::from_secs_f64(latency_ms / 1e3), statistic, throughput, ..current })
    }

    /// The statistic that it is about.
    pub fn pick(&self, latency: &LatencyReport) -> f64 {
        match self.statistic {
            LatencyStatistic::Mean => latency.mean,
            LatencyStatistic::P50 => latency.p50,
            LatencyStatistic::P99 => latency.p99,
        }
    }
}
