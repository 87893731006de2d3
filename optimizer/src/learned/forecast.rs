//! How much input to be ready for, from how the input has behaved: its level, trend, sudden rises, and `cycles`.

use std::collections::VecDeque;
use std::time::Duration;

use ndarray::aview1;

use super::cycles::RateHistory;
use super::smoothing::Smoothing;
use crate::models::slide;
use crate::peaks::Peaks;
use crate::{Job, Sample};

/// The level is the mean over this long, or over the latency objective if that is shorter.
const SMOOTHING: Duration = Duration::from_millis(500);
/// The rises of so many periods are remembered, each of which is as long as it takes to react.
const PERIODS: usize = 400;
/// This share of them may outrun the forecast, and so many besides. One step up is no pattern.
const OUTRUNNING: f64 = 0.005;
const EXCUSED: usize = 2;
/// A rise is expected to end within this factor of where it did before.
const BEYOND: f64 = 1.2;
/// A trend is followed up to this factor.
const MOST_TREND: f64 = 2.0;

/// Input has stopped if it falls below this share of its level, and has caught up once it is within the factor of that.
const SILENT: f64 = 0.02;
const CAUGHT_UP: f64 = 1.1;

pub struct Forecast {
    pub history: RateHistory,
    /// The last sample's time: on the job's clock, and since the Unix epoch.
    at: Duration,
    now: Duration,
    /// The level is the mean over this long. That is more than usual while the rate is noisy.
    span: Duration,
    is_noisy: bool,
    smoothing: Smoothing,

    /// The newest is last.
    rates: VecDeque<(Duration, f64)>,
    peaks: Peaks,
    outage: Option<Outage>,
    /// The level at the end of each period, and the highest in the next.
    rises: VecDeque<Rise>,
    period_ends: Duration,
}

struct Rise {
    from: f64,
    to: f64,
}

/// Input that stopped, and has not yet made up for it.
struct Outage {
    level: f64,
    missing_rows: f64,
}

impl Forecast {
    pub fn new(history: RateHistory) -> Self {
        Self {
            history,
            at: Duration::ZERO,
            now: Duration::ZERO,
            span: SMOOTHING,
            is_noisy: false,
            smoothing: Smoothing::default(),
            rates: VecDeque::new(),
            peaks: Peaks::default(),
            outage: None,
            rises: VecDeque::new(),
            period_ends: Duration::ZERO,
        }
    }

    /// `lead` is how long it takes to react, and `horizon` the furthest that a trend will be asked for.
    pub fn observe(&mut self, sample: &Sample, job: &Job, lead: Duration, horizon: Duration) {
        let arriving = sample.rates().0;
        let length = self.smoothing.choose(arriving, self.rates.iter().rev().map(|(_, rate)| *rate));
        // A live move is quick enough to follow noise.
        self.is_noisy = length > 1 && job.restart.is_some();
        self.span = match self.is_noisy {
            true => sample.interval * length - sample.interval / 2,
            false => SMOOTHING.min(job.objective.latency),
        };
        let lasting = self.without_catching_up(arriving, sample.interval);
        self.at = sample.at;
        self.now = sample.origin + sample.at;
        self.rates.push_back((sample.at, arriving));
        let kept = SMOOTHING + horizon + Smoothing::longest(sample.interval);
        self.rates.retain(|(then, _)| sample.at - *then <= kept);
        self.peaks.observe(sample.at, self.level());
        if sample.is_unlimited() || sample.is_guess {
            return;
        }

        let level = if self.outage.is_some() { lasting } else { self.level() };
        self.history.observe(self.now, if self.is_noisy { level } else { lasting });
        if let Some(rise) = self.rises.back_mut() {
            rise.to = rise.to.max(level);
        }
        if sample.at >= self.period_ends {
            self.period_ends = sample.at + lead;
            let from = self.outage.as_ref().map_or(level, |outage| outage.level);
            slide(&mut self.rises, Rise { from, to: from }, PERIODS);
        }
    }

    /// The rate, less what only makes up for an outage of the input.
    fn without_catching_up(&mut self, rate: f64, interval: Duration) -> f64 {
        let level = self.level();
        if self.outage.is_none() && rate < SILENT * level {
            self.outage = Some(Outage { level, missing_rows: 0.0 });
        }
        let Some(outage) = &mut self.outage else { return rate };
        outage.missing_rows += (outage.level - rate) * interval.as_secs_f64();
        let lasting = rate.min(outage.level);
        let is_usual = (SILENT * outage.level..=CAUGHT_UP * outage.level).contains(&rate);
        self.outage.take_if(|outage| is_usual || outage.missing_rows < 0.0);
        lasting
    }

