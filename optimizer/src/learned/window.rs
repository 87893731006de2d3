//! Adds up the samples of one sizing, until they are enough to learn from.

use std::time::Duration;

use crate::load::Load;
use crate::{Job, Sample, Sizing, StageSample};

const SHORTEST: Duration = Duration::from_secs(2);
/// Rows may leave only once a linger, so a window spans this many.
const LINGERS: u32 = 4;
/// A window whose rate varied by more than this factor says nothing of any one rate.
const STEADY: f64 = 1.3;

#[derive(Default)]
pub struct Window {
    /// The sizing, and since when it has stood.
    sizing: Option<(Sizing, Duration)>,
    sum: WindowTotals,
    was_behind: bool,
}

/// Sums over a window. Sizes are those at its end.
#[derive(Default)]
pub struct WindowTotals {
    pub seconds: f64,
    pub stages: Vec<StageSample>,
    pub cpu: f64,
    pub memory_bytes: f64,
    pub arrived: f64,
    /// Those of the samples that no backlog touched.
    latencies: Vec<Duration>,
    rates: Vec<f64>,
    backlogs: Vec<f64>,
    unlimited: bool,
    has_met_backlog: bool,
}

impl Window {
    /// How long the sizing has stood.
    pub fn stood(&self, at: Duration) -> Duration {
        self.sizing.as_ref().map_or(Duration::ZERO, |(_, since)| at - *since)
    }

    /// A window closes early on two misses in a row, so that they are acted on.
    pub fn add(&mut self, job: &Job, sample: &Sample, load: &Load, current: &Sizing) -> Option<WindowTotals> {
        let is_behind = load.is_behind();
        let is_clear = !std::mem::replace(&mut self.was_behind, is_behind) && !is_behind;
        // The first sample of a sizing is of the move, or of warming up.
        if self.sizing.as_ref().is_none_or(|(sizing, _)| sizing != current) {
            (self.sizing, self.sum) = (Some((current.clone(), sample.at)), WindowTotals::default());
            return None;
        }
        self.sum.add(sample, load);
        self.sum.has_met_backlog |= !is_clear;
        self.sum.latencies.extend(sample.latency.filter(|_| is_clear));
        let misses = self.sum.latencies.iter().rev().take_while(|it| **it > job.objective.latency).count();
        let is_full = self.sum.seconds >= SHORTEST.max(current.linger * LINGERS).as_secs_f64() - 0.1;
        (is_full || misses >= 2).then(|| std::mem::take(&mut self.sum))
    }
}

impl WindowTotals {
    /// For when there is no time to wait for more.
    pub fn of(sample: &Sample, load: &Load) -> Self {
        let mut only = Self::default();
        only.add(sample, load);
        only
    }

    fn add(&mut self, sample: &Sample, load: &Load) {
        self.stages.resize(sample.stages.len(), StageSample::default());
        for (sum, more) in self.stages.iter_mut().zip(&sample.stages) {
            *sum = StageSample {
                rows_in: sum.rows_in + more.rows_in,
                rows_out: sum.rows_out + more.rows_out,
                busy: sum.busy + more.busy,
                busiest: sum.busiest + more.busiest,
                cpu: sum.cpu + more.cpu,
                bytes_out: sum.bytes_out + more.bytes_out,
                ..*more
            };
        }
        self.seconds += sample.interval.as_secs_f64();
        self.cpu += sample.cpu;
        self.arrived += load.arriving * sample.interval.as_secs_f64();
        self.memory_bytes = sample.memory_bytes;
        self.rates.push(load.arriving);
        self.backlogs.push(load.backlog);
        self.unlimited |= load.unlimited;
    }

    pub fn sources(&self) -> impl Iterator<Item = &StageSample> {
        self.stages.iter().filter(|stage| stage.supply.is_some())
    }

    /// The rows that the job worked on. Without a backlog, what arrived is a steadier count of them.
    pub fn rows(&self) -> f64 {
        let released = self.sources().map(|source| source.rows_in).sum();
        if self.has_met_backlog || self.is_behind() { released } else { self.arrived }
    }

    pub fn highest_rate(&self) -> f64 {
        self.rates.iter().copied().fold(0.0, f64::max)
    }

    /// The second highest, since one pause of the machine is not the sizing's fault.
    pub fn latency(&self) -> Option<Duration> {
        let mut latencies = self.latencies.clone();
        latencies.sort_unstable();
        latencies.iter().rev().nth(1).copied()
    }

    pub fn is_behind(&self) -> bool {
        self.unlimited || self.backlogs.iter().filter(|rows| **rows > 0.0).count() * 2 > self.backlogs.len()
    }

    /// `None` where the input was unlimited, or a backlog was being worked off.
    pub fn kept_up(&self) -> Option<bool> {
        let has_grown = self.backlogs.last() > self.backlogs.first();
        (!self.unlimited && (has_grown || !self.is_behind())).then(|| !self.is_behind())
    }

    pub fn is_steady(&self) -> bool {
        self.rates.iter().all(|rate| rate * STEADY >= self.highest_rate())
    }

    pub fn is_whole(&self) -> bool {
        self.seconds >= SHORTEST.as_secs_f64() - 0.1
    }
}
