//! What jobs have taught, as it is kept between them, and what it predicts before a job runs.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, StageCost};
use super::choice::CandidateEvaluator;
use super::demand::Demand;
use super::job_models::JobModels;
use super::training_sample::{NAMES, TrainingSample};
use crate::models::{quantile, slide};
use crate::{Assessment, Job, Room, Sizing, Stage};

const MAX_TRAINING_SAMPLES: usize = 256;
const MAX_BASELINES: usize = 24;
/// The CPU seconds a row of a stage whose kind has never been measured: any, a keyed one, and a subprocess.
const GUESSES: [f64; 3] = [0.2e-6, 0.5e-6, 50e-6];

/// What one query has taught. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrainingData {
    /// The names of the training samples' features.
    pub(super) features: Vec<String>,
    #[serde(rename = "lessons")]
    pub(super) training_samples: VecDeque<TrainingSample>,
    /// The latest at each power of two of the rate, oldest first.
    #[serde(rename = "anchors")]
    pub(super) baselines: VecDeque<Baseline>,
}

impl TrainingData {
    /// How many training samples it has.
    pub fn lessons(&self) -> usize {
        self.training_samples.len()
    }

    /// With its features in the order that they have now.
    pub(super) fn renamed(&self) -> Self {
        let training_samples = self
            .training_samples
            .iter()
            .map(|it| TrainingSample { features: it.features.renamed(&self.features), ..*it });
        Self {
            features: NAMES.map(str::to_owned).into(),
            training_samples: training_samples.collect(),
            baselines: self.baselines.clone(),
        }
    }

    pub(super) fn add(&mut self, training_sample: TrainingSample) {
        slide(&mut self.training_samples, training_sample, MAX_TRAINING_SAMPLES);
    }

    /// One that was taken behind a backlog replaces none. Returns whether its rate is new.
    pub(super) fn remember(&mut self, baseline: &Baseline, is_behind: bool) -> bool {
        let known =
            self.baselines.iter().position(|it| it.rate.log2().floor() == baseline.rate.log2().floor());
        if known.is_none() || !is_behind {
            known.and_then(|at| self.baselines.remove(at));
            slide(&mut self.baselines, baseline.clone(), MAX_BASELINES);
        }
        known.is_none()
    }
}

/// The samples of earlier jobs, which a job's models start from.
#[derive(Clone, Debug, Default)]
pub struct SampleHistory {
    /// From earlier runs of the same query.
    pub own: TrainingData,
    /// From other queries, the latest first.
    pub others: Vec<TrainingData>,
}

/// What a prediction rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// This query, measured at this many rows a second.
    Measured(f64),
    /// The costs of components of the same kinds in other queries.
    Borrowed {
        /// How many components had no kind that was ever measured, so that their costs are guesses.
        guessed: usize,
    },
}

/// A prediction for a job that is not running.
pub struct LoadPrediction {
    /// What it rests on.
    pub basis: Basis,
    /// The best is first.
    pub weighed: Vec<Assessment>,
}

impl SampleHistory {
    /// A third may be from other queries, or more if this one has taught little. The last is the most relevant.
    pub(super) fn training_samples(&self, most: usize) -> Vec<TrainingSample> {
        let own = self.own.renamed().training_samples;
        let each = ((most - own.len().min(most)) / self.others.len().max(1)).max(1);
        let others = self.others.iter().rev().flat_map(|other| {
            let latest =
                other.training_samples.iter().skip(other.training_samples.len().saturating_sub(each));
            latest.map(|it| TrainingSample { features: it.features.renamed(&other.features), ..*it })
        });
        others.chain(own).collect()
    }

    /// What the job would use at a steady rate, with all that the models have learned.
    pub fn outlook(&self, job: &Job, room: &Room, rate: f64) -> LoadPrediction {
        let mut job_models = JobModels::new(job.classifier, self);
        while job_models.study() {}
        self.foresee(job, room, rate, &job_models)
    }

    /// Where to start a query that has run before, at this rate or else at the one that it last had.
    pub fn first_sizing(&self, job: &Job, room: &Room, rate: Option<f64>) -> Option<Sizing> {
        let rate = rate.unwrap_or(self.baselines(job).next_back()?.rate);
        let LoadPrediction { basis, weighed } =
            self.foresee(job, room, rate, &JobModels::new(job.classifier, &Self::default()));
        let best =
            weighed.into_iter().next().filter(|it| it.is_feasible && matches!(basis, Basis::Measured(_)))?;
        Some(Sizing { workers: job.workers, ..best.sizing })
    }

    fn foresee(&self, job: &Job, room: &Room, rate: f64, job_models: &JobModels) -> LoadPrediction {
        let apart = |it: &&Baseline| (it.rate.ln_1p() - rate.ln_1p()).abs();
        let (baseline, basis) = match self.baselines(job).min_by(|a, b| apart(a).total_cmp(&apart(b))) {
            Some(baseline) => (baseline.clone(), Basis::Measured(baseline.rate)),
            None => self.borrow(job),
        };
        let current = &job.with_pins(&job.initial_sizing());
        let required = rate.max(job.objective.throughput.unwrap_or(0.0));
        let mut demand = Demand { expected: rate, ..Demand::steady(job, &baseline, required) };
        for ((stage, bounds), now) in job.stages.iter().zip(&mut demand.stages).zip(&current.executors) {
            if !stage.is_free() {
                (bounds.least, bounds.most) = (*now, *now);
            }
        }
        let evaluator =
            CandidateEvaluator { job, room, baseline: &baseline, current, demand: &demand, job_models };
        LoadPrediction { basis, weighed: evaluator.weigh(evaluator.strain().as_deref(), |_| None) }
    }

    fn baselines(&self, job: &Job) -> impl DoubleEndedIterator<Item = &Baseline> {
        self.own
            .baselines
            .iter()
            .filter(|it| it.stages.iter().map(|it| &it.kind).eq(job.stages.iter().map(|it| &it.kind)))
    }

    fn borrow(&self, job: &Job) -> (Baseline, Basis) {
        // At its highest rate, a query's costs are least inflated by small batches.
        let busiest =
            self.others.iter().filter_map(|it| it.baselines.iter().max_by(|a, b| a.rate.total_cmp(&b.rate)));
        let measured: Vec<_> =
            busiest.flat_map(|baseline| &baseline.stages).filter(|it| it.busy > 0.0).collect();
        let mut guessed = 0;
        let cost = |stage: &Stage| {
            let median = |part: fn(&StageCost) -> f64| {
                quantile(measured.iter().filter(|it| it.kind == stage.kind).map(|it| part(it)), 0.5)
            };
            let guess = GUESSES[if stage.spawns { 2 } else { usize::from(stage.keyed) }];
            guessed += usize::from(median(|it| it.busy).is_none());
            let (busy, cpu) = (median(|it| it.busy).unwrap_or(guess), median(|it| it.cpu).unwrap_or(guess));
            StageCost { kind: stage.kind.clone(), reach: 1.0, busy, cpu, ..StageCost::default() }
        };
        (
            Baseline::guess(job.initial_sizing(), job.stages.iter().map(cost).collect()),
            Basis::Borrowed { guessed },
        )
    }
}
