//! When a job belongs on one thread. A row costs more CPU when it passes between threads, and threads start at once.
//!
//! So a job leaves one thread late. What it measures on several overstates what it would need on one, so the way
//! back is a trial, and trials that fail come ever more seldom.

use std::time::Duration;

use super::baseline::Baseline;
use crate::load::Load;
use crate::{Job, Sizing};

/// How busy one thread may be for good.
pub const FULL: f64 = 0.98;
/// It may be busier until rows would be late by this share of the objective, or by the next, in the seconds that it takes
/// to see that and to split.
const LATE_SHARE: f64 = 0.5;
const LATEST: Duration = Duration::from_millis(500);
const REACTION: f64 = 0.5;
/// A trial lasts a cooldown. Its rows may fall behind meanwhile by about this share of the objective, and to catch up
/// afterwards the job must be using no more than the next share of its cores.
const TRIAL_SHARE: f64 = 0.8;
const CORES_SHARE: f64 = 0.65;
/// Passing between threads makes a row at most this many times as dear.
const MOST_INFLATION: f64 = 2.0;
/// The cost on one thread is believed to rise by at most this factor a window, since machines have slow spells.
const DRIFT: f64 = 1.1;
/// Once one thread is left or tried, it is barred at this share of that rate and above. The bar doubles each time,
/// until one thread has lasted.
const LIKE_RATE: f64 = 0.85;
const BARS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(600));
const LASTING: Duration = Duration::from_secs(20);

/// A job needs no margin on one thread, if it has no subprocess to start and its objective outlasts the wait
/// for the next decision.
pub fn needs_no_margin(job: &Job, load: &Load) -> bool {
    let is_patient = job.objective.latency >= job.cooldown / 2 && !load.required && !load.unlimited;
    is_patient && job.restart.is_none() && job.stages.iter().all(|stage| !stage.waits)
}

/// The load that such a job can stay on one thread with, for now.
pub fn bearable(job: &Job, load: &Load) -> f64 {
    let patience = job.objective.latency.mul_f64(LATE_SHARE).min(LATEST).as_secs_f64();
    FULL.max(1.0 + (patience - load.waited) / REACTION)
}

#[derive(Default)]
pub struct SingleThread {
    /// Since when the job has been on one thread.
    since: Option<Duration>,
    /// The seconds that a row took there.
    cost: Option<f64>,
    bar: Duration,
    /// Until when, and from what rate up.
    barred: (Duration, f64),
}

impl SingleThread {
    pub fn observe(&mut self, at: Duration, rate: f64, current: &Sizing) {
        if current.threads() > 1 {
            if self.since.take().is_some() {
                self.raise_bar(at, rate);
            }
        } else if at - *self.since.get_or_insert(at) >= LASTING {
            self.bar = Duration::ZERO;
        }
    }

    pub fn measure(&mut self, baseline: &Baseline) {
        if baseline.sizing.threads() == 1 && baseline.rate > 0.0 {
            self.cost = Some(baseline.busy_per_row().min(self.cost.map_or(f64::MAX, |it| it * DRIFT)));
        }
    }

    /// The job on one thread, if that is worth trying at this rate.
    pub fn trial(&self, job: &Job, at: Duration, rate: f64, baseline: &Baseline) -> Option<Sizing> {
        let current = &baseline.sizing;
        let executors = job.stages.iter().zip(&current.executors);
        let executors = executors.map(|(stage, now)| if stage.is_free() { 1 } else { *now }).collect();
        let alone = job.fully_fused(Sizing { executors, ..current.clone() });
        let is_open = current.threads() > 1 && current.workers == 1 && job.candidates.is_empty();
        let is_barred = at < self.barred.0 && rate >= self.barred.1;

        // Either one thread has borne this rate, or the objective would outlast a trial that gains nothing.
        let has_borne = self.cost.is_some_and(|cost| cost * rate <= FULL);
        let seconds = job.cooldown.as_secs_f64().max(REACTION);
        let outlasted = 1.0 + TRIAL_SHARE * job.objective.latency.as_secs_f64() / seconds;
        let recoverable = outlasted.min(CORES_SHARE * job.cores as f64);
        let most = if has_borne { MOST_INFLATION } else { recoverable.min(MOST_INFLATION) };
        (is_open && !is_barred && alone.threads() == 1 && baseline.busy_per_row() * rate <= most)
            .then_some(alone)
    }

    /// The old cost justifies one trial only.
    pub fn begin(&mut self, at: Duration, rate: f64) {
        self.cost = None;
        self.raise_bar(at, rate);
    }

    fn raise_bar(&mut self, at: Duration, rate: f64) {
        self.bar = (self.bar * 2).clamp(BARS.0, BARS.1);
        self.barred = (at + self.bar, rate * LIKE_RATE);
    }
}
