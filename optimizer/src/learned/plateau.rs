//! Whether the load has levelled off.

use std::time::Duration;

/// It has when its mean has stayed within this factor for this many cooldowns.
const BAND: f64 = 1.05;
const COOLDOWNS: u32 = 5;
const SHORTEST_COOLDOWN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct PlateauDetector {
    at: Duration,
    /// Of about the last cooldown.
    mean: f64,
    /// Since when the mean has been near what.
    near: (Duration, f64),
    pub holds: bool,
}

impl PlateauDetector {
    pub fn observe(&mut self, at: Duration, rate: f64, cooldown: Duration) {
        let cooldown = cooldown.max(SHORTEST_COOLDOWN);
        let kept = (-2.0 * (at - self.at).div_duration_f64(cooldown)).exp();
        (self.at, self.mean) = (at, rate + (self.mean - rate) * kept);
        if !(self.near.1 / BAND..=self.near.1 * BAND).contains(&self.mean) {
            self.near = (at, self.mean);
        }
        self.holds = at - self.near.0 >= cooldown * COOLDOWNS;
    }
}
