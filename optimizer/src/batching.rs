//! Batch size and linger. Larger and rarer batches cost less CPU, so both are as high as latency allows.
//!
//! A row's latency is about its linger plus the time that its batch takes through the stages. Linger
//! gets up to half of the objective, and a batch's work about an eighth.

use std::time::Duration;

use isobar_types::display::span;

use crate::load::Load;
use crate::{Job, Sample, Sizing};

pub const MAX_ROWS: usize = 8192;
pub const MIN_ROWS: usize = 2;
/// Markers wait behind a queue, and so it bounds a migration's pause.
pub const USUAL_QUEUE: Duration = Duration::from_millis(5);
/// Until it has been measured, a stage that waits may take any time over a row.
const UNMEASURED_ROWS: usize = 16;
/// The most of the objective that the linger may take, so that a queue which forms suddenly has room.
pub const LINGER_SHARE: f64 = 0.5;
/// Waking less often than this saves nothing that can be measured.
const MAX_LINGER: Duration = Duration::from_millis(250);
/// Timers are no finer than this.
const MIN_LINGER: Duration = Duration::from_millis(1);
/// A marker waits behind a few batches, so each must be quick however loose the objective is.
const MAX_BATCH_TIME: Duration = Duration::from_millis(10);
/// How many samples in a row must miss the objective before linger is cut.
const MISSES_BEFORE_CUT: u32 = 2;
/// Linger doubles only if latency would then stay below this share of the objective.
const HEADROOM_SHARE: f64 = 0.75;
/// A batch's work may take one part in this many of the objective.
const WORK_PART: u32 = 8;
/// Batch size is left alone until it is too large by the first factor, or too small by the second.
const SHRINK_FACTOR: usize = 2;
const GROW_FACTOR: usize = 4;

pub fn first_rows(job: &Job) -> usize {
    if job.stages.iter().any(|stage| stage.waits) { UNMEASURED_ROWS } else { MAX_ROWS }
}

pub fn longest_linger(job: &Job) -> Duration {
    job.objective.latency.mul_f64(LINGER_SHARE).min(MAX_LINGER)
}

/// Follows the latency, and chooses batch size and linger by it.
#[derive(Default)]
pub struct BatchTuner {
    misses: u32,
    /// Since when latency has had room for twice the linger.
    headroom_since: Option<Duration>,
    latency: Duration,
}

impl BatchTuner {
    pub fn observe(&mut self, job: &Job, sample: &Sample, load: &Load, linger: Duration) {
        let Some(latency) = sample.latency else { return };
        // Latency that comes from a backlog is for more executors to cure.
        self.misses = if latency > job.objective.latency && !load.is_behind() { self.misses + 1 } else { 0 };
        let has_headroom = latency + linger.max(MIN_LINGER) < job.objective.latency.mul_f64(HEADROOM_SHARE);
        self.headroom_since = self.headroom_since.or(Some(sample.at)).filter(|_| has_headroom);
        self.latency = latency;
    }

    /// The measurement, if the objective has been missed for a while with no backlog to blame.
    pub fn miss(&self, job: &Job) -> Option<String> {
        (self.misses >= MISSES_BEFORE_CUT).then(|| self.measurement(job))
    }

    /// Sets `next.batch_rows`, and returns the reason if it changed.
    pub fn choose_rows(job: &Job, load: &Load, next: &mut Sizing) -> Option<String> {
        let work: f64 = load.stages.iter().map(|stage| stage.rate * stage.seconds_per_row).sum();
        let seconds_per_row = Some(work / load.demand).filter(|cost| cost.is_normal())?;
        let allowed = (job.objective.latency / WORK_PART).min(MAX_BATCH_TIME);
        let quick = ((allowed.as_secs_f64() / seconds_per_row) as usize).max(MIN_ROWS);
        let fitting = quick.min(MAX_ROWS);
        let arriving = match load.is_behind() {
            true => usize::MAX,
            false => (load.demand * next.linger.as_secs_f64()) as usize,
        };
        // The limit matters only while batches reach it.
        let rows = next.batch_rows;
        let filled = arriving.min(next.batch_rows);
        let is_too_large = filled > quick.saturating_mul(SHRINK_FACTOR);
        let is_too_small = filled == rows && fitting >= (GROW_FACTOR * rows).min(MAX_ROWS) && fitting > rows;
        if job.pinned_batch_rows.is_some() || !(is_too_large || is_too_small) {
            return None;
        }
        next.batch_rows = 1 << fitting.ilog2();
        let takes = span(Duration::from_secs_f64(filled as f64 * seconds_per_row));
        Some(format!("a batch takes {takes} of work, and should take at most {}", span(allowed)))
    }

    /// Sets `next.linger`, and returns the reason if it changed.
    pub fn choose_linger(
        &mut self,
        job: &Job,
        at: Duration,
        shrink_delay: Duration,
        next: &mut Sizing,
    ) -> Option<String> {
        let linger = if self.misses >= MISSES_BEFORE_CUT {
            Some(next.linger / 2).filter(|half| *half >= MIN_LINGER).unwrap_or_default()
        } else {
            self.headroom_since.filter(|since| at - *since >= shrink_delay)?;
            (next.linger * 2).max(MIN_LINGER).min(longest_linger(job))
        };
        if job.pinned_linger.is_some() || linger == next.linger {
            return None;
        }
        next.linger = linger;
        self.misses = 0;
        self.headroom_since = None;
        Some(self.measurement(job))
    }

    fn measurement(&self, job: &Job) -> String {
        let statistic = job.objective.statistic;
        let objective = span(job.objective.latency);
        format!("{statistic} latency is {} against an objective of {objective}", span(self.latency))
    }
}
