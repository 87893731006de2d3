//! The `learned` policy (OrientStream): the least Σ U(n) among the candidates that are predicted to meet the objective.
//!
//! Samples add up to a `window`. Each window becomes the `baseline` that every `estimate` starts from, and perhaps
//! a `training_sample` for the `job_models`. The `forecast`, with `seasonality`, `plateau` and `ramp`, gives the `demand`
//! to be ready for, and `choice` weighs the `candidates` against it. `rollback` undoes a saving that did harm.
//!
//! The rate model is the `fallback` until there is a baseline, while the input is unlimited, and when no candidate will do.
//! `single_thread`, `visits`, `fan_in` and `restart_damping` each handle one special case.
//!
//! `history` is what is kept between jobs, in the form that `stored` gives it. `profile` is the policy that fills it.

mod baseline;
mod candidates;
mod choice;
mod demand;
mod estimate;
mod fallback;
mod fan_in;
mod forecast;
mod history;
mod job_models;
mod plateau;
mod profile;
mod ramp;
mod restart_damping;
mod rollback;
mod seasonality;
mod single_thread;
mod stored;
mod training_sample;
mod visits;
mod window;

use std::time::Duration;

use crate::load::Load;
use crate::{Assessment, Decision, Job, Policy, Rates, Sample, Sizing};
use baseline::Baseline;
use choice::CandidateEvaluator;
use demand::DemandInputs;
use fallback::Infeasible;
use forecast::Forecast;
pub use history::{Basis, LoadPrediction, SampleHistory, TrainingData};
use isobar_types::display::{count, megabytes};

use job_models::JobModels;
pub use job_models::{Insight, ModelInsight};
pub use profile::ProfilePolicy;
use ramp::RampDetector;
use restart_damping::RestartDamper;
use rollback::RollbackGuard;
use single_thread::SingleThread;
pub use stored::StoredTrainingData;
use window::{Window, WindowTotals};

/// The search for something cheaper is repeated when the rate has changed by this factor. Otherwise it
/// waits for half as long as the sizing has stood, up to a limit.
const NEWS: f64 = 1.07;
const LONGEST_REST: Duration = Duration::from_secs(60);

/// The policy that sizes a job by what its models predict.
pub struct Learned {
    job: Job,
    rates: Rates,
    window: Window,
    baseline: Option<Baseline>,
    job_models: JobModels,
    forecast: Forecast,
    ramp: RampDetector,
    rollback: RollbackGuard,
    single_thread: SingleThread,
    restart_damping: RestartDamper,
    /// When candidates were last weighed, and for what rate.
    last_search: (Duration, f64),
}

impl Learned {
    /// Its models start from the samples of earlier jobs.
    pub fn new(job: Job, history: &SampleHistory) -> Self {
        Self {
            rates: Rates::new(job.clone()),
            job_models: JobModels::new(job.classifier, history),
            window: Window::default(),
            baseline: None,
            forecast: Forecast::default(),
            ramp: RampDetector::default(),
            rollback: RollbackGuard::default(),
            single_thread: SingleThread::default(),
            restart_damping: RestartDamper::default(),
            last_search: (Duration::ZERO, 0.0),
            job,
        }
    }

    /// `None` if the sample is stale or makes no sense. Also says whether a window has closed.
    fn observe(&mut self, sample: &Sample, current: &Sizing) -> Option<(Load, bool)> {
        let (job, room) = (&self.job, &sample.room);
        let workers = if sample.is_unlimited() { current.workers } else { room.most_workers(job) };
        self.rates.job.cores = match job.limits.max_cores {
            Some(most) if room.ceded_cores == 0.0 => most,
            _ => (room.cores_for(job, workers).round() as usize).max(1),
        };
        let load = self.rates.observe(sample, current)?;
        self.forecast.observe(sample.at, load.arriving, self.rates.shrink_delay, job.cooldown);
        self.ramp.observe(sample.at, load.arriving);
        self.single_thread.observe(sample.at, load.arriving, current);
        self.restart_damping.observe(job, sample.at, current);
        self.job_models.study();
        let closed = self.window.add(job, sample, &load, current);
        if let Some(closed) = &closed {
            self.absorb(closed, sample, current);
        }
        Some((load, closed.is_some()))
    }