    /// The rates that made up the level so long ago. There are none if it was not measured then.
    fn rates_before(&self, ago: Duration) -> Vec<f64> {
        let mut earlier = self.rates.iter().rev().skip_while(|(then, _)| self.at - *then < ago).peekable();
        let end = earlier.peek().map_or(Duration::ZERO, |(end, _)| *end);
        earlier.take_while(|(then, _)| end - *then < self.span).map(|(_, rate)| *rate).collect()
    }

    /// The rate now.
    pub fn level(&self) -> f64 {
        aview1(&self.rates_before(Duration::ZERO)).mean().unwrap_or(0.0)
    }

    /// The highest level of the last `time`, or the last sample's rate if that is higher still and not noise.
    pub fn peak(&self, time: Duration) -> f64 {
        let latest = self.rates.back().filter(|_| !self.is_noisy).map_or(0.0, |(_, rate)| *rate);
        self.peaks.over(self.at, time).unwrap_or(0.0).max(self.level()).max(latest)
    }

    /// Where a rate will be after `time`, if it climbed in both halves of as long a time. A step is no climb.
    pub fn trend(&self, time: Duration) -> f64 {
        let level = self.level();
        let Some(first) = aview1(&self.rates_before(time)).mean() else { return level };
        let climbs =
            self.rates_before(time / 2).into_iter().map(|middle| (level - middle).min(middle - first));
        level + (2.0 * climbs.fold(f64::MAX, f64::min)).clamp(0.0, level * (MOST_TREND - 1.0))
    }

    /// Where earlier climbs from the present level went within `time`, if the rate climbs now.
    pub fn precedent(&self, time: Duration) -> Option<f64> {
        self.history.precedent(self.level(), time).filter(|_| self.outage.is_none())
    }

    /// What the last cycle brought within `lead` of this point.
    pub fn cycle(&self, lead: Duration) -> f64 {
        self.history.ahead(self.now, lead)
    }

    /// A high quantile of what may come before a move could follow, from this rate. Noise is no rise.
    pub fn rise(&self, rate: f64) -> f64 {
        if self.is_noisy {
            return rate;
        }
        let repeated =
            |Rise { from, to }: &Rise| if to > from { (rate * to / from).min(BEYOND * to) } else { 0.0 };
        let mut rates = Vec::from_iter(self.rises.iter().map(repeated).filter(|repeated| *repeated > rate));
        rates.sort_by(|a, b| b.total_cmp(a));
        rates.get(EXCUSED + (self.rises.len() as f64 * OUTRUNNING) as usize).copied().unwrap_or(rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{StageSample, Supply};

    const LEAD: Duration = Duration::from_secs(2);

    /// After ten minutes, each of which has these rates for ten seconds apiece.
    fn after_minutes_of(rates: [f64; 6]) -> Forecast {
        let mut forecast = Forecast::new(RateHistory::default());
        for second in 0..600 {
            let supply = Some(Supply::Arriving { rows: rates[second % 60 / 10], backlog: 0.0 });
            let sample = Sample {
                at: Duration::from_secs(second as u64),
                interval: Duration::from_secs(1),
                stages: vec![StageSample { supply, ..StageSample::default() }],
                ..Sample::default()
            };
            forecast.observe(&sample, &Job::default(), LEAD, LEAD);
        }
        forecast
    }

    #[test]
    fn bursts_that_keep_coming_are_expected() {
        let forecast = after_minutes_of([100.0, 100.0, 100.0, 300.0, 100.0, 100.0]);
        assert_eq!(forecast.rise(100.0), 300.0);
        assert_eq!(forecast.cycle(Duration::from_secs(40)), 300.0);
    }

    #[test]
    fn the_catching_up_after_an_outage_is_not_taken_for_demand() {
        let forecast = after_minutes_of([100.0, 0.0, 0.0, 300.0, 100.0, 100.0]);
        assert_eq!(forecast.rise(100.0), 100.0);
        assert_eq!(forecast.cycle(Duration::from_secs(40)), 100.0);
    }
}
