//! The part of a report that says what a job is to achieve, and how it has fared.

use std::time::Duration;

use isobar_optimizer::{Objective, Statistic};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::milliseconds;
use crate::Refusal;

/// From a microsecond to a year.
const LATENCIES_MS: std::ops::RangeInclusive<f64> = 1e-3..=3.2e10;

/// The latency and throughput that a job is to achieve.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectiveReport {
    /// The most that the statistic may be.
    pub latency_ms: f64,
    /// Which statistic of the rows' latencies is meant.
    #[serde(default)]
    pub statistic: LatencyStatistic,
    /// Rows a second that the job must be able to take, even while fewer arrive.
    pub throughput: Option<f64>,
}

/// How the latencies of many rows are summed up as one.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LatencyStatistic {
    /// The mean.
    Mean,
    /// The median.
    P50,
    /// The 99th percentile.
    #[default]
    P99,
}

/// How long rows took from being due to being written, in milliseconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct LatencyReport {
    /// The mean.
    pub mean: f64,
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
}

/// A component over the last few seconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Vitals {
    /// The rate at which it took rows.
    pub rows_in_per_second: f64,
    /// The rate at which it passed rows on.
    pub rows_out_per_second: f64,
    /// The share of the time that its busiest executor worked on it.
    pub load: f64,
    /// The share of the time that its executors waited for room downstream.
    pub backpressure: f64,
    /// The most rows that one executor took, over the mean. 1 is even.
    pub skew: f64,
}

/// A checkpoint whose output has been committed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckpointReport {
    /// Later checkpoints have higher ones.
    pub number: u64,
    /// When it ended, as a Unix time.
    pub at_unix_s: f64,
    /// From the barrier until the output was committed.
    pub duration_ms: f64,
    /// All the keyed state that it holds, and not only what it added.
    pub bytes: u64,
}

/// An error that the job met.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailureReport {
    /// When it happened, as a Unix time.
    pub at_unix_s: f64,
    /// What went wrong.
    pub error: String,
    /// The component that met it, if one did.
    #[serde(default)]
    pub component: Option<String>,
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
    pub(crate) fn applied_to(self, current: Objective) -> Result<Objective, Refusal> {
        let Self { latency_ms, statistic, throughput } = self;
        if !LATENCIES_MS.contains(&latency_ms) {
            return Err(Refusal::Invalid(format!(
                "the latency must be above 0 and at most a year, and not {latency_ms} ms"
            )));
        }
        if throughput.is_some_and(|rate| rate <= 0.0) {
            return Err(Refusal::Invalid(
                "the throughput must be above 0; leave it out to keep up with the input".into(),
            ));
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
