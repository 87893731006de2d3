//! The two classifiers, which say whether a sizing that is predicted to be near a limit would stay within it.
//!
//! They read predictions as shares of a limit, which mean the same in every job. They learn from predictions that
//! were made before the outcome was known, so the margin that they leave is the predictor's own error.

use std::collections::VecDeque;

use ndarray::Array2;

use super::measurement::Measurement;
use super::prediction::Prediction;
use crate::Sizing;
use crate::models::{Classifier, FittedClassifier, slide};

/// Stored outcomes are matched by these names, so one may be added, but none may change its meaning.
pub const NAMES: [&str; 8] = [
    "estimate.utilisation-percent",
    "estimate.busiest-percent",
    "estimate.cores-percent",
    "estimate.latency-percent",
    "estimate.linger-percent",
    "estimate.batch-percent",
    "cluster.workers",
    "cluster.workers-percent",
];
/// How many of the latest outcomes the classifiers are fitted to.
const MAX_OUTCOMES: usize = 768;
/// One decides nothing until it has seen this many of each class.
const FEWEST_OF_A_CLASS: usize = 8;
/// A miss costs more than a margin does, so it counts this many times.
const MISS_WEIGHT: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Latency,
    Throughput,
}

impl Goal {
    pub const ALL: [Self; 2] = [Self::Latency, Self::Throughput];

    pub fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Throughput => "throughput",
        }
    }
}

/// What was predicted of a window, and how it went.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// In the order of [`NAMES`].
    pub features: Vec<f64>,
    pub met_latency: Option<bool>,
    pub kept_up: Option<bool>,
}

impl Outcome {
    pub fn met(&self, goal: Goal) -> Option<bool> {
        match goal {
            Goal::Latency => self.met_latency,
            Goal::Throughput => self.kept_up,
        }
    }
}

/// Of a prediction that was made from the baseline, for an objective of so many seconds.
pub fn features(
    baseline: &Measurement,
    sizing: &Sizing,
    prediction: &Prediction,
    objective: f64,
) -> Vec<f64> {
    let features: [f64; NAMES.len()] = [
        100.0 * prediction.utilisation(),
        100.0 * prediction.busiest_executor(),
        100.0 * prediction.core_load,
        100.0 * prediction.latency / objective,
        100.0 * sizing.linger.as_secs_f64() / objective,
        100.0 * prediction.batch_time / objective,
        sizing.workers as f64,
        100.0 * sizing.workers as f64 / baseline.sizing.workers as f64,
    ];
    features.into()
}

pub struct Feasibility {
    classifier: Classifier,
    outcomes: VecDeque<Outcome>,
    /// In the order of [`Goal::ALL`].
    fitted: [Option<FittedClassifier>; 2],
}

impl Feasibility {
    pub fn new(classifier: Classifier) -> Self {
        Self { classifier, outcomes: VecDeque::new(), fitted: [None, None] }
    }

    pub fn outcome_count(&self) -> usize {
        self.outcomes.len()
    }

    /// It counts from the next [`Self::refit`].
    pub fn add(&mut self, outcome: Outcome) {
        slide(&mut self.outcomes, outcome, MAX_OUTCOMES);
    }

    pub fn refit(&mut self) {
        self.fitted = Goal::ALL.map(|goal| self.fit(goal));
    }

    /// `None` if the classifier has seen too little to say.
    pub fn would_meet(&self, goal: Goal, features: &[f64]) -> Option<bool> {
        let classes = self.fitted[goal as usize].as_ref()?.classify(table(&[features])).ok()?;
        Some(classes[0] == 0)
    }

    /// The lines of the goal's tree, if it is one of J48's.
    pub fn tree(&self, goal: Goal) -> Option<Vec<String>> {
        Some(self.fitted[goal as usize].as_ref()?.as_j48()?.describe(&NAMES, &["met", "missed"]))
    }

    fn fit(&self, goal: Goal) -> Option<FittedClassifier> {
        let class = |met: bool| {
            let outcomes = self.outcomes.iter().filter(|outcome| outcome.met(goal) == Some(met));
            Vec::from_iter(outcomes.map(|outcome| &outcome.features[..]))
        };
        let met = class(true);
        let missed = class(false);
        if met.len().min(missed.len()) < FEWEST_OF_A_CLASS {
            return None;
        }
        let rows = [met.clone(), missed.repeat(MISS_WEIGHT)].concat();
        let labels = (0..rows.len()).map(|row| usize::from(row >= met.len())).collect();
        self.classifier.fit(table(&rows), labels, vec![None; NAMES.len()]).ok()
    }
}

fn table(rows: &[&[f64]]) -> Array2<f64> {
    Array2::from_shape_fn((rows.len(), NAMES.len()), |(row, column)| rows[row][column])
}
