//! What jobs have taught, as it is kept between them, and what it predicts before a job runs.

use std::collections::VecDeque;
use std::sync::Arc;

use super::cycles::RateHistory;
use super::demand::Demand;
use super::feasibility::Outcome;
use super::guard::Guard;
use super::measurement::{Measurement, StageCost};
use super::planner::Planner;
use super::training::JobModels;
use crate::models::{quantile, slide};
use crate::{Assessment, Job, Limits, Room, Sample, Sizing, Stage};

const MAX_OUTCOMES: usize = 256;
const MAX_MEASUREMENTS: usize = 32;
/// A measurement replaces one of the same sizing whose rate is within this factor.
const LIKE_RATE: f64 = 1.3;
/// A prediction follows a job through so many moves.
const PLANNED_MOVES: usize = 3;
/// The CPU seconds a row of a stage whose kind has never been measured: any, a keyed one, and a subprocess.
const GUESSES: [f64; 3] = [0.2e-6, 0.5e-6, 50e-6];

/// What one query has taught.
#[derive(Clone, Debug, Default)]
pub struct TrainingData {
    pub(super) outcomes: VecDeque<Outcome>,
    /// The latest of each sizing and rate, oldest first.
    pub(super) measurements: Vec<Arc<Measurement>>,
    /// It belongs to the query's sources, and so outlives a change of the query.
    pub rates: RateHistory,
}

impl TrainingData {
    /// How many windows it has.
    pub fn lessons(&self) -> usize {
        self.outcomes.len().max(self.measurements.len())
    }

    pub(super) fn add_outcome(&mut self, outcome: Outcome) {
        slide(&mut self.outcomes, outcome, MAX_OUTCOMES);
    }

    /// Returns whether its sizing or its rate is new.
    pub(super) fn remember(&mut self, new: &Arc<Measurement>) -> bool {
        let known = self.measurements.len();
        self.measurements.retain(|old| old.sizing != new.sizing || rate_gap(old, new.rate) > LIKE_RATE.ln());
        let is_new = self.measurements.len() == known;
        self.measurements.drain(..(self.measurements.len() + 1).saturating_sub(MAX_MEASUREMENTS));
        self.measurements.push(new.clone());
        is_new
    }
}

fn rate_gap(measurement: &Measurement, rate: f64) -> f64 {
    (measurement.rate.ln_1p() - rate.ln_1p()).abs()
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
    /// What the job would use at a steady rate, with all that the models have learned.
    pub fn outlook(&self, job: &Job, room: &Room, rate: f64) -> LoadPrediction {
        let mut models = JobModels::new(job, self);
        models.study(usize::MAX);
        self.foresee(job, room, rate, &models)
    }

    /// Where to start a query that has run before, at this rate or else at the one that it last had.
    pub fn first_sizing(&self, job: &Job, room: &Room, rate: Option<f64>) -> Option<Sizing> {
        let rate = rate.unwrap_or(self.own_measurements(job).next_back()?.offered);
        let limits = Limits { min_workers: job.workers, max_workers: job.workers, ..job.limits };
        let untrained = JobModels::with_shipped(job, &Self::default(), &[]);
        let LoadPrediction { basis, weighed } =
            self.foresee(&Job { limits, ..job.clone() }, room, rate, &untrained);
        let best = weighed
            .into_iter()
            .next()
            .filter(|best| best.is_feasible && matches!(basis, Basis::Measured(_)))?;
        Some(best.sizing.on_workers(job.workers))
    }

    fn foresee(&self, job: &Job, room: &Room, rate: f64, models: &JobModels) -> LoadPrediction {
        let nearest =
            self.own_measurements(job).min_by(|a, b| rate_gap(a, rate).total_cmp(&rate_gap(b, rate)));
        let (mut baseline, basis) = match nearest {
            Some(nearest) => (nearest.clone().shaped_like(job), Basis::Measured(nearest.rate)),
            None => self.borrow(job),
        };
        let sample = &Sample { room: *room, ..Sample::default() };
        let demand = Demand::steady(job, &baseline, rate);
        let guard = &Guard::default();
        baseline.met_latency = None;

        // One move can take a job only so far, so it is planned again from where that would leave it.
        let mut current = job.with_pins(&job.initial_sizing());
        let mut weighed = Vec::new();
        for _ in 0..PLANNED_MOVES {
            let planner =
                Planner { job, sample, baseline: &baseline, current: &current, demand, models, guard };
            weighed = planner.assessments(&planner.rank());
            current = weighed[0].sizing.clone();
            if weighed[0].is_feasible {
                break;
            }
        }
        LoadPrediction { basis, weighed }
    }

    fn own_measurements(&self, job: &Job) -> impl DoubleEndedIterator<Item = &Measurement> {
        let kinds = job.stages.iter().map(|stage| &stage.kind);
        let measurements = self.own.measurements.iter().map(Arc::as_ref);
        measurements
            .filter(move |measurement| measurement.stages.iter().map(|stage| &stage.kind).eq(kinds.clone()))
    }

    fn borrow(&self, job: &Job) -> (Measurement, Basis) {
        // At its highest rate, a query's costs are least inflated by small batches.
        let busiest = self
            .others
            .iter()
            .filter_map(|other| other.measurements.iter().max_by(|a, b| a.rate.total_cmp(&b.rate)));
        let measured =
            busiest.flat_map(|measurement| &measurement.stages).filter(|cost| cost.cpu + cost.wait > 0.0);
        let mut guessed = 0;
        let cost = |stage: &Stage| {
            let alike = measured.clone().filter(|cost| cost.kind == stage.kind);
            let cpu = quantile(alike.clone().map(|cost| cost.cpu), 0.5);
            let wait = quantile(alike.map(|cost| cost.wait), 0.5).unwrap_or(0.0);
            guessed += usize::from(cpu.is_none());
            let guess = GUESSES[if stage.spawns { 2 } else { usize::from(stage.keyed) }];
            StageCost { reach: 1.0, cpu: cpu.unwrap_or(guess), wait, ..StageCost::default() }
        };
        let stages = job.stages.iter().map(cost).collect();
        (Measurement::guess(job, job.initial_sizing(), stages), Basis::Borrowed { guessed })
    }
}