    fn absorb(&mut self, closed: &WindowTotals, Sample { at, room, .. }: &Sample, current: &Sizing) {
        let baseline = Baseline::measure(&self.job, closed, current, self.baseline.take());
        self.forecast.review();
        self.rollback.observe(&self.job, room, closed, current);
        self.job_models.consider(*at, &self.job, room, &baseline, closed);
        self.single_thread.measure(&baseline);
        self.baseline = Some(baseline);
    }

    /// Takes back growth that did not help, or a saving that did harm.
    fn retreat(&mut self, at: Duration, load: &Load, current: &Sizing) -> Option<Decision> {
        if let Some((before, harm)) = self.rollback.take_verdict(at) {
            let sizing = self.job.with_pins(&self.baseline.insert(before).sizing);
            return Some(Decision::by_rule(sizing, format!("the last move is undone: {harm}")));
        }
        let mut scaling_contexts = self
            .rates
            .scaling_contexts(at, load, current)
            .enumerate()
            .filter(|(_, (_, context))| context.stage.is_free());
        let (stage, (executors, because)) =
            scaling_contexts.find_map(|(at, (scaler, context))| Some((at, scaler.review(&context)?)))?;
        let mut next = current.clone();
        next.executors[stage] = executors;
        self.job.candidates.is_empty().then(|| Decision::by_rule(next, because))
    }

    fn try_one_thread(&mut self, at: Duration, load: &Load, current: &Sizing) -> Option<Decision> {
        let Self { job, forecast, rollback, single_thread, .. } = self;
        let is_free_to = single_thread::needs_no_margin(job, load) && !load.is_behind();
        let baseline = self.baseline.as_ref().filter(|it| is_free_to && it.sizing == *current)?;
        let rate =
            forecast.peak(at, self.rates.shrink_delay)?.max(load.arriving * forecast.rise(load.arriving));
        // A load that plainly fits is weighed like any other.
        let is_in_doubt =
            baseline.busy_per_row() * rate > choice::TARGET && self.ramp.over(job.cooldown) == 1.0;
        let alone = single_thread
            .trial(&self.rates.job, at, rate, baseline)
            .filter(|it| is_in_doubt && rollback.ban(at, it, rate).is_none())?;
        single_thread.begin(at, rate);
        rollback.begin(baseline, &alone, rate * forecast.headroom(rate));
        let because = "rows cost less when they stay on one thread, which may then bear";
        Some(Decision::by_rule(alone, format!("{because} {} rows/s", count(rate))))
    }

