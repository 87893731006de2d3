//! How long a mean of the input's rate should be, where moves are too slow to follow its noise.
//!
//! Means of several lengths each predict a later sample, and the one that has lately erred least is used. So the
//! level follows a ramp or a step at once, and passes over spikes that are gone before a move could follow.

use std::time::Duration;

/// The lengths that are tried, in samples.
const LENGTHS: [u32; 4] = [1, 2, 4, 8];
/// They predict across so many samples, since no move is quicker and neighbouring samples share their noise.
const GAP: u32 = 2;
/// An error counts this much less with each sample.
const FADING: f64 = 0.99;

#[derive(Default)]
pub struct Smoothing {
    /// The sum of squared errors, for each of [`LENGTHS`].
    errors: [f64; LENGTHS.len()],
}

impl Smoothing {
    /// How far back the longest mean reaches, with samples of this interval.
    pub fn longest(interval: Duration) -> Duration {
        interval * (GAP + LENGTHS[LENGTHS.len() - 1])
    }

    /// `earlier` has the rates before this one, the latest first. Returns how many samples to take the mean of.
    pub fn choose(&mut self, rate: f64, earlier: impl Iterator<Item = f64> + Clone) -> u32 {
        for (error, length) in self.errors.iter_mut().zip(LENGTHS) {
            let rates = earlier.clone().skip(GAP as usize).take(length as usize);
            let mean = rates.clone().sum::<f64>() / rates.count().max(1) as f64;
            *error = *error * FADING + (rate - mean).powi(2);
        }
        let best = LENGTHS.into_iter().zip(self.errors).min_by(|a, b| a.1.total_cmp(&b.1));
        best.map_or(1, |(length, _)| length)
    }
}
