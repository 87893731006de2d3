//! How a job stands against its latency objective: for how long it has held, and when a backlog will be gone.

use std::time::Duration;

use isobar_optimizer::Sample;

use crate::report::{Report, milliseconds};

/// The seconds over which the pace of catching up is averaged.
const SMOOTHING: f64 = 1.0;
/// The seconds for which one miss shows.
const MISS_SHOWS: f64 = 2.0;

#[derive(Default)]
pub struct SloTracker {
    /// The seconds that had been measured at the last miss.
    last_miss: Option<f64>,
    /// Rows a second by which the backlog has been shrinking, while there is one.
    gaining: Option<f64>,
}

impl SloTracker {
    pub fn record(&mut self, sample: &Sample, objective: Duration, linger: Duration, report: &mut Report) {
        let Some(seconds) = Some(sample.interval.as_secs_f64()).filter(|it| *it > 0.0) else { return };
        let ((arriving, taken), overdue) = (sample.rates(), sample.overdue(linger));
        // A job that is stuck writes no row to measure.
        let is_missed = sample.latency.map_or_else(|| sample.overdue(objective) > 0.0, |it| it > objective);
        (report.due_per_second, report.interval_latency_ms) = (arriving, sample.latency.map(milliseconds));
        let usage = &mut report.usage;
        usage.seconds += seconds;
        if is_missed {
            (usage.missed_seconds, self.last_miss) = (usage.missed_seconds + seconds, Some(usage.seconds));
        }
        report.objective_met = self.last_miss.is_none_or(|then| usage.seconds - then >= MISS_SHOWS);
        let (gain, weight) = (taken - arriving, seconds / (seconds + SMOOTHING));
        self.gaining = Some(self.gaining.filter(|it| *it > 0.0).map_or(gain, |it| it + (gain - it) * weight))
            .filter(|_| overdue > 0.0);
        (report.objective_held, report.backlog_rows) =
            (1.0 - usage.missed_seconds / usage.seconds, overdue as u64);
        report.catch_up_seconds = self.gaining.filter(|it| *it > 0.0).map(|gaining| overdue / gaining);
    }
}
