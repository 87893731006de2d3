//! The `rates` policy: the rate model's load decides executors and fusion, and latency decides batching.
//!
//! Growth is prompt. Giving resources back waits for a calm, and the calm doubles whenever the job had
//! to grow again soon afterwards, so that load which swings causes a bounded number of moves.

use std::time::Duration;

use crate::batching::Batcher;
use crate::load::{Load, RateModel, StageLoad};
use crate::scaling::{Case, Scaler, Verdict};
use crate::wording::count;
use crate::{Decision, Job, Policy, Sample, Sizing, fusion};

const SHORTEST_CALM: Duration = Duration::from_secs(3);
const LONGEST_CALM: Duration = Duration::from_secs(300);
/// How long trouble must last before the user hears of it, and how long until they hear again.
const WARN_AFTER: Duration = Duration::from_secs(2);
const WARN_EVERY: Duration = Duration::from_secs(60);

pub struct Rates {
    job: Job,
    model: RateModel,
    scalers: Vec<Scaler>,
    batcher: Batcher,
    calm: Duration,
    last_sample: Duration,
    last_move: Option<Duration>,
    last_release: Option<Duration>,
    last_warning: Option<Duration>,
    troubled_since: Option<Duration>,
}

impl Rates {
    pub fn new(job: Job) -> Self {
        Self {
            scalers: job.stages.iter().map(|_| Scaler::default()).collect(),
            job,
            model: RateModel::default(),
            batcher: Batcher::default(),
            calm: SHORTEST_CALM,
            last_sample: Duration::ZERO,
            last_move: None,
            last_release: None,
            last_warning: None,
            troubled_since: None,
        }
    }

    /// The next sizing, the reasons for it, and any trouble that no sizing would cure.
    fn choose(
        &mut self,
        at: Duration,
        load: &Load,
        current: &Sizing,
    ) -> (Sizing, Vec<String>, Option<String>) {
        let (job, calm) = (&self.job, self.calm);
        let (mut next, mut reasons, mut trouble) = (current.clone(), Vec::new(), None);
        for (index, (stage, scaler)) in job.stages.iter().zip(&mut self.scalers).enumerate() {
            let executors = current.executors[index];
            let case =
                Case { at, stage, load: &load.stages[index], job: load, executors, cores: job.cores, calm };
            match if stage.is_free() { scaler.judge(&case) } else { Verdict::Keep } {
                Verdict::Keep => {}
                Verdict::Stuck(why) => trouble = Some(why),
                Verdict::Resize { executors, because } => {
                    next.executors[index] = executors;
                    reasons.push(because);
                }
            }
        }
        let peak = |(scaler, stage): (&Scaler, &StageLoad)| {
            scaler.peak(at, calm).or((stage.unobserved && at >= calm).then_some(stage.lasting))
        };
        let peaks: Vec<_> = self.scalers.iter().zip(&load.stages).map(peak).collect();
        reasons.extend(
            fusion::choose(job, load, &peaks, &mut next).filter(|_| next.executors == current.executors),
        );
        reasons.extend(Batcher::choose_rows(job, load, &mut next));
        reasons.extend(self.batcher.choose_linger(job, at, calm, &mut next));

        if load.cores > job.cores as f64 {
            let (rate, cores, enough) = (count(load.demand), job.cores, load.cores.ceil());
            trouble = Some(format!(
                "{rate} rows/s need {:.1} cores and the job has {cores}; give it {enough}",
                load.cores
            ));
        }
        let behind = load.backlog > load.demand * job.objective.latency.as_secs_f64() && load.shortfall > 0.0;
        let falling_behind = || {
            let (overdue, more) = (count(load.backlog), count(load.shortfall));
            behind.then(|| {
                format!(
                    "{overdue} rows are overdue, and {more} more each second; free some cores or add more"
                )
            })
        };
        let advice = if job.pinned_linger.is_some_and(|it| !it.is_zero()) {
            "lower 'batch.linger'"
        } else {
            "raise 'slo.latency'"
        };
        let too_slow = || Some(format!("{}; {advice}", self.batcher.miss(job)?));
        (next, reasons, trouble.filter(|_| !load.unlimited).or_else(falling_behind).or_else(too_slow))
    }

    /// Lengthens the calm if resources that were just given back are needed again.
    fn note_move(&mut self, at: Duration, from: &Sizing, to: &Sizing) {
        let unfused = |sizing: &Sizing| sizing.fused.iter().filter(|fused| !**fused).count();
        let size = |sizing: &Sizing| sizing.executors.iter().sum::<usize>() + unfused(sizing);
        if size(to) < size(from) || to.linger > from.linger {
            self.last_release = Some(at);
        } else if (size(to) > size(from) || to.linger < from.linger)
            && let Some(released) = self.last_release.take()
        {
            let regretted = at - released < 2 * self.calm;
            self.calm =
                (if regretted { self.calm * 2 } else { self.calm / 2 }).clamp(SHORTEST_CALM, LONGEST_CALM);
        }
        (0..to.executors.len())
            .filter(|at| from.executors[*at] != to.executors[*at])
            .for_each(|at| self.model.discount(at));
        self.last_move = Some(at);
    }
}

impl Policy for Rates {
    fn decide(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision> {
        let at = sample.at;
        if !sample.is_sound(self.job.stages.len()) || at <= self.last_sample {
            return None;
        }
        self.last_sample = at;
        let load = self.model.observe(&self.job, sample, current.linger);
        self.scalers
            .iter_mut()
            .zip(&load.stages)
            .for_each(|(scaler, stage)| scaler.observe(at, stage, LONGEST_CALM));
        self.batcher.observe(&self.job, sample, &load, current.linger);
        if self.last_move.is_some_and(|moved| at - moved < self.job.cooldown) {
            return None;
        }

        let (next, reasons, trouble) = self.choose(at, &load, current);
        self.troubled_since = self.troubled_since.or(Some(at)).filter(|_| trouble.is_some());
        if next != *current {
            self.note_move(at, current, &next);
            return Some(Decision::Move { to: next, because: reasons.join("; ") });
        }
        self.troubled_since.filter(|since| at - *since >= WARN_AFTER)?;
        if self.last_warning.is_some_and(|warned| at - warned < WARN_EVERY) {
            return None;
        }
        self.last_warning = Some(at);
        trouble.map(|why| Decision::Warn(format!("The objective cannot be met: {why}.")))
    }
}
