//! Finds a cycle in the input's rate, by autocorrelation over a history that grows coarser as it grows longer.

use std::time::Duration;

use ndarray::{Array1, aview1};

const BUCKETS: usize = 1024;
/// With buckets this many seconds wide the history holds twelve days, and then forgets instead.
const WIDEST: f64 = 1024.0;
const REVIEW_EVERY: usize = 32;
/// The correlation at which a cycle is believed.
const CONVINCING: f64 = 0.7;
const SHORTEST_PERIOD: usize = 16;
/// How many buckets ahead a rise is seen.
const LEAD: usize = 2;

pub struct Seasonality {
    /// The mean rate in each.
    buckets: Vec<f64>,
    width: f64,
    /// The bucket that is filling: when it began, and the sum and number of its rates.
    open: Option<(f64, f64, f64)>,
    /// In buckets.
    period: Option<usize>,
}

impl Default for Seasonality {
    fn default() -> Self {
        Self { buckets: Vec::new(), width: 2.0, open: None, period: None }
    }
}

impl Seasonality {
    pub fn observe(&mut self, at: Duration, rate: f64) {
        let at = at.as_secs_f64();
        let (mut began, mut sum, mut count) = self.open.unwrap_or((at, 0.0, 0.0));
        // After a gap as long as the history, nothing in it lines up any more.
        if at - began > self.width * BUCKETS as f64 {
            return *self = Self::default();
        }
        while at - began >= self.width {
            began += self.width;
            self.close(if count > 0.0 { sum / count } else { rate });
            (sum, count) = (0.0, 0.0);
        }
        self.open = Some((began, sum + rate, count + 1.0));
    }

    pub fn period(&self) -> Option<Duration> {
        self.period.map(|buckets| Duration::from_secs_f64(buckets as f64 * self.width))
    }

    /// As it rose from here in the last cycle, but not far beyond the rate that it rose to.
    pub fn rise(&self, rate: f64) -> Option<f64> {
        let then = self.buckets.len().checked_sub(self.period? + 1)?;
        let ahead = self.buckets[then + 1..=then + LEAD].iter().copied().fold(0.0, f64::max);
        Some((ahead / self.buckets[then]).min(1.2 * ahead / rate))
            .filter(|rise| rise.is_finite() && *rise > 1.0)
    }

    fn close(&mut self, rate: f64) {
        self.buckets.push(rate);
        if self.buckets.len() == BUCKETS {
            if self.width >= WIDEST || self.period.is_some_and(|period| period < BUCKETS / 16) {
                self.buckets.drain(..BUCKETS / 4);
            } else {
                self.buckets = self.buckets.chunks(2).map(|pair| f64::midpoint(pair[0], pair[1])).collect();
                self.width *= 2.0;
            }
        }
        if self.buckets.len().is_multiple_of(REVIEW_EVERY) {
            self.period = find_period(&self.buckets);
        }
    }
}

/// The first convincing peak of the correlation, after it has fallen away. The cycle must have come twice.
fn find_period(rates: &[f64]) -> Option<usize> {
    let rates = (Array1::from(rates.to_vec()) - aview1(rates).mean()?).to_vec();
    let correlation = |lag: usize| {
        let (early, late) = (aview1(&rates[..rates.len() - lag]), aview1(&rates[lag..]));
        (lag, early.dot(&late) / (early.dot(&early) * late.dot(&late)).sqrt())
    };
    let lags = (1..=rates.len() * 11 / 20).map(correlation).skip_while(|(_, it)| *it > 0.0);
    let peak = lags.skip_while(|(_, it)| *it < CONVINCING).take_while(|(_, it)| *it >= CONVINCING);
    let (period, _) = peak.max_by(|a, b| a.1.total_cmp(&b.1))?;
    (SHORTEST_PERIOD..rates.len() * 11 / 20).contains(&period).then_some(period)
}
