//! Between measurements and the scale that the regressors work on.
//!
//! Costs multiply and settings double, so both are learned as logarithms.

use ndarray::{Array1, ArrayView1, Zip};

/// A target counts as at most this many units, so that it stays finite.
const MAX_UNITS: f64 = 1e300;

/// Stands in for a missing feature with the mean of those seen.
pub struct FeatureScale {
    means: Array1<f64>,
    counts: Array1<f64>,
}

impl FeatureScale {
    pub fn new(width: usize) -> Self {
        Self { means: Array1::zeros(width), counts: Array1::zeros(width) }
    }

    pub fn observe(&mut self, features: ArrayView1<f64>) {
        Zip::from(&mut self.means).and(&mut self.counts).and(features).for_each(|mean, count, feature| {
            if feature.is_finite() {
                *count += 1.0;
                *mean += (compress(*feature) - *mean) / *count;
            }
        });
    }

    pub fn apply(&self, features: ArrayView1<f64>) -> Array1<f64> {
        Zip::from(features)
            .and(&self.means)
            .map_collect(|feature, mean| if feature.is_finite() { compress(*feature) } else { *mean })
    }
}

fn compress(number: f64) -> f64 {
    number.abs().ln_1p().copysign(number)
}

#[derive(Clone, Copy)]
pub enum TargetScale {
    Logarithmic,
    /// For a target that reaches zero: linear up to about this size, and logarithmic beyond.
    Signed(f64),
}

impl TargetScale {
    pub fn takes(self, target: f64) -> bool {
        target > 0.0 || matches!(self, Self::Signed(_))
    }

    pub fn apply(self, target: f64) -> f64 {
        match self {
            Self::Logarithmic => target.max(f64::MIN_POSITIVE).ln(),
            Self::Signed(unit) => (target / unit).clamp(-MAX_UNITS, MAX_UNITS).asinh(),
        }
    }

    pub fn undo(self, scaled: f64) -> f64 {
        match self {
            Self::Logarithmic => scaled.exp(),
            Self::Signed(unit) => scaled.sinh() * unit,
        }
    }
}
