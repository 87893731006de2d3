//! EDK, OrientStream's ensemble: four regressors, each weighted by a power of 1/RAE.
//!
//! A member's relative absolute error is scored on each example before it learns from it, and fades.

use std::collections::VecDeque;
use std::sync::Arc;

use linfa::DatasetBase;
use linfa::traits::{FitWith, PredictInplace};
use ndarray::{Array1, Array2, ArrayView1};

use super::bagging::OnlineBagging;
use super::bayes::NaiveBayes;
use super::hoeffding::HoeffdingTree;
use super::knn::Knn;
use super::scale::{FeatureScale, TargetScale};
use super::{Example, Regressor, quantile, slide, weighted_mean};

/// The regressors' names, in the order of every array that has a value for each.
pub const MEMBERS: [&str; 4] = ["naive-bayes", "hoeffding-tree", "online-bagging", "knn"];
/// What is left of an error after each example.
const FADING: f64 = 0.99;
/// With a lower power, a member that is far worse than the best still drags the ensemble down.
const SHARPNESS: i32 = 6;
/// So many examples are learned again if the target's scale must change.
const REPLAYED: usize = 256;
/// After this many errors in a row to one side, every cost is taken to have drifted by their median.
const DRIFT_RUN: usize = 10;
/// Added to both sides of a relative error, so that it is 1 before any error has been made.
const SMOOTHING: f64 = 1e-100;
/// One error counts as this at most, so that the sums stay finite.
const MAX_ERROR: f64 = 1e150;

/// An ensemble that learns to predict one number from a row of features, an example at a time.
pub struct Edk {
    features: FeatureScale,
    target: TargetScale,
    bayes: NaiveBayes,
    tree: HoeffdingTree,
    bagging: OnlineBagging,
    knn: Knn,
    /// Faded sums of absolute errors: each member's, the ensemble's on the scale that it learns on, and
    /// that of the running mean.
    errors: [f64; 4],
    error: f64,
    error_of_mean: f64,
    /// The faded number of examples, and the mean of their targets.
    weight: f64,
    mean: f64,
    /// What has been added to every target since the members began to learn.
    drift: f64,
    drift_run: Vec<f64>,
    recent: VecDeque<Arc<Example>>,
}

impl Edk {
    /// For rows of `width` features.
    pub fn new(width: usize) -> Self {
        Self {
            features: FeatureScale::new(width),
            target: TargetScale::Logarithmic,
            bayes: NaiveBayes::default(),
            tree: HoeffdingTree::new(0.0),
            bagging: OnlineBagging::default(),
            knn: Knn::new(width),
            errors: [0.0; 4],
            error: 0.0,
            error_of_mean: 0.0,
            weight: 0.0,
            mean: 0.0,
            drift: 0.0,
            drift_run: Vec::new(),
            recent: VecDeque::new(),
        }
    }

    /// A feature that is not a number is missing. Such a target teaches nothing.
    pub fn learn(&mut self, features: ArrayView1<f64>, target: f64) {
        if !target.is_finite() {
            return;
        }
        if !self.target.takes(target) {
            self.rescale(target);
        }
        self.features.observe(features);
        self.learn_scaled(self.features.apply(features), self.target.apply(target) - self.drift);
    }

    /// `None` until it has learned something.
    pub fn predict(&self, features: ArrayView1<f64>) -> Option<f64> {
        self.predictions(features).map(|predictions| self.restore(self.combine(predictions)))
    }

    /// In the order of [`MEMBERS`].
    pub fn predict_each(&self, features: ArrayView1<f64>) -> Option<[f64; 4]> {
        self.predictions(features).map(|predictions| predictions.map(|scaled| self.restore(scaled)))
    }

    /// The prediction less the members' disagreement: how low the target may well be.
    pub fn lower_bound(&self, features: ArrayView1<f64>) -> Option<f64> {
        let predictions = self.predictions(features)?;
        let mean = self.combine(predictions);
        let spread = ndarray::arr1(&predictions).std(0.0);
        Some(self.restore(mean - spread))
    }

    /// Each member's recent relative absolute error.
    pub fn errors(&self) -> [f64; 4] {
        self.errors.map(|error| (error + SMOOTHING) / (self.error_of_mean + SMOOTHING))
    }

    /// How much each member counts. They add up to 1.
    pub fn weights(&self) -> [f64; 4] {
        let least = self.errors().into_iter().fold(f64::MAX, f64::min);
        let weights = self.errors().map(|error| (least / error).powi(SHARPNESS));
        weights.map(|weight| weight / weights.iter().sum::<f64>())
    }

    /// The recent mean of |ln(predicted / measured)|.
    pub fn typical_error(&self) -> f64 {
        if self.weight > 1.0 { self.error / (self.weight - 1.0) } else { 1.0 }
    }

