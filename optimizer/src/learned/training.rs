//! A job's `predictor` and `feasibility`, and what they are trained on: the shipped samples, then those of earlier
//! jobs, and last the job's own, which therefore count most.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use rand::prelude::*;

use super::feasibility::{self, Feasibility, Goal, Outcome};
use super::history::{SampleHistory, TrainingData};
use super::insight::ModelInsight;
use super::measurement::Measurement;
use super::prediction::{Machine, Prediction};
use super::predictor::Predictor;
use super::{prior, stored};
use crate::{Job, LearnedModels, Sizing};

/// For each of several jobs, its measurements on the real engine. `scripts/measure-samples` makes the file.
pub(super) static SHIPPED: LazyLock<Vec<Vec<Arc<Measurement>>>> = LazyLock::new(|| {
    let jobs = include_str!("../../samples.jsonl").lines().map(stored::measurements_from_json);
    jobs.collect::<Option<_>>().expect("invariant: the shipped samples are well formed")
});

/// Each measurement is predicted from this many others of its job.
const PARTNERS: usize = 3;
/// So many of the latest other queries are learned from.
const OTHER_QUERIES: usize = 4;
/// The classifiers are fitted again after this many outcomes, or after one that they had wrong.
const REFIT_AFTER: usize = 32;

/// Two measurements of one job. The second is predicted from the first.
type Pair = [Arc<Measurement>; 2];

pub struct JobModels {
    used: LearnedModels,
    predictor: Predictor,
    pub feasibility: Feasibility,
    unlearned: VecDeque<Pair>,
    /// How many of those are from before this job. The models are not heeded until they know them all.
    inherited: usize,
    unfitted: usize,
    random: StdRng,
}

impl JobModels {
    pub fn new(job: &Job, history: &SampleHistory) -> Self {
        // Another engine's jobs cost what ours do not.
        let shipped = if job.restart.is_some() { &[][..] } else { &SHIPPED };
        Self::with_shipped(job, history, shipped)
    }

    pub fn with_shipped(job: &Job, history: &SampleHistory, shipped: &[Vec<Arc<Measurement>>]) -> Self {
        let mut models = Self {
            used: job.models,
            predictor: Predictor::default(),
            feasibility: Feasibility::new(job.classifier),
            unlearned: VecDeque::new(),
            inherited: 0,
            unfitted: 0,
            random: StdRng::seed_from_u64(0),
        };
        let others = &history.others[..history.others.len().min(OTHER_QUERIES)];
        models.inherit(shipped.iter().map(Vec::as_slice));
        models.inherit(others.iter().map(|other| &other.measurements[..]));
        models.inherit([&history.own.measurements[..]]);
        for outcome in others.iter().rev().chain([&history.own]).flat_map(|data| &data.outcomes) {
            models.feasibility.add(outcome.clone());
        }
        models
    }

