//! Counts the time in which a job should run and does not, which is time that its objective is missed.

use std::time::Duration;

use super::stalls::{STALL, in_utc};
use super::{Health, Report, Verdict};

/// Times are since the Unix epoch.
#[derive(Default)]
pub struct Outages {
    /// The report accounts for the time up to here. `None` until the job has first run, or failed to.
    counted_until: Option<Duration>,
    /// When it went down. It is up again once it has completed a checkpoint, so a job that keeps failing stays down.
    since: Option<Duration>,
}

impl Outages {
    /// Of a job that was last seen running at this time, if it was not stopped on purpose.
    pub fn after(last_seen: Option<Duration>) -> Self {
        Self { counted_until: last_seen, since: None }
    }

    pub fn note_running(&mut self, now: Duration) {
        self.counted_until = Some(now);
    }

    pub fn note_checkpoint(&mut self) {
        self.since = None;
    }

    /// The job has no running workers now.
    pub fn count(&mut self, report: &mut Report, now: Duration) {
        let Some(from) = self.counted_until.or(report.error.as_ref().map(|_| now)) else { return };
        self.counted_until = Some(now);
        self.since.get_or_insert(from);
        report.count_time(now.saturating_sub(from).as_secs_f64(), true);
        report.rows_per_second = 0.0;
        report.due_per_second = 0.0;
        report.interval_latency_ms = None;
    }

    /// Calls a recovery that has gone on for too long a stall.
    pub fn judge(&self, health: Health, now: Duration) -> Health {
        match (self.since, &health.cause) {
            (Some(since), Some(cause)) if health.verdict == Verdict::Degraded && now >= since + STALL => {
                let cause = format!("{cause} It has been down since {}.", in_utc(since));
                Verdict::Stalled.because(health.component.as_ref(), cause)
            }
            _ => health,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_until_a_checkpoint_is_one_outage_and_is_missed() {
        let at = Duration::from_secs;
        let mut report = Report::new("job");
        let mut outages = Outages::default();
        outages.count(&mut report, at(5));
        report.count_time(70.0, false);
        outages.note_running(at(100));

        report.error = Some("no supervisor has a free slot".into());
        outages.count(&mut report, at(130));
        assert_eq!(report.objective_held, 0.7);
        assert_eq!(outages.judge(Health::of(&report), at(130)).verdict, Verdict::Degraded);
        outages.note_running(at(150));
        outages.count(&mut report, at(160));
        assert_eq!(
            outages.judge(Health::of(&report), at(160)).cause.unwrap(),
            "The job is recovering: no supervisor has a free slot. It has been down since 1970-01-01 00:01:40 UTC."
        );
        outages.note_checkpoint();
        outages.count(&mut report, at(161));
        assert_eq!(outages.judge(Health::of(&report), at(161)).verdict, Verdict::Degraded);
    }
}
