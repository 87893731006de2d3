//! What was measured over one interval.

use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// The interval's end, since the job started.
    pub at: Duration,
    pub interval: Duration,
    pub stages: Vec<StageSample>,
    /// The objective's statistic, if any row reached a sink.
    pub latency: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StageSample {
    pub rows_in: f64,
    pub rows_out: f64,
    /// Seconds of work, over all executors.
    pub busy: f64,
    /// Seconds of work of the busiest executor.
    pub busiest: f64,
    /// The part of `busy` that was spent on a core.
    pub cpu: f64,
    /// Set for a source.
    pub supply: Option<Supply>,
}

/// What a source had to offer.
#[derive(Clone, Copy, Debug)]
pub enum Supply {
    /// Rows arrive at their own rate, whether or not the job keeps up.
    Arriving { rows: f64, backlog: f64 },
    /// The source never had to wait: there are as many rows as the job can take.
    Unlimited,
}

impl Sample {
    /// Whether every number is there and makes sense. A counter that was reset reads as negative.
    pub(crate) fn is_sound(&self, stages: usize) -> bool {
        let sound = |stage: &StageSample| {
            let arrivals = match stage.supply {
                Some(Supply::Arriving { rows, backlog }) => [rows, backlog],
                _ => [0.0; 2],
            };
            let numbers = [stage.rows_in, stage.rows_out, stage.busy, stage.busiest, stage.cpu];
            numbers.iter().chain(&arrivals).all(|number| number.is_finite() && *number >= 0.0)
        };
        self.stages.len() == stages && !self.interval.is_zero() && self.stages.iter().all(sound)
    }
}
