//! How a job stands against its latency objective: for how long it has held, and when a backlog will be gone.

use std::time::Duration;

use isobar_optimizer::Sample;

use crate::report::{Report, Verdict, milliseconds};

/// The rate of catching up is averaged over about this long.
const SMOOTHING_SECONDS: f64 = 1.0;
/// The objective counts as met again this long after a miss.
const MISS_SHOWS_SECONDS: f64 = 2.0;

#[derive(Default)]
pub struct SloTracker {
    /// The seconds that had been measured at the last miss.
    last_miss: Option<f64>,
    /// Since when rows have been overdue, with none written.
    overdue_since: Option<Duration>,
    /// Rows a second by which the backlog has been shrinking, while there is one and it shrinks.
    catch_up_rate: Option<f64>,
}

impl SloTracker {
    /// A row is overdue once it has waited for longer than `linger`.
    pub fn record(&mut self, sample: &Sample, objective: Duration, linger: Duration, report: &mut Report) {
        if !sample.interval.is_zero() {
            self.record_latency(sample, objective, report);
            self.record_backlog(sample, linger, report);
        }
    }

    fn record_latency(&mut self, sample: &Sample, objective: Duration, report: &mut Report) {
        // A job that is stuck writes no row to measure. One row that is on its way shows nothing.
        let is_overdue = sample.latency.is_none() && sample.overdue(objective) >= 1.0;
        self.overdue_since = is_overdue.then(|| self.overdue_since.unwrap_or(sample.at));
        let waited = self.overdue_since.map(|since| sample.at.saturating_sub(since));
        let is_late = sample.latency.or(waited) > Some(objective);
        let is_missed = is_late || report.health.verdict == Verdict::Stalled;
        report.count_time(sample.interval.as_secs_f64(), is_missed);
        let seconds = report.usage.seconds;
        if is_missed {
            self.last_miss = Some(seconds);
        }
        report.interval_latency_ms = sample.latency.map(milliseconds);
        report.objective_met = self.last_miss.is_none_or(|then| seconds - then >= MISS_SHOWS_SECONDS);
    }

    fn record_backlog(&mut self, sample: &Sample, linger: Duration, report: &mut Report) {
        let seconds = sample.interval.as_secs_f64();
        let (arriving, taken) = sample.rates();
        let overdue = sample.overdue(linger);
        let gain = taken - arriving;
        let weight = seconds / (seconds + SMOOTHING_SECONDS);
        let smoothed = self.catch_up_rate.map_or(gain, |rate| rate + (gain - rate) * weight);
        self.catch_up_rate = (overdue > 0.0 && smoothed > 0.0).then_some(smoothed);
        report.due_per_second = arriving;
        report.backlog_rows = overdue as u64;
        report.catch_up_seconds = self.catch_up_rate.map(|rate| overdue / rate);
    }
}
