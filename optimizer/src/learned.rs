//! The `learned` policy (OrientStream): the least Σ U(n) among the candidates that are predicted to meet the objective.
//!
//! Samples add up to a `window`. Each window becomes the `anchor` that every `estimate` starts from, and
//! perhaps a `lesson` for the models in `knowledge`. The `forecast` gives the `demand` to be ready for, and
//! `choice` weighs the `candidates` against it. A move that was to save is on `probation` afterwards.
//!
//! The rate model is the `fallback` until there is an anchor, while the input is unlimited, and when no candidate will do.

mod anchor;
mod candidates;
mod choice;
mod climb;
mod demand;
mod estimate;
mod fallback;
mod fan_in;
mod forecast;
mod knowledge;
mod lesson;
mod level;
mod past;
mod probation;
mod season;
mod solo;
mod stored;
mod tour;
mod unrest;
mod visits;
mod window;

use std::time::Duration;

use crate::load::Load;
use crate::wording::{count, megabytes};
use crate::{Assessment, Decision, Job, Policy, Rates, Sample, Sizing};
use anchor::Anchor;
use choice::Situation;
use climb::Climb;
use demand::Outset;
use fallback::Impasse;
use forecast::Forecast;
use knowledge::Knowledge;
pub use knowledge::{Insight, ModelInsight};
pub use past::{Basis, Experience, Outlook, Past};
use probation::Probation;
use solo::Solo;
pub use stored::StoredExperience;
pub use tour::Tour;
use unrest::Unrest;
use window::{Closed, Window};

/// The search for something cheaper is repeated when the rate has changed by this factor. Otherwise it
/// waits for half as long as the sizing has stood, up to a limit.
const NEWS: f64 = 1.07;
const LONGEST_REST: Duration = Duration::from_secs(60);

pub struct Learned {
    job: Job,
    rates: Rates,
    window: Window,
    anchor: Option<Anchor>,
    knowledge: Knowledge,
    forecast: Forecast,
    climb: Climb,
    probation: Probation,
    solo: Solo,
    unrest: Unrest,
    /// When candidates were last weighed, and for what rate.
    last_search: (Duration, f64),
}