    /// By how much the target is above the prediction, as a logarithm.
    pub(super) fn residual(&self, features: ArrayView1<f64>, target: f64) -> Option<f64> {
        let predictions = self.predictions(features).filter(|_| self.target.takes(target))?;
        Some(self.target.apply(target) - self.drift - self.combine(predictions))
    }

    /// The features as the members see them.
    pub(super) fn scaled_features(&self, features: ArrayView1<f64>) -> Array1<f64> {
        self.features.apply(features)
    }

    /// Between two rows of scaled features, by what the nearest neighbours have learned to matter.
    pub(super) fn distance(&self, scaled_features: &Array1<f64>, other: &Array1<f64>) -> f64 {
        self.knn.distance(scaled_features, other)
    }

    fn learn_scaled(&mut self, features: Array1<f64>, target: f64) {
        if let Some(predictions) = self.predict_scaled(&features) {
            let scale = self.target;
            let miss = |predicted: f64| (scale.undo(target) - scale.undo(predicted)).abs().min(MAX_ERROR);
            let fade = |sum: &mut f64, predicted: f64| *sum = *sum * FADING + miss(predicted);
            let prediction = self.combine(predictions);
            self.follow_drift(target - prediction);
            for (sum, predicted) in self.errors.iter_mut().zip(predictions) {
                fade(sum, predicted);
            }
            self.error = self.error * FADING + (target - prediction).abs();
            fade(&mut self.error_of_mean, self.mean);
        }
        self.weight = self.weight * FADING + 1.0;
        self.mean += (target - self.mean) / self.weight;
        let example = Arc::new(Example { features, target });
        let members: [&mut dyn Regressor; 4] =
            [&mut self.bayes, &mut self.tree, &mut self.bagging, &mut self.knn];
        for member in members {
            member.learn(&example);
        }
        slide(&mut self.recent, example, REPLAYED);
    }

    fn follow_drift(&mut self, residual: f64) {
        if self.drift_run.last().is_some_and(|last| last * residual <= 0.0) {
            self.drift_run.clear();
        }
        self.drift_run.push(residual);
        if self.drift_run.len() >= DRIFT_RUN {
            self.drift += quantile(self.drift_run.drain(..), 0.5).unwrap_or(0.0);
        }
    }

    /// Starts again on a scale that has room for a target which is not positive.
    fn rescale(&mut self, newcomer: f64) {
        let examples: Vec<_> = self
            .recent
            .iter()
            .map(|example| (example.features.clone(), self.restore(example.target)))
            .collect();
        let unit = examples.iter().map(|(_, target)| *target).fold(newcomer.abs(), f64::max);
        let width = self.knn.width();
        let features = std::mem::replace(&mut self.features, FeatureScale::new(width));
        let target = TargetScale::Signed(if unit > 0.0 { unit } else { 1.0 });
        *self = Self { features, target, ..Self::new(width) };
        for (features, raw) in examples {
            self.learn_scaled(features, target.apply(raw));
        }
    }

    fn predictions(&self, features: ArrayView1<f64>) -> Option<[f64; 4]> {
        self.predict_scaled(&self.features.apply(features))
    }

    fn predict_scaled(&self, features: &Array1<f64>) -> Option<[f64; 4]> {
        let members: [&dyn Regressor; 4] = [&self.bayes, &self.tree, &self.bagging, &self.knn];
        (self.weight > 0.0).then(|| members.map(|member| member.predict(features)))
    }

    fn combine(&self, predictions: [f64; 4]) -> f64 {
        weighted_mean(self.weights().into_iter().zip(predictions))
    }

    fn restore(&self, scaled: f64) -> f64 {
        self.target.undo(scaled + self.drift)
    }
}

/// Fits an [`Edk`] a batch at a time, through linfa. It has nothing to tune.
pub struct EdkParams;

impl<'a> FitWith<'a, Array2<f64>, Array1<f64>, linfa::Error> for EdkParams {
    type ObjectIn = Option<Edk>;
    type ObjectOut = Edk;

    fn fit_with(
        &self,
        model: Option<Edk>,
        batch: &'a DatasetBase<Array2<f64>, Array1<f64>>,
    ) -> Result<Edk, linfa::Error> {
        let width = batch.records.ncols();
        let mut model = model.unwrap_or_else(|| Edk::new(width));
        if model.knn.width() != width {
            return Err(linfa::Error::MismatchedShapes(model.knn.width(), width));
        }
        for (features, target) in batch.records.outer_iter().zip(&batch.targets) {
            model.learn(features, *target);
        }
        Ok(model)
    }
}

impl PredictInplace<Array2<f64>, Array1<f64>> for Edk {
    fn predict_inplace(&self, records: &Array2<f64>, targets: &mut Array1<f64>) {
        *targets = records.outer_iter().map(|features| self.predict(features).unwrap_or(f64::NAN)).collect();
    }

    fn default_target(&self, records: &Array2<f64>) -> Array1<f64> {
        Array1::zeros(records.nrows())
    }
}
