//! The highest recent value of a measurement.

use std::collections::VecDeque;
use std::time::Duration;

/// Nothing waits longer than this for load to stay low.
pub const MAX_SHRINK_DELAY: Duration = Duration::from_secs(300);

/// A sliding maximum, over any time up to [`MAX_SHRINK_DELAY`].
#[derive(Default)]
pub struct Peaks {
    since: Option<Duration>,
    /// Each is higher than all that came after it.
    records: VecDeque<(Duration, f64)>,
}

impl Peaks {
    pub fn observe(&mut self, at: Duration, value: f64) {
        self.since.get_or_insert(at);
        self.records.truncate(self.records.partition_point(|(_, record)| *record > value));
        self.records.drain(..self.records.partition_point(|(then, _)| at - *then > MAX_SHRINK_DELAY));
        self.records.push_back((at, value));
    }

    /// Over the last `time`, if it has been watched for that long and was measured in it.
    pub fn over(&self, at: Duration, time: Duration) -> Option<f64> {
        self.since.filter(|since| at - *since >= time)?;
        self.records.get(self.records.partition_point(|(then, _)| at - *then > time)).map(|(_, value)| *value)
    }
}
