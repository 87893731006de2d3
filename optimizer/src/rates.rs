//! The `rates` policy: the rate model's load decides executors and fusion, and latency decides batching.
//!
//! Growth is prompt. Giving resources back waits for a calm, and the calm doubles whenever the job had
//! to grow again soon afterwards, so that load which swings causes a bounded number of moves.

use std::time::Duration;

use crate::batching::Batcher;
use crate::load::{Load, RateModel, StageLoad};
use crate::peaks::LONGEST_CALM;
use crate::scaling::{Case, Scaler, Verdict};
use crate::sliding::Sliding;
use crate::wording::{count, span};
use crate::{Decision, Job, Policy, Sample, Sizing, fusion};

const SHORTEST_CALM: Duration = Duration::from_secs(3);
/// How long trouble must last before the user hears of it, and how long until they hear again.
const WARN_AFTER: Duration = Duration::from_secs(2);
const WARN_EVERY: Duration = Duration::from_secs(60);

pub struct Rates {
    pub(crate) job: Job,
    pub(crate) scalers: Vec<Scaler>,
    pub(crate) calm: Duration,
    model: RateModel,
    batcher: Batcher,
    sliding: Sliding,
    /// When the last sample was taken, of what sizing, and each stage's load in it.
    last_sample: Option<(Duration, Sizing, Vec<StageLoad>)>,
    last_move: Option<Duration>,
    last_release: Option<Duration>,
    last_warning: Option<Duration>,
    troubled_since: Option<Duration>,
}

/// A dip that is shorter than the cooldown is not worth two restarts.
fn shortest_calm(job: &Job) -> Duration {
    job.restart.map_or(SHORTEST_CALM, |_| job.cooldown.clamp(SHORTEST_CALM, LONGEST_CALM))
}

impl Rates {
    pub fn new(job: Job) -> Self {
        Self {
            scalers: job.stages.iter().map(|_| Scaler::default()).collect(),
            calm: shortest_calm(&job),
            job,
            model: RateModel::default(),
            batcher: Batcher::default(),
            sliding: Sliding::default(),
            last_sample: None,
            last_move: None,
            last_release: None,
            last_warning: None,
            troubled_since: None,
        }
    }

    /// `None` if the sample is stale or makes no sense.
    pub(crate) fn observe(&mut self, sample: &Sample, current: &Sizing) -> Option<Load> {
        let at = sample.at;
        if !sample.is_sound(self.job.stages.len())
            || at <= self.last_sample.as_ref().map_or(Duration::ZERO, |it| it.0)
        {
            return None;
        }
        // A move counts once it is seen, since advice may not be taken and users make moves of their own.
        if let Some((then, before, loads)) =
            self.last_sample.take().filter(|(_, before, _)| before != current)
        {
            self.note_move(then, &before, current, &loads);
        }
        let load = self.model.observe(&self.job, sample, current.linger);
        self.scalers.iter_mut().zip(&load.stages).for_each(|(scaler, stage)| scaler.observe(at, stage));
        self.batcher.observe(&self.job, sample, &load, current.linger);
        self.last_sample = Some((at, current.clone(), load.stages.clone()));
        Some(load)
    }

    pub(crate) fn is_cooling(&self, at: Duration) -> bool {
        self.last_move.is_some_and(|moved| at - moved < self.job.cooldown)
    }

