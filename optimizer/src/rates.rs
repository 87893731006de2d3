//! The `rates` policy: the rate model's load decides executors and fusion, and latency decides batching.
//!
//! Growth is prompt. Resources are given back only once the load has stayed low for the shrink delay. That doubles
//! whenever the job had to grow again soon afterwards, so that load which swings causes a bounded number of moves.

use std::time::Duration;

use isobar_types::display::{count, span};

use crate::announcer::Announcer;
use crate::batching::BatchTuner;
use crate::load::{Load, RateModel, StageLoad};
use crate::peaks::MAX_SHRINK_DELAY;
use crate::scaling::{ScalingAction, ScalingContext, StageScaler};
use crate::sliding_window::SlidingWindow;
use crate::{Decision, Job, Policy, Sample, Sizing, fusion};

const MIN_SHRINK_DELAY: Duration = Duration::from_secs(3);

/// The policy that sizes a job by its measured rates and costs, with no learning.
pub struct Rates {
    job: Job,
    scalers: Vec<StageScaler>,
    shrink_delay: Duration,
    model: RateModel,
    batch_tuner: BatchTuner,
    window: SlidingWindow,
    last_sample: Option<LastSample>,
    announcer: Announcer,
    last_release: Option<Duration>,
}

struct LastSample {
    at: Duration,
    sizing: Sizing,
    loads: Vec<StageLoad>,
}

/// What the rate model would do.
struct Proposal {
    sizing: Sizing,
    /// For each way in which that differs from the current sizing.
    reasons: Vec<String>,
    /// What no sizing would cure.
    trouble: Option<String>,
}

/// A dip that is shorter than the cooldown is not worth two restarts.
fn min_shrink_delay(job: &Job) -> Duration {
    job.restart.map_or(MIN_SHRINK_DELAY, |_| job.cooldown.clamp(MIN_SHRINK_DELAY, MAX_SHRINK_DELAY))
}

impl Rates {
    /// With nothing measured yet.
    pub fn new(job: Job) -> Self {
        Self {
            scalers: job.stages.iter().map(|_| StageScaler::default()).collect(),
            shrink_delay: min_shrink_delay(&job),
            job,
            model: RateModel::default(),
            batch_tuner: BatchTuner::default(),
            window: SlidingWindow::default(),
            last_sample: None,
            announcer: Announcer::default(),
            last_release: None,
        }
    }

    /// `None` if the sample is stale or makes no sense.
    fn observe(&mut self, sample: &Sample, current: &Sizing) -> Option<Load> {
        let at = sample.at;
        if !sample.is_sound(self.job.stages.len())
            || at <= self.last_sample.as_ref().map_or(Duration::ZERO, |last| last.at)
        {
            return None;
        }
        // A move counts once it is seen, since advice may not be taken and users make moves of their own.
        if let Some(last) = self.last_sample.take().filter(|last| last.sizing != *current) {
            self.note_move(last.at, &last.sizing, current, &last.loads);
        }
        let load = self.model.observe(&self.job, sample, current.linger);
        for (scaler, stage) in self.scalers.iter_mut().zip(&load.stages) {
            scaler.observe(at, stage);
        }
        self.batch_tuner.observe(&self.job, sample, &load, current.linger);
        self.last_sample = Some(LastSample { at, sizing: current.clone(), loads: load.stages.clone() });
        Some(load)
    }

