//! What was measured over one interval.

use std::time::Duration;

/// Far beyond any real count, and low enough that sums and products of measurements stay finite.
const MAX_MEASUREMENT: f64 = 1e30;

/// One interval of a job. The three counts of rows are all taken at the sources.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observation {
    /// The interval's length.
    pub elapsed: Duration,
    /// Rows that became due, whether or not the job could take them.
    pub arrived: f64,
    /// Rows that the job took.
    pub taken: f64,
    /// Rows that are overdue at the interval's end, without those that are only filling a batch.
    pub backlog: f64,
    /// The stage with the parameter.
    pub bolt: StageObservation,
    /// The most loaded of the stages that it sends to, if there are any.
    pub successor: Option<StageObservation>,
    /// The share of the job's limit on CPU that it used, or zero if only its executors limit it.
    pub cpu: f64,
    /// Unless this is set, the most accurate value is restored at once. It should stay set for as long as the
    /// job cannot grow, and not only while it is behind.
    pub may_shed: bool,
}

/// Shares from 0 to 1, of a stage's busiest executor.
#[derive(Clone, Copy, Debug, Default)]
pub struct StageObservation {
    /// How full its input queue is. The share of time that its senders were backpressured serves too.
    pub queue: f64,
    /// Time spent working.
    pub busy: f64,
    /// Time spent waiting to send.
    pub backpressured: f64,
}

impl Observation {
    /// Whether every number is there and makes sense. A counter that was reset reads as negative.
    pub(crate) fn is_valid(&self) -> bool {
        let stages = [self.bolt, self.successor.unwrap_or_default()];
        let shares = stages.into_iter().flat_map(|stage| [stage.queue, stage.busy, stage.backpressured]);
        let mut numbers = shares.chain([self.arrived, self.taken, self.backlog, self.cpu]);
        !self.elapsed.is_zero() && numbers.all(|number| (0.0..MAX_MEASUREMENT).contains(&number))
    }
}