    fn inherit<'a>(&mut self, jobs: impl IntoIterator<Item = &'a [Arc<Measurement>]>) {
        let mut pairs = Vec::new();
        for measurements in jobs {
            for (at, after) in measurements.iter().enumerate() {
                let others = (0..measurements.len()).filter(|other| *other != at);
                let partners = others.choose_multiple(&mut self.random, PARTNERS);
                pairs.extend(partners.into_iter().map(|other| [measurements[other].clone(), after.clone()]));
            }
        }
        // In their own order, one job's errors would look like a drift.
        pairs.shuffle(&mut self.random);
        self.inherited += pairs.len();
        self.unlearned.extend(pairs);
    }

    /// Learns up to so many pairs of measurements. Each takes a few milliseconds.
    pub fn study(&mut self, pairs: usize) {
        for _ in 0..pairs.min(self.unlearned.len()) {
            let Some([before, after]) = self.unlearned.pop_front() else { break };
            let outcome = self.outcome(&before, &after);
            self.feasibility.add(outcome);
            if self.used.edk {
                self.predictor.learn(&before, &after);
            }
            if self.inherited == 1 {
                self.feasibility.refit();
            }
            self.inherited = self.inherited.saturating_sub(1);
        }
    }

    /// Learns from a window of the job itself, and adds that to its training data. `before` is the last such window.
    pub fn observe(&mut self, before: Option<&Measurement>, after: &Measurement, own: &mut TrainingData) {
        if let Some(outcome) = before.map(|before| self.outcome(before, after)) {
            let is_wrong = |goal| {
                outcome.met(goal).zip(self.would_meet(goal, &outcome.features)).is_some_and(|(a, b)| a != b)
            };
            self.unfitted += if Goal::ALL.into_iter().any(is_wrong) { REFIT_AFTER / 4 } else { 1 };
            own.add_outcome(outcome.clone());
            self.feasibility.add(outcome);
        }
        if self.unfitted >= REFIT_AFTER && self.inherited == 0 {
            self.unfitted = 0;
            self.feasibility.refit();
        }
        let after = Arc::new(after.clone());
        if own.remember(&after) {
            for before in own.measurements.iter().rev().skip(1).take(PARTNERS) {
                self.unlearned.extend([[before.clone(), after.clone()], [after.clone(), before.clone()]]);
            }
        }
    }

    fn outcome(&self, before: &Measurement, after: &Measurement) -> Outcome {
        let Measurement { sizing, offered, machine, objective, met_latency, kept_up, .. } = after;
        let costs = self.predictor.costs(before, sizing, *offered);
        let prediction = Prediction::new(before, costs, sizing, *offered, *machine);
        let features = feasibility::features(before, sizing, &prediction, *objective);
        Outcome { features, met_latency: *met_latency, kept_up: *kept_up }
    }

    pub fn predict(
        &self,
        baseline: &Measurement,
        sizing: &Sizing,
        rate: f64,
        machine: Machine,
    ) -> Prediction {
        let costs = match self.inherited {
            0 => self.predictor.costs(baseline, sizing, rate),
            _ => prior::costs(baseline, sizing, rate),
        };
        Prediction::new(baseline, costs, sizing, rate, machine)
    }

    /// `None` if the classifiers are switched off, or have seen too little.
    pub fn would_meet(&self, goal: Goal, features: &[f64]) -> Option<bool> {
        self.feasibility.would_meet(goal, features).filter(|_| self.used.j48)
    }

    pub fn ensembles(&self) -> Vec<ModelInsight> {
        self.predictor.insight()
    }
}

#[cfg(test)]
mod tests {
    use super::super::prediction::Costs;
    use super::*;

    /// The mean error in how full each shipped job is on so many workers. The models have learned the other jobs, and
    /// this one on other numbers of workers.
    fn error_on_a_size_not_yet_run(edk: bool, sizes: &[usize]) -> f64 {
        let job = Job { models: LearnedModels { edk, j48: false }, ..Job::default() };
        let mut errors = Vec::new();
        for left_out in 0..SHIPPED.len() {
            let mut others = SHIPPED.clone();
            let (unseen, measurements): (Vec<_>, _) = others
                .remove(left_out)
                .into_iter()
                .partition(|measured| sizes.contains(&measured.sizing.workers));
            let own = TrainingData { measurements, ..TrainingData::default() };
            let history = SampleHistory { own, others: Vec::new() };
            let mut models = JobModels::with_shipped(&job, &history, &others);
            models.study(usize::MAX);
            for after in unseen {
                let Measurement { sizing, rate, machine, .. } = &*after;
                let measured =
                    Prediction::new(&after, Costs::measured(&after), sizing, *rate, *machine).utilisation();
                let error = |before: &Arc<Measurement>| {
                    (measured / models.predict(before, sizing, *rate, *machine).utilisation() - 1.0).abs()
                };
                errors.extend(history.own.measurements.iter().map(error).filter(|_| measured > 0.5));
            }
        }
        errors.iter().sum::<f64>() / errors.len() as f64
    }

    #[test]
    fn edk_lowers_the_error_for_a_size_that_has_not_been_run() {
        let error = |edk| {
            [[1, 4], [2, 5], [3, 6]].iter().map(|sizes| error_on_a_size_not_yet_run(edk, sizes)).sum::<f64>()
                / 3.0
        };
        let [prior, learned] = [false, true].map(error);
        println!("The mean error is {learned:.3} with EDK, and {prior:.3} without.");
        assert!(learned < 0.95 * prior, "{learned} against {prior}");
    }
}
