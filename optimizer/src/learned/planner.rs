//! Weighs the `candidates`, and takes the cheapest that is feasible.
//!
//! The limits are applied in turn: throughput, the time of a batch, latency and memory. Where no candidate is within
//! one, those that come nearest go on to the next. The current sizing is held to looser limits, so that noise
//! does not move a job.

use std::time::Duration;

use super::candidates::LONGEST_BATCH_SECONDS;
use super::demand::Demand;
use super::feasibility::{self, Goal};
use super::guard::Guard;
use super::measurement::Measurement;
use super::memory;
use super::prediction::{Machine, Prediction};
use super::training::JobModels;
use crate::batching::MIN_ROWS;
use crate::{Assessment, Job, Sample, Sizing, ratio};

/// The utilisation that a move may plan for.
pub const TARGET: f64 = 0.85;
/// The one at which a job must move. It rises to the second as the objective nears the time that is given.
const STRAINED: (f64, f64) = (0.95, 1.0);
const PATIENT_OBJECTIVE: Duration = Duration::from_secs(2);
/// A move leaves at least this much below that.
const LEAST_GAP: f64 = 0.05;
/// The shares of the objective and of the room for state that a move may plan for.
pub const LATENCY_SHARE: f64 = 0.9;
const STATE_SHARE: f64 = 0.8;
/// From these shares up the formula is least sure, and the classifiers decide in place of the targets above.
const DOUBTFUL_UTILISATION: f64 = 0.7;
const DOUBTFUL_LATENCY_SHARE: f64 = 0.8;
/// A candidate comes as near to a limit as the best if it is within the first factor, or the second if the job has it.
const TIE: (f64, f64) = (1.03, 1.08);
/// Use that is only predicted counts this many times what is measured.
const DOUBT: f64 = 1.1;
/// So many candidates are shown.
const SHOWN: usize = 10;

#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub job: &'a Job,
    /// The latest, for its machines.
    pub sample: &'a Sample,
    pub baseline: &'a Measurement,
    pub current: &'a Sizing,
    pub demand: Demand,
    pub models: &'a JobModels,
    pub guard: &'a Guard,
}

/// In the order in which they are applied.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    Throughput,
    BatchTime,
    Latency,
    Memory,
}

impl Limit {
    const ALL: [Self; 4] = [Self::Throughput, Self::BatchTime, Self::Latency, Self::Memory];
}

/// What holds a sizing's throughput down.
#[derive(Clone, Copy, PartialEq)]
pub enum Bottleneck {
    Cores,
    Executors(usize),
    /// More executors of the stage were tried, and did not help.
    Ceiling(usize),
}

/// How a candidate stands to a limit.
#[derive(Clone, Copy)]
pub struct Check {
    pub share: f64,
    pub is_met: bool,
    /// Whether a classifier has said so against the formula.
    pub is_overruled: bool,
}

#[derive(Clone)]
pub struct Candidate {
    pub sizing: Sizing,
    pub prediction: Prediction,
    pub bottleneck: Bottleneck,
    /// In the order of [`Limit`].
    checks: [Check; 4],
    pub cost: f64,
    /// The limit at which it dropped out.
    pub lost_on: Option<Limit>,
    /// Why the guard bars it.
    pub ban: Option<String>,
}

impl Candidate {
    pub fn check(&self, limit: Limit) -> Check {
        self.checks[limit as usize]
    }

    /// The first that it is not within.
    pub fn unmet_limit(&self) -> Option<Limit> {
        Limit::ALL.into_iter().find(|limit| !self.check(*limit).is_met)
    }
}

/// The candidates, with the best first.
pub struct Ranking {
    pub candidates: Vec<Candidate>,
    /// The position of the current sizing.
    current: usize,
}

impl Ranking {
    pub fn best(&self) -> &Candidate {
        &self.candidates[0]
    }

