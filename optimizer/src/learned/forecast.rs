//! How much more input to be ready for than arrives now, from how the input has behaved.

use std::collections::VecDeque;
use std::time::Duration;

use super::plateau::PlateauDetector;
use super::seasonality::Seasonality;
use crate::models::{quantile, slide};
use crate::peaks::Peaks;

/// How many samples are remembered.
const MEMORY: usize = 2400;
/// The share of samples that may outrun the headroom, and how many may besides. One step up is no pattern.
const OUTRUNNING: f64 = 0.002;
const EXCUSED: usize = 2;
pub const HEADROOMS: (f64, f64) = (1.05, 4.0);
/// A rise is expected to end within this factor of where earlier ones did.
const BEYOND: f64 = 1.5;

#[derive(Default)]
pub struct Forecast {
    peaks: Peaks,
    seasonality: Seasonality,
    plateau: PlateauDetector,
    seen: usize,
    /// The samples in which the rate beat its recent peak: the number of each, the factor and the rate.
    surprises: VecDeque<(usize, [f64; 2])>,
    /// The factor and the rate that few of them passed.
    usual: [f64; 2],
}

impl Forecast {
    pub fn observe(&mut self, at: Duration, rate: f64, shrink_delay: Duration, cooldown: Duration) {
        self.seen += 1;
        if let Some(peak) = self.peaks.over(at, shrink_delay).filter(|peak| rate > peak * HEADROOMS.0) {
            slide(&mut self.surprises, (self.seen, [(rate / peak).min(HEADROOMS.1), rate]), MEMORY);
        }
        self.peaks.observe(at, rate);
        self.seasonality.observe(at, rate);
        self.plateau.observe(at, rate, cooldown);
    }

    /// Brings the headroom up to date.
    pub fn review(&mut self) {
        self.surprises.retain(|(number, _)| number + MEMORY > self.seen);
        let (allowed, count) =
            (EXCUSED + (self.seen.min(MEMORY) as f64 * OUTRUNNING) as usize, self.surprises.len());
        let part = |at: usize| self.surprises.iter().map(move |(_, it)| it[at]).filter(|_| count > allowed);
        self.usual =
            [0, 1].map(|at| quantile(part(at), 1.0 - allowed as f64 / (count as f64 - 1.0)).unwrap_or(0.0));
    }

    pub fn peak(&self, at: Duration, shrink_delay: Duration) -> Option<f64> {
        self.peaks.over(at, shrink_delay)
    }

    /// The factor over the recent peak that a new sizing should bear.
    pub fn headroom(&self, peak: f64) -> f64 {
        let [factor, reached] = self.usual;
        factor.min(BEYOND * reached / peak).max(HEADROOMS.0)
    }

    /// The factor over the present rate that the current sizing must bear. It is less, or every rise would be a move.
    pub fn alarm(&self, rate: f64) -> f64 {
        (self.headroom(rate) / HEADROOMS.0).powf(0.75)
    }

    /// The factor by which the rate is about to rise, going by the last cycle.
    pub fn rise(&self, rate: f64) -> f64 {
        self.seasonality.rise(rate).unwrap_or(1.0)
    }

    pub fn is_level(&self) -> bool {
        self.plateau.holds
    }

    pub fn period(&self) -> Option<Duration> {
        self.seasonality.period()
    }
}
