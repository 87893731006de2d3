//! Finds cycles in the input's rate by autocorrelation, and says what came next in the last one.
//!
//! Buckets are numbered from the Unix epoch, so a history that was stored lines up again after a restart.

use std::time::Duration;

use ndarray::{Array1, aview1};

/// The seconds in a bucket of each series. The last holds three weeks.
const WIDTHS: [u64; 3] = [1, 30, 1800];
const BUCKETS: usize = 1024;
/// The period is sought again once the series has grown by one part in this many.
const REVIEW_PART: usize = 32;
/// The correlation at which a cycle is believed.
const CONVINCING: f64 = 0.7;
/// A longer cycle, such as the week, is taken if it leaves no more than this share of a shorter one's error.
const CLEARLY_BETTER: f64 = 0.5;
/// In buckets. A cycle may be this share of the series at most, so that most of it has come twice.
const SHORTEST_PERIOD: usize = 12;
const LONGEST_SHARE: f64 = 0.6;
/// This cycle is compared with the last over so many buckets, and is expected to be higher by this factor at most.
const COMPARED: usize = 3;
const MOST_GROWTH: f64 = 1.2;

/// A rate climbs if it has risen by this factor. The middle one of so many earlier climbs is expected again.
const CLIMB: f64 = 1.2;
const PRECEDENTS: usize = 3;

/// The rate that a job's input has had.
#[derive(Clone, Debug, Default)]
pub struct RateHistory {
    /// One for each of [`WIDTHS`], once anything has been seen.
    pub(super) series: Vec<Series>,
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    pub width: u64,
    /// The number of the bucket that is filling, and the mean rate of each before it.
    pub next: u64,
    pub means: Vec<f64>,
    pub progress: Progress,
}

/// What is not stored of a series.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The sum and the number of the rates in the bucket that is filling.
    sum: f64,
    count: f64,
    period: Option<usize>,
    until_review: usize,
}

impl RateHistory {
    /// `now` counts from the Unix epoch.
    pub(super) fn observe(&mut self, now: Duration, rate: f64) {
        if self.series.is_empty() {
            self.series = WIDTHS.map(|width| Series { width, ..Series::default() }).into();
        }
        for series in &mut self.series {
            series.observe(now.as_secs() / series.width, rate);
        }
    }

    /// The highest rate that the cycles foretell between now and `lead` later, or zero if there are none.
    pub(super) fn ahead(&self, now: Duration, lead: Duration) -> f64 {
        let ahead =
            self.series.iter().filter_map(|series| series.ahead((now + lead).as_secs() / series.width));
        ahead.fold(0.0, f64::max)
    }

    /// Where the rate went within `time` on the last occasions that it climbed through this level, if it climbs now.
    /// This needs no cycle, so it serves from the second day on.
    pub(super) fn precedent(&self, level: f64, time: Duration) -> Option<f64> {
        let mut fine_enough = self.series.iter().filter(|series| series.width <= time.as_secs());
        fine_enough.find_map(|series| series.precedent(level, time.as_secs().div_ceil(series.width) as usize))
    }

    /// The longest that has been found.
    pub(super) fn period(&self) -> Option<Duration> {
        let periods =
            self.series.iter().filter_map(|series| Some(series.progress.period? as u64 * series.width));
        periods.max().map(Duration::from_secs)
    }
}

impl Series {
    fn observe(&mut self, bucket: u64, rate: f64) {
        // After a gap as long as the series, or a clock that was set back, nothing lines up any more.
        if !(self.next..self.next + BUCKETS as u64).contains(&bucket) {
            *self = Self { width: self.width, next: bucket, ..Self::default() };
        }
        self.review();
        while self.next < bucket {
            self.close(rate);
        }
        self.progress.sum += rate;
        self.progress.count += 1.0;
    }

    /// A bucket in which the job was down is taken to have been like the last cycle's.
    fn close(&mut self, rate: f64) {
        let Progress { sum, count, period, until_review } = &mut self.progress;
        let last_cycle = period.map(|period| self.means[self.means.len() - period]);
        self.means.push(if *count > 0.0 { *sum / *count } else { last_cycle.unwrap_or(rate) });
        self.means.drain(..self.means.len().saturating_sub(BUCKETS));
        self.next += 1;
        (*sum, *count) = (0.0, 0.0);
        *until_review = until_review.saturating_sub(1);
    }

