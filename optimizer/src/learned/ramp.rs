//! Whether the input is climbing, and how far that would take it before the next move can be made.

use std::time::Duration;

/// It is climbing if it rose by this factor in each of the last two samples, within this time.
const STEEP: f64 = 1.1;
const SPAN: Duration = Duration::from_secs(1);
const MOST: f64 = 2.0;

#[derive(Default)]
pub struct RampDetector([(Duration, f64); 3]);

impl RampDetector {
    pub fn observe(&mut self, at: Duration, rate: f64) {
        self.0 = [self.0[1], self.0[2], (at, rate)];
    }

    /// The factor by which the rate would rise in this time.
    pub fn over(&self, time: Duration) -> f64 {
        let [(then, first), (_, middle), (at, rate)] = self.0;
        if first > 0.0 && middle > first * STEEP && rate > middle * STEEP && at - then <= SPAN {
            MOST.min(1.0 + (1.0 - first / rate) * time.div_duration_f64(at - then))
        } else {
            1.0
        }
    }
}
