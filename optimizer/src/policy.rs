//! The one interface of every way to size a job.

use std::time::Duration;

use crate::{Sample, Sizing};

/// How often a policy looks at a job, unless it says otherwise.
const INTERVAL: Duration = Duration::from_millis(250);

pub trait Policy: Send {
    /// Called with each sample, except while an earlier move is under way.
    fn decide(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision>;

    fn interval(&self) -> Duration {
        INTERVAL
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// `because` names the measurement, and completes a sentence that begins with the change.
    Move { to: Sizing, because: String },
    /// Nothing that can be changed would help. The sentence says why, and what would.
    Warn(String),
}

/// Leaves the job as it started.
pub struct Off;

impl Policy for Off {
    fn decide(&mut self, _: &Sample, _: &Sizing) -> Option<Decision> {
        None
    }
}