    /// By how much the best costs less than a current sizing that would do. A job that is short gives up no throughput.
    pub fn saving(&self) -> f64 {
        let [best, current] =
            [self.best(), self.current()].map(|candidate| candidate.check(Limit::Throughput));
        let is_safe = self.current().lost_on.is_none() && (best.is_met || best.share <= current.share);
        if is_safe { self.current().cost - self.best().cost } else { 0.0 }
    }

    /// The fewest that would have their margin, or else those of the best.
    pub fn fewest_workers(&self) -> usize {
        let has_margin = |candidate: &&Candidate| {
            candidate.unmet_limit().is_none() && candidate.check(Limit::Throughput).share <= TARGET
        };
        let workers = self.candidates.iter().filter(has_margin).map(|candidate| candidate.sizing.workers);
        workers.min().unwrap_or(self.best().sizing.workers)
    }

    pub fn current(&self) -> &Candidate {
        &self.candidates[self.current]
    }
}

impl Planner<'_> {
    pub fn machine(&self, workers: usize) -> Machine {
        Machine::of(self.job, self.sample, workers)
    }

    pub fn rank(&self) -> Ranking {
        let mut candidates = Vec::from_iter(self.candidates().into_iter().map(|sizing| self.judge(sizing)));
        for limit in Limit::ALL {
            let is_left = |candidate: &Candidate| candidate.lost_on.is_none() && candidate.ban.is_none();
            let left = candidates
                .iter()
                .filter(|candidate| is_left(candidate))
                .map(|candidate| candidate.check(limit));
            let is_met = left.clone().any(|check| check.is_met);
            let nearest = left.map(|check| check.share).fold(f64::MAX, f64::min);
            for candidate in candidates.iter_mut().filter(|candidate| is_left(candidate)) {
                let check = candidate.check(limit);
                let tie = if candidate.sizing == *self.current { TIE.1 } else { TIE.0 };
                let stays = if is_met { check.is_met } else { check.share <= nearest * tie };
                candidate.lost_on = (!stays).then_some(limit);
            }
        }
        let order = |candidate: &Candidate| match candidate.lost_on {
            Some(limit) => (true, candidate.check(limit).share),
            None => (candidate.ban.is_some(), candidate.cost),
        };
        candidates.sort_by(|a, b| order(a).partial_cmp(&order(b)).unwrap_or(std::cmp::Ordering::Equal));
        let current = candidates.iter().position(|candidate| candidate.sizing == *self.current).unwrap_or(0);
        Ranking { candidates, current }
    }

    pub fn judge(&self, sizing: Sizing) -> Candidate {
        let Self { job, sample, baseline, demand, .. } = *self;
        let is_current = sizing == *self.current;
        let Prediction { rate, machine, .. } = self.estimate(&sizing);
        let prediction = self.models.predict(baseline, &sizing, rate, machine);
        let (bottleneck, load) = self.bottleneck(&prediction);
        let utilisation = load * ratio(demand.rate, rate);
        let objective = job.objective.latency.as_secs_f64();
        let features = feasibility::features(baseline, &sizing, &prediction, objective);

        let within = |share: f64, limit: f64| Check { share, is_met: share <= limit, is_overruled: false };
        let classified = |goal: Goal, formula: Check, (least, most): (f64, f64)| {
            let is_doubtful = !is_current && (least..=most).contains(&formula.share);
            let is_met = is_doubtful.then(|| self.models.would_meet(goal, &features)).flatten();
            let is_met = is_met.unwrap_or(formula.is_met);
            Check { is_met, is_overruled: is_met != formula.is_met, ..formula }
        };
        let patience = job.objective.latency.div_duration_f64(PATIENT_OBJECTIVE).min(1.0);
        let strained = STRAINED.0 + (STRAINED.1 - STRAINED.0) * patience;
        let limit = |planned: f64, lived_with: f64| if is_current { lived_with } else { planned };
        // A latency that has been measured to hold, or that a backlog explains, is no reason to move.
        let is_excused = is_current && (baseline.met_latency != Some(false) || demand.is_behind());
        let latency_limit = if is_excused { f64::MAX } else { limit(LATENCY_SHARE, 0.0) };
        let can_cut_batches =
            job.pinned_batch_rows.is_none() && job.candidates.is_empty() && sizing.batch_rows > MIN_ROWS;
        let state_load = memory::state_load(job, &sample.room, baseline, &sizing, demand.state_growth);
        let checks = [
            classified(
                Goal::Throughput,
                within(utilisation, limit(TARGET, strained)),
                (DOUBTFUL_UTILISATION, strained - LEAST_GAP),
            ),
            within(
                prediction.batch_time / LONGEST_BATCH_SECONDS,
                if can_cut_batches { 1.0 } else { f64::MAX },
            ),
            classified(
                Goal::Latency,
                within(prediction.safe_latency / objective, latency_limit),
                (DOUBTFUL_LATENCY_SHARE, 1.0),
            ),
            within(state_load, limit(STATE_SHARE, 1.0)),
        ];

        let cores = prediction.cores_at(demand.present) * limit(DOUBT, 1.0);
        Candidate {
            cost: sample.room.cost(job, &sizing, cores, prediction.costs.memory_bytes),
            ban: (!is_current).then(|| self.guard.ban(&sizing, demand.present)).flatten(),
            lost_on: None,
            sizing,
            prediction,
            bottleneck,
            checks,
        }
    }

    /// With its utilisation. Of stages that are fused, the one that does the most is to blame.
    fn bottleneck(
        &self,
        Prediction { rate, loads, own_loads, core_load, .. }: &Prediction,
    ) -> (Bottleneck, f64) {
        let busier = |a: &usize, b: &usize| {
            loads[*a].total_cmp(&loads[*b]).then(own_loads[*a].total_cmp(&own_loads[*b]))
        };
        let mut all =
            Vec::from_iter((0..loads.len()).max_by(busier).map(|at| (Bottleneck::Executors(at), loads[at])));
        all.push((Bottleneck::Cores, *core_load));
        for (at, stage) in self.baseline.stages.iter().enumerate() {
            all.extend(
                self.guard.ceiling(at).map(|most| (Bottleneck::Ceiling(at), rate * stage.reach / most)),
            );
        }
        // Of those that tie, the last is the hardest to lift.
        let worst = all.iter().map(|(_, load)| *load).fold(0.0, f64::max);
        let blamed = all.into_iter().rfind(|(_, load)| load * TIE.1 >= worst);
        (blamed.map_or(Bottleneck::Cores, |(bottleneck, _)| bottleneck), worst)
    }

    /// The rows a second that would fill it. Fixed costs count for less there, so it is predicted again at that rate.
    pub fn capacity(&self, candidate: &Candidate) -> f64 {
        let rate = ratio(self.demand.rate, candidate.check(Limit::Throughput).share);
        let full = self.models.predict(self.baseline, &candidate.sizing, rate, candidate.prediction.machine);
        ratio(rate, self.bottleneck(&full).1)
    }

    /// The best few candidates and the current sizing, as users see them.
    pub fn assessments(&self, ranking: &Ranking) -> Vec<Assessment> {
        let shown =
            ranking.candidates.iter().enumerate().filter(|(at, _)| *at < SHOWN || *at == ranking.current);
        let assess = |(at, candidate): (usize, &Candidate)| {
            let Candidate { sizing, prediction, cost, .. } = candidate;
            let cores = prediction.cores_at(self.demand.present);
            Assessment {
                sizing: sizing.clone(),
                cores: if self.job.restart.is_some() { sizing.threads() as f64 } else { cores },
                memory_bytes: prediction.costs.memory_bytes,
                cost: *cost,
                latency: Duration::try_from_secs_f64(prediction.latency).unwrap_or(Duration::MAX),
                utilisation: candidate.check(Limit::Throughput).share,
                capacity: self.capacity(candidate),
                is_feasible: candidate.unmet_limit().is_none(),
                objection: self.objection(candidate, (at > 0).then(|| ranking.best())),
            }
        };
        shown.map(assess).collect()
    }
}