    /// Each stage's scaler, with what it would judge.
    pub(crate) fn cases<'a>(
        &'a mut self,
        at: Duration,
        job: &'a Load,
        current: &'a Sizing,
    ) -> impl Iterator<Item = (&'a mut Scaler, Case<'a>)> {
        let (cores, rules) = (self.job.cores, self.job.rules);
        let calm = rules.shrink_after.map_or(self.calm, |calm| calm.min(LONGEST_CALM));
        let stages = self.job.stages.iter().zip(&job.stages).zip(&current.executors);
        let case =
            move |((stage, load), &executors)| Case { at, stage, load, job, executors, cores, calm, rules };
        self.scalers.iter_mut().zip(stages.map(case))
    }

    /// The next sizing, the reasons for it, and any trouble that no sizing would cure.
    pub(crate) fn choose(
        &mut self,
        at: Duration,
        load: &Load,
        current: &Sizing,
    ) -> (Sizing, Vec<String>, Option<String>) {
        let (mut next, mut reasons, mut stuck) = (current.clone(), Vec::new(), None);
        for ((scaler, case), next) in self.cases(at, load, current).zip(&mut next.executors) {
            match if case.stage.is_free() { scaler.judge(&case) } else { Verdict::Keep } {
                Verdict::Keep => {}
                Verdict::Stuck(why) => stuck = Some(why),
                Verdict::Resize { executors, because } => {
                    *next = executors;
                    reasons.push(because);
                }
            }
        }
        let (job, calm) = (&self.job, self.calm);
        let peak = |(scaler, stage): (&Scaler, &StageLoad)| {
            scaler.peak(at, calm).or((stage.unobserved && at >= calm).then_some(stage.lasting))
        };
        let peaks: Vec<_> = self.scalers.iter().zip(&load.stages).map(peak).collect();
        reasons.extend(
            fusion::choose(job, load, &peaks, &mut next).filter(|_| next.executors == current.executors),
        );
        reasons.extend(Batcher::choose_rows(job, load, &mut next));
        reasons.extend(self.batcher.choose_linger(job, at, calm, &mut next));
        (next, reasons, self.trouble(load, stuck))
    }

    fn trouble(&self, load: &Load, stuck: Option<String>) -> Option<String> {
        let (job, overdue) = (&self.job, count(load.backlog));
        let short_of_cores = (load.cores > job.cores as f64).then(|| {
            let (rate, cores, enough) = (count(load.demand), job.cores, load.cores.ceil());
            format!("{rate} rows/s need {:.1} cores and the job has {cores}; give it {enough}", load.cores)
        });
        let behind = load.backlog > load.demand * job.objective.latency.as_secs_f64() && load.shortfall > 0.0;
        let falling_behind = || {
            let more = count(load.shortfall);
            behind.then(|| {
                format!(
                    "{overdue} rows are overdue, and {more} more each second; free some cores or add more"
                )
            })
        };
        let late = || {
            let cores = load.cores * (1.0 + load.backlog / load.drain_seconds / load.demand);
            let allowed = span(job.objective.catch_up.filter(|_| cores > job.cores as f64)?);
            Some(format!(
                "catching up on {overdue} rows in {allowed} needs {cores:.1} cores, and the job has {}",
                job.cores
            ))
        };
        let advice = if job.pinned_linger.is_some_and(|it| !it.is_zero()) {
            "lower 'batch.linger'"
        } else {
            "raise 'slo.latency'"
        };
        let too_slow = || Some(format!("{}; {advice}", self.batcher.miss(job)?));
        short_of_cores
            .or(stuck)
            .filter(|_| !load.unlimited)
            .or_else(falling_behind)
            .or_else(late)
            .or_else(too_slow)
    }

    /// Starts the cooldown if there is a move. Without one, tells of trouble that has lasted.
    pub(crate) fn announce(
        &mut self,
        at: Duration,
        next: Option<Decision>,
        trouble: Option<String>,
    ) -> Option<Decision> {
        self.troubled_since = self.troubled_since.or(Some(at)).filter(|_| trouble.is_some());
        if next.is_some() {
            self.last_move = Some(at);
            return next;
        }
        self.troubled_since.filter(|since| at - *since >= WARN_AFTER)?;
        if self.last_warning.is_some_and(|warned| at - warned < WARN_EVERY) {
            return None;
        }
        self.last_warning = Some(at);
        trouble.map(|why| Decision::Warn(format!("The objective cannot be met: {why}.")))
    }

    /// Lengthens the calm if resources that were just given back are needed again.
    fn note_move(&mut self, at: Duration, from: &Sizing, to: &Sizing, loads: &[StageLoad]) {
        let size = |sizing: &Sizing| sizing.threads() + sizing.workers;
        if size(to) < size(from) || (size(to) == size(from) && to.linger > from.linger) {
            self.last_release = Some(at);
        } else if (size(to) > size(from) || to.linger < from.linger)
            && let Some(released) = self.last_release.take()
        {
            let regretted = at - released < 2 * self.calm;
            self.calm = (if regretted { self.calm * 2 } else { self.calm / 2 })
                .clamp(shortest_calm(&self.job), LONGEST_CALM);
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
            Some(length) => Some(self.sliding.add(sample, current, length, self.job.cooldown)?),
            None => None,
        };
        let load =
            self.observe(mean.as_ref().unwrap_or(sample), current).filter(|_| !self.is_cooling(sample.at))?;
        let (next, reasons, trouble) = self.choose(sample.at, &load, current);
        self.announce(
            sample.at,
            (next != *current).then(|| Decision::by_rule(next, reasons.join("; "))),
            trouble,
        )
    }

    fn adapt(&mut self, job: &Job) {
        self.job = job.clone();
        self.scalers.iter_mut().for_each(Scaler::lift_ceiling);
    }
}