    /// Each stage's scaler, with what it would judge.
    fn scaling_contexts<'a>(
        &'a mut self,
        at: Duration,
        job: &'a Load,
        current: &'a Sizing,
    ) -> impl Iterator<Item = (&'a mut StageScaler, ScalingContext<'a>)> {
        let cores = self.job.cores;
        let rules = self.job.rules;
        let shrink_delay =
            rules.shrink_after.map_or(self.shrink_delay, |shrink_delay| shrink_delay.min(MAX_SHRINK_DELAY));
        let stages = self.job.stages.iter().zip(&job.stages).zip(&current.executors);
        let context = move |((stage, load), &executors)| ScalingContext {
            at,
            stage,
            load,
            job,
            executors,
            cores,
            least: stage.least_executors(current.workers),
            shrink_delay,
            rules,
        };
        self.scalers.iter_mut().zip(stages.map(context))
    }

    /// Decides executors, then fusion, then batching.
    fn choose(&mut self, at: Duration, load: &Load, current: &Sizing) -> Proposal {
        let mut next = current.clone();
        let mut reasons = Vec::new();
        let mut stuck = None;
        for ((scaler, context), next) in self.scaling_contexts(at, load, current).zip(&mut next.executors) {
            match if context.stage.is_free() { scaler.judge(&context) } else { ScalingAction::Keep } {
                ScalingAction::Keep => {}
                ScalingAction::Stuck(why) => stuck = Some(why),
                ScalingAction::Resize { executors, because } => {
                    *next = executors;
                    reasons.push(because);
                }
            }
        }
        let job = &self.job;
        let shrink_delay = self.shrink_delay;
        let peak = |(scaler, stage): (&StageScaler, &StageLoad)| {
            scaler
                .peak(at, shrink_delay)
                .or((stage.unobserved && at >= shrink_delay).then_some(stage.sustained))
        };
        let peaks: Vec<_> = self.scalers.iter().zip(&load.stages).map(peak).collect();
        reasons.extend(
            fusion::choose(job, load, &peaks, &mut next).filter(|_| next.executors == current.executors),
        );
        reasons.extend(BatchTuner::choose_rows(job, load, &mut next));
        reasons.extend(self.batch_tuner.choose_linger(job, at, shrink_delay, &mut next));
        Proposal { sizing: next, reasons, trouble: self.trouble(load, stuck) }
    }

    /// The most pressing reason why the objective cannot be met, with what the user can do about it.
    fn trouble(&self, load: &Load, stuck: Option<String>) -> Option<String> {
        let job = &self.job;
        // No number of cores or executors is enough for an unlimited source.
        let too_small = short_of_cores(job, load).or(stuck).filter(|_| !load.unlimited);
        too_small
            .or_else(|| falling_behind(job, load))
            .or_else(|| late_catching_up(job, load))
            .or_else(|| self.too_slow())
    }

    fn too_slow(&self) -> Option<String> {
        let miss = self.batch_tuner.miss(&self.job)?;
        let has_pinned_linger = self.job.pinned_linger.is_some_and(|linger| !linger.is_zero());
        let advice = if has_pinned_linger { "lower 'batch.linger'" } else { "raise 'slo.latency'" };
        Some(format!("{miss}; {advice}"))
    }

    /// Lengthens the shrink delay if resources that were just given back are needed again.
    fn note_move(&mut self, at: Duration, from: &Sizing, to: &Sizing, loads: &[StageLoad]) {
        let size = |sizing: &Sizing| sizing.threads() + sizing.workers;
        if size(to) < size(from) || (size(to) == size(from) && to.linger > from.linger) {
            self.last_release = Some(at);
        } else if (size(to) > size(from) || to.linger < from.linger)
            && let Some(released) = self.last_release.take()
        {
            let regretted = at - released < 2 * self.shrink_delay;
            self.shrink_delay = (if regretted { self.shrink_delay * 2 } else { self.shrink_delay / 2 })
                .clamp(min_shrink_delay(&self.job), MAX_SHRINK_DELAY);
        }
        for (stage, scaler) in self.scalers.iter_mut().enumerate() {
            if from.executors[stage] != to.executors[stage] {
                self.model.discount(stage);
                scaler.on_resize(at, &loads[stage], from.executors[stage], to.executors[stage]);
            }
            if to.workers > from.workers {
                scaler.lift_ceiling();
            }
        }
    }
}

impl Policy for Rates {
    fn decide(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision> {
        let mean = match self.job.rules.window {
            Some(length) => Some(self.window.add(sample, current, length, self.job.cooldown)?),
            None => None,
        };
        let load = self.observe(mean.as_ref().unwrap_or(sample), current)?;
        if self.announcer.is_cooling(sample.at, &self.job) {
            return None;
        }
        let Proposal { sizing, reasons, trouble } = self.choose(sample.at, &load, current);
        let next = (sizing != *current).then(|| Decision::by_rule(sizing, reasons.join("; ")));
        let warning = trouble.map(|why| format!("The objective cannot be met: {why}."));
        self.announcer.announce(sample.at, next, warning)
    }

    fn adapt(&mut self, job: &Job) {
        self.job = job.clone();
        for scaler in &mut self.scalers {
            scaler.lift_ceiling();
        }
    }
}

fn short_of_cores(job: &Job, load: &Load) -> Option<String> {
    let cores = job.cores;
    (load.cores > cores as f64).then(|| {
        let rate = count(load.demand);
        let enough = load.cores.ceil();
        format!("{rate} rows/s need {:.1} cores and the job has {cores}; give it {enough}", load.cores)
    })
}

fn falling_behind(job: &Job, load: &Load) -> Option<String> {
    let is_late = load.backlog > load.demand * job.objective.latency.as_secs_f64();
    (is_late && load.shortfall > 0.0).then(|| {
        let overdue = count(load.backlog);
        let more = count(load.shortfall);
        format!("{overdue} rows are overdue, and {more} more each second; free some cores or add more")
    })
}

fn late_catching_up(job: &Job, load: &Load) -> Option<String> {
    let needed = load.cores * (1.0 + load.backlog / load.drain_seconds / load.demand);
    let cores = job.cores;
    let allowed = span(job.objective.catch_up.filter(|_| needed > cores as f64)?);
    let overdue = count(load.backlog);
    Some(format!(
        "catching up on {overdue} rows in {allowed} needs {needed:.1} cores, and the job has {cores}"
    ))
}