impl Learned {
    pub fn new(job: Job, past: &Past) -> Self {
        Self {
            rates: Rates::new(job.clone()),
            knowledge: Knowledge::new(job.classifier, past),
            window: Window::default(),
            anchor: None,
            forecast: Forecast::default(),
            climb: Climb::default(),
            probation: Probation::default(),
            solo: Solo::default(),
            unrest: Unrest::default(),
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
        self.forecast.observe(sample.at, load.arriving, self.rates.calm, job.cooldown);
        self.climb.observe(sample.at, load.arriving);
        self.solo.observe(sample.at, load.arriving, current);
        self.unrest.observe(job, sample.at, current);
        self.knowledge.study();
        let closed = self.window.add(job, sample, &load, current);
        if let Some(closed) = &closed {
            self.absorb(closed, sample, current);
        }
        Some((load, closed.is_some()))
    }

    fn absorb(&mut self, closed: &Closed, Sample { at, room, .. }: &Sample, current: &Sizing) {
        let anchor = Anchor::measure(&self.job, closed, current, self.anchor.take());
        self.forecast.review();
        self.probation.observe(&self.job, room, closed, current);
        self.knowledge.consider(*at, &self.job, room, &anchor, closed);
        self.solo.measure(&anchor);
        self.anchor = Some(anchor);
    }

    /// Takes back growth that did not help, or a saving that did harm.
    fn retreat(&mut self, at: Duration, load: &Load, current: &Sizing) -> Option<Decision> {
        if let Some((before, harm)) = self.probation.take_verdict(at) {
            let sizing = self.job.with_pins(&self.anchor.insert(before).sizing);
            return Some(Decision::by_rule(sizing, format!("the last move is undone: {harm}")));
        }
        let mut cases =
            self.rates.cases(at, load, current).enumerate().filter(|(_, (_, case))| case.stage.is_free());
        let (stage, (executors, because)) =
            cases.find_map(|(at, (scaler, case))| Some((at, scaler.review(&case)?)))?;
        let mut next = current.clone();
        next.executors[stage] = executors;
        self.job.candidates.is_empty().then(|| Decision::by_rule(next, because))
    }

    fn try_one_thread(&mut self, at: Duration, load: &Load, current: &Sizing) -> Option<Decision> {
        let Self { job, forecast, probation, solo, .. } = self;
        let is_free_to = solo::needs_no_margin(job, load) && !load.is_behind();
        let anchor = self.anchor.as_ref().filter(|it| is_free_to && it.sizing == *current)?;
        let rate = forecast.peak(at, self.rates.calm)?.max(load.arriving * forecast.rise(load.arriving));
        // A load that plainly fits is weighed like any other.
        let is_in_doubt =
            anchor.busy_per_row() * rate > choice::TARGET && self.climb.over(job.cooldown) == 1.0;
        let alone = solo
            .trial(&self.rates.job, at, rate, anchor)
            .filter(|it| is_in_doubt && probation.ban(at, it, rate).is_none())?;
        solo.begin(at, rate);
        probation.begin(anchor, &alone, rate * forecast.headroom(rate));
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
        if self.anchor.is_none() {
            let glimpse = Anchor::measure(&self.job, &Closed::of(sample, load), current, None);
            has_news = !is_listed && visits::may_spare_a_split(&glimpse, load);
            self.anchor = (is_listed || has_news).then_some(glimpse);
        }
        if self.anchor.is_none() || (load.unlimited && !is_listed) {
            return self.fall_back(at, load, current, room, None);
        }
        if let Some(retreat) = self.retreat(at, load, current) {
            return (Some(retreat), None);
        }
        if has_news && let Some(trial) = self.try_one_thread(at, load, current) {
            return (Some(trial), None);
        }
        let Self { job, rates, anchor: Some(anchor), knowledge, forecast, probation, unrest, .. } = self
        else {
            return (None, None);
        };
        let outset = Outset { at, load, forecast, anchor, current, room };
        let now = outset.present(rates);
        let situation = Situation { job, room, anchor, current, knowledge, demand: &now };
        let strain = situation.strain();
        let growth = unrest.headroom().max(self.climb.over(job.cooldown));
        let ahead = outset.ahead(rates, if strain.is_some() { growth } else { 1.0 });
        let (searched, rate) = self.last_search;
        let is_due = !(rate / NEWS..=rate * NEWS).contains(&ahead.rate)
            || at - searched >= (self.window.stood(at) / 2).min(LONGEST_REST);
        if strain.is_none() && !(has_news && is_due) {
            return (None, None);
        }

        self.last_search = (at, ahead.rate);
        let situation = Situation { demand: &ahead, ..situation };
        let weighed = situation.weigh(strain.as_deref(), |candidate| {
            let is_optional = strain.is_none() && !forecast.is_level();
            let too_slight = || unrest.objection(current, candidate).filter(|_| is_optional);
            probation.ban(at, candidate, load.arriving).or_else(too_slight)
        });
        let best = &weighed[0];
        let because = match strain {
            Some(_) if !best.is_feasible && !is_listed => {
                let batch_rows = situation.batched(current.clone()).batch_rows;
                let impasse = Impasse { memory_bytes: best.memory_bytes, batch_rows };
                return self.fall_back(at, load, current, room, Some(impasse));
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
                let growing = rates.cases(at, load, current).zip(&best.sizing.executors);
                let overloads =
                    growing.filter(|((_, case), next)| **next > case.executors && case.is_overloaded());
                overloads
                    .map(|((_, case), _)| case.overload())
                    .reduce(|all, next| all + "; " + &next)
                    .unwrap_or(strain)
            }
            None => {
                probation.begin(anchor, &best.sizing, ahead.rate);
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
        Some(self.knowledge.insight(&self.forecast))
    }

    fn take_experience(&mut self) -> Option<Experience> {
        self.knowledge.take_experience()
    }
}