    fn review(&mut self) {
        if self.progress.until_review == 0 {
            self.progress.period = find_period(&self.means);
            self.progress.until_review = 1 + self.means.len() / REVIEW_PART;
        }
    }

    fn precedent(&self, level: f64, buckets: usize) -> Option<f64> {
        self.means.iter().rev().take(buckets).find(|earlier| **earlier * CLIMB < level)?;
        let climbs =
            self.means.windows(buckets + 1).rev().filter(|after| after[0] < level && level <= after[1]);
        let peak = |after: &[f64]| after.iter().copied().fold(0.0, f64::max);
        let mut peaks = Vec::from_iter(climbs.take(PRECEDENTS).map(peak));
        peaks.sort_by(f64::total_cmp);
        peaks.get(peaks.len() / 2).copied()
    }

    fn ahead(&self, last_bucket: u64) -> Option<f64> {
        let length = self.means.len();
        let then = length - self.progress.period?;
        let before = |end: usize| self.means[end.saturating_sub(COMPARED)..end].iter().sum::<f64>();
        let growth = if before(then) > 0.0 { (before(length) / before(then)).min(MOST_GROWTH) } else { 1.0 };
        let coming = self.means[then..].iter().take(1 + (last_bucket - self.next) as usize);
        Some(growth * coming.copied().fold(0.0, f64::max))
    }
}

/// The first convincing peak of the correlation after it has fallen away, unless a later one is clearly better.
fn find_period(rates: &[f64]) -> Option<usize> {
    let rates = (Array1::from(rates.to_vec()) - aview1(rates).mean()?).to_vec();
    let correlation = |lag: usize| {
        let early = aview1(&rates[..rates.len() - lag]);
        let late = aview1(&rates[lag..]);
        (lag, early.dot(&late) / (early.dot(&early) * late.dot(&late)).sqrt())
    };
    let longest = (rates.len() as f64 * LONGEST_SHARE) as usize;
    let lags =
        Vec::from_iter((1..=longest).map(correlation).skip_while(|(_, correlation)| *correlation > 0.0));
    let peaks = lags.chunk_by(|a, b| (a.1 >= CONVINCING) == (b.1 >= CONVINCING));
    let peaks = peaks.filter_map(|run| run.iter().max_by(|a, b| a.1.total_cmp(&b.1)));
    let convincing = peaks
        .filter(|(lag, correlation)| *correlation >= CONVINCING && (SHORTEST_PERIOD..longest).contains(lag));
    let best = convincing
        .reduce(|best, later| if 1.0 - later.1 < CLEARLY_BETTER * (1.0 - best.1) { later } else { best });
    best.map(|(lag, _)| *lag)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    const LEAD: Duration = Duration::from_secs(5 * MINUTE);

    /// Busy from nine to five, on five days of seven.
    fn office(second: u64) -> f64 {
        let is_open = second / DAY % 7 < 5 && (9..17).contains(&(second % DAY / HOUR));
        if is_open { 1000.0 } else { 50.0 }
    }

    fn watch(history: &mut RateHistory, seconds: std::ops::Range<u64>) -> f64 {
        let now = Duration::from_secs(seconds.end);
        for second in seconds.step_by(20 * MINUTE as usize) {
            history.observe(Duration::from_secs(second), office(second));
        }
        history.observe(now, office(now.as_secs()));
        history.ahead(now, LEAD)
    }

    #[test]
    fn a_day_is_found_first_and_then_the_week() {
        let just_before_nine = |day: u64| day * DAY + 9 * HOUR - MINUTE;
        let mut history = RateHistory::default();
        assert_eq!(watch(&mut history, 0..just_before_nine(2)), 1000.0);
        assert_eq!(history.period(), Some(Duration::from_secs(DAY)));
        assert_eq!(watch(&mut history, just_before_nine(2)..just_before_nine(19)), 50.0);
        assert_eq!(history.period(), Some(Duration::from_secs(7 * DAY)));
        assert_eq!(watch(&mut history, just_before_nine(19)..just_before_nine(21)), 1000.0);
    }

    #[test]
    fn a_morning_on_which_the_job_was_down_is_not_forgotten() {
        let mut history = RateHistory::default();
        watch(&mut history, 0..2 * DAY + 6 * HOUR);
        assert_eq!(watch(&mut history, 2 * DAY + 20 * HOUR..3 * DAY + 9 * HOUR - MINUTE), 1000.0);
    }
}
