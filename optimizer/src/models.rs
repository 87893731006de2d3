//! The models that learn from samples. The control loop and `isobar optimizer` run the same ones.
//!
//! Four incremental regressors share the [`Regressor`] trait, and [`Edk`] weighs them by their errors.
//! [`Screened`] keeps outliers from it. A [`Classifier`] says whether a configuration meets an objective.
//!
//! Read `scale` first, and then the regressors: `bayes`, `knn`, `hoeffding` with `ridge` in its leaves, and `bagging`.
//! `edk` joins them and `screen` guards that. `prequential` scores them on a table, and `search` looks for a minimum
//! with them. `classifier` has `j48` as one of its choices.

mod bagging;
mod bayes;
mod classifier;
mod edk;
mod hoeffding;
mod j48;
mod knn;
mod prequential;
mod ridge;
mod scale;
mod screen;
mod search;

use std::collections::VecDeque;
use std::sync::Arc;

use ndarray::Array1;

pub use classifier::{Classifier, ClassifierError, FittedClassifier, TreeOutline};
pub use edk::{Edk, EdkParams, MEMBERS};
pub use j48::{J48, J48Params};
pub use prequential::{Evaluation, Prequential};
pub use screen::{Screened, Verdict};
pub use search::search;

/// Its numbers are finite, and on the scale that the regressors work on.
struct Example {
    features: Array1<f64>,
    target: f64,
}

/// Learns from one example at a time, in bounded memory.
trait Regressor: Send {
    fn learn(&mut self, example: &Arc<Example>);

    /// Is called only after something has been learned.
    fn predict(&self, features: &Array1<f64>) -> f64;
}

/// Adds to a window of the `most` latest items.
pub(crate) fn slide<T>(window: &mut VecDeque<T>, item: T, most: usize) {
    if window.len() >= most {
        window.pop_front();
    }
    window.push_back(item);
}

/// The number that this share of them are below, by the nearest rank. `None` if there are none.
pub(crate) fn quantile(numbers: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut numbers = Vec::from_iter(numbers);
    let rank = (numbers.len().checked_sub(1)? as f64 * share).round() as usize;
    Some(*numbers.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// The mean of some values, each after its weight.
fn weighted_mean(values: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let mut total = 0.0;
    let mut sum = 0.0;
    for (weight, value) in values {
        total += weight;
        sum += weight * value;
    }
    sum / total
}

/// The `count` items with the least numbers, least first. Of two that tie, the earlier is taken.
fn least<T>(items: impl Iterator<Item = (f64, T)>, count: usize) -> Vec<(f64, T)> {
    let mut kept: Vec<(f64, T)> = Vec::with_capacity(count + 1);
    for (number, item) in items {
        if kept.len() < count || number < kept[count - 1].0 {
            kept.insert(kept.partition_point(|(other, _)| *other <= number), (number, item));
            kept.truncate(count);
        }
    }
    kept
}
