//! How the cost of a row depends on the parameter, as far as the last two measurements tell.
//!
//! Cost is taken to be a power of the value, which fits a size, a sampling rate and a tolerance alike. The
//! power starts at one, and each move corrects it.

use serde::{Deserialize, Serialize};

use crate::Parameter;

const GUESSED_POWER: f64 = 1.0;
/// The power stays within this factor of one, so that a disturbed measurement does little harm.
const MAX_POWER_FACTOR: f64 = 6.0;
/// A change of less than this in both value and cost, as logarithms, says more of noise than of the power.
const MIN_TELLING_CHANGE: f64 = 0.15;
/// A fixed cost makes the power small at low accuracy, but not further up. So a gain goes at most this far
/// beyond what a power of one would allow.
const MAX_EXTRA_GAIN: f64 = 0.3;

/// Outside these ratios of its two ends, a range reaches or crosses zero.
const USABLE_RATIOS: std::ops::Range<f64> = 1e-12..1e12;
const ASSUMED_RATIO: f64 = 10.0;

/// Positions on which the logarithm of the cost is a straight line. They rise with accuracy.
pub struct Scale<'a>(pub &'a Parameter);

impl Scale<'_> {
    pub fn position(&self, value: f64) -> f64 {
        (self.growth() * self.0.accuracy(value)).ln_1p().abs()
    }

    /// The most accurate value at or below a position.
    pub fn value(&self, position: f64) -> f64 {
        self.0.at_most(position.max(0.0).copysign(self.growth()).exp_m1() / self.growth())
    }

    /// The relative change from the least to the most accurate value. A range that includes zero has none,
    /// and is taken to cost ten times as much at one end as at the other.
    fn growth(&self) -> f64 {
        let ratio = self.0.most_accurate() / self.0.least_accurate();
        if USABLE_RATIOS.contains(&ratio) { ratio - 1.0 } else { ASSUMED_RATIO - 1.0 }
    }
}

/// One measurement of a row's cost, and the power by which it is taken to change with the position.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cost {
    position: f64,
    seconds_per_row: f64,
    power: f64,
}

impl Cost {
    pub fn measured(position: f64, seconds_per_row: f64, before: Option<Self>) -> Self {
        let power = before.map_or(GUESSED_POWER, |before| {
            let run = position - before.position;
            let rise = (seconds_per_row / before.seconds_per_row).ln();
            let tells = run != 0.0
                && run.abs().max(rise.abs()) > MIN_TELLING_CHANGE
                && rise / run > -1.0 / MAX_POWER_FACTOR;
            if tells { (rise / run).clamp(1.0 / MAX_POWER_FACTOR, MAX_POWER_FACTOR) } else { before.power }
        });
        Self { position, seconds_per_row, power }
    }

    /// Whether no move has yet shown the power.
    pub fn is_guessed(self) -> bool {
        self.power == GUESSED_POWER
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { seconds_per_row: self.seconds_per_row * factor, ..self }
    }

    /// The seconds that a row would cost there.
    pub fn at(self, position: f64) -> f64 {
        self.seconds_per_row * (self.power * (position - self.position)).exp()
    }

    /// Where a row would cost so much.
    pub fn position_for(self, seconds_per_row: f64) -> f64 {
        let room = (seconds_per_row / self.seconds_per_row).ln();
        self.position + (room / self.power).min(room.max(0.0) + MAX_EXTRA_GAIN)
    }
}