    /// A move, and any trouble that no move would cure.
    fn choose(
        &mut self,
        sample: &Sample,
        load: &Load,
        current: &Sizing,
        mut has_news: bool,
    ) -> (Option<Decision>, Option<String>) {
        let (at, room, is_listed) = (sample.at, &sample.room, !self.job.candidates.is_empty());
        if self.baseline.is_none() {
            let glimpse = Baseline::measure(&self.job, &WindowTotals::of(sample, load), current, None);
            has_news = !is_listed && visits::may_spare_a_split(&glimpse, load);
            self.baseline = (is_listed || has_news).then_some(glimpse);
        }
        if self.baseline.is_none() || (load.unlimited && !is_listed) {
            return self.fall_back(at, load, current, room, None);
        }
        if let Some(retreat) = self.retreat(at, load, current) {
            return (Some(retreat), None);
        }
        if has_news && let Some(trial) = self.try_one_thread(at, load, current) {
            return (Some(trial), None);
        }
        let Self {
            job,
            rates,
            baseline: Some(baseline),
            job_models,
            forecast,
            rollback,
            restart_damping,
            ..
        } = self
        else {
            return (None, None);
        };
        let inputs = DemandInputs { at, load, forecast, baseline, current, room };
        let now = inputs.present(rates);
        let evaluator = CandidateEvaluator { job, room, baseline, current, job_models, demand: &now };
        let strain = evaluator.strain();
        let growth = restart_damping.headroom().max(self.ramp.over(job.cooldown));
        let ahead = inputs.ahead(rates, if strain.is_some() { growth } else { 1.0 });
        let (searched, rate) = self.last_search;
        let is_due = !(rate / NEWS..=rate * NEWS).contains(&ahead.rate)
            || at - searched >= (self.window.stood(at) / 2).min(LONGEST_REST);
        if strain.is_none() && !(has_news && is_due) {
            return (None, None);
        }

        self.last_search = (at, ahead.rate);
        let evaluator = CandidateEvaluator { demand: &ahead, ..evaluator };
        let weighed = evaluator.weigh(strain.as_deref(), |candidate| {
            let is_optional = strain.is_none() && !forecast.is_level();
            let too_slight = || restart_damping.objection(current, candidate).filter(|_| is_optional);
            rollback.ban(at, candidate, load.arriving).or_else(too_slight)
        });
        let best = &weighed[0];
        let because = match strain {
            Some(_) if !best.is_feasible && !is_listed => {
                let batch_rows = evaluator.batched(current.clone()).batch_rows;
                let infeasible = Infeasible { memory_bytes: best.memory_bytes, batch_rows };
                return self.fall_back(at, load, current, room, Some(infeasible));
            }
            _ if best.sizing == *current => {
                let trouble = |why| {
                    format!("no configuration in 'optimizer.candidates' will do, and in the best {why}")
                };
                return (
                    None,
                    best.objection.as_ref().filter(|_| !best.is_feasible && !load.unlimited).map(trouble),
                );
            }
            Some(strain) => {
                let growing = rates.scaling_contexts(at, load, current).zip(&best.sizing.executors);
                let overloads = growing
                    .filter(|((_, context), next)| **next > context.executors && context.is_overloaded());
                overloads
                    .map(|((_, context), _)| context.overload())
                    .reduce(|all, next| all + "; " + &next)
                    .unwrap_or(strain)
            }
            None => {
                rollback.begin(baseline, &best.sizing, ahead.rate);
                saving(job, best, weighed.iter().find(|it| it.sizing == *current).unwrap_or(best), load)
            }
        };
        (Some(Decision::Move { to: best.sizing.clone(), because, weighed }), None)
    }
}

fn saving(job: &Job, best: &Assessment, current: &Assessment, load: &Load) -> String {
    if job.restart.is_some() {
        return format!(
            "at {} rows/s no executor would be over {:.0}% busy",
            count(load.arriving),
            best.utilisation * 100.0
        );
    }
    let (rate, memory) = (count(load.arriving), megabytes(best.memory_bytes));
    let gain = match (1.0 - best.cost / current.cost) * 100.0 {
        percent if percent >= 1.0 => format!("costs {percent:.0}% less"),
        _ => "reserves less for the same cost".into(),
    };
    format!("at {rate} rows/s that should take {:.3} cores and {memory}, which {gain}", best.cores)
}

impl Policy for Learned {
    fn decide(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision> {
        let (load, has_news) = self.observe(sample, current).filter(|_| !self.rates.is_cooling(sample.at))?;
        let (next, trouble) = self.choose(sample, &load, current, has_news);
        self.rates.announce(sample.at, next, trouble)
    }

    fn adapt(&mut self, job: &Job) {
        self.job = job.clone();
        self.rates.adapt(job);
    }

    fn insight(&self) -> Option<Insight> {
        Some(self.job_models.insight(&self.forecast))
    }

    fn take_training_data(&mut self) -> Option<TrainingData> {
        self.job_models.take_training_data()
    }
}
