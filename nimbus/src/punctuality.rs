//! How a job stands against its latency objective: for how long it has held, and when a backlog will be gone.

use std::time::Duration;

use isobar_optimizer::Sample;

use crate::Report;

/// The seconds over which the pace of catching up is averaged.
const SMOOTHING: f64 = 1.0;

#[derive(Default)]
pub struct Punctuality {
    seconds: f64,
    missed_seconds: f64,
    /// Rows a second by which the backlog has been shrinking, while there is one.
    gaining: Option<f64>,
}

impl Punctuality {
    pub fn record(&mut self, sample: &Sample, objective: Duration, linger: Duration, report: &mut Report) {
        let Some(seconds) = Some(sample.interval.as_secs_f64()).filter(|it| *it > 0.0) else { return };
        let ((arriving, taken), overdue) = (sample.rates(), sample.overdue(linger));
        // A job that is stuck writes no row to measure.
        let is_missed = sample.latency.map_or_else(|| sample.overdue(objective) > 0.0, |it| it > objective);
        self.seconds += seconds;
        self.missed_seconds += if is_missed { seconds } else { 0.0 };
        let (gain, weight) = (taken - arriving, seconds / (seconds + SMOOTHING));
        self.gaining = Some(self.gaining.filter(|it| *it > 0.0).map_or(gain, |it| it + (gain - it) * weight))
            .filter(|_| overdue > 0.0);
        (report.objective_held, report.backlog_rows) =
            (1.0 - self.missed_seconds / self.seconds, overdue as u64);
        report.catch_up_seconds = self.gaining.filter(|it| *it > 0.0).map(|gaining| overdue / gaining);
    }
}
