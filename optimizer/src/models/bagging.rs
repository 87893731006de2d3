//! Online bagging (Oza and Russell, 2001): each tree counts each example a random number of times.

use std::sync::Arc;

use ndarray::Array1;
use rand::prelude::*;
use rand_distr::Poisson;

use super::hoeffding::HoeffdingTree;
use super::{Example, Regressor, weighted_mean};

const TREES: usize = 20;
/// More than the 1 of a bootstrap, so that trees split sooner.
const MEAN_WEIGHT: f64 = 6.0;

pub struct OnlineBagging {
    trees: Vec<HoeffdingTree>,
    random: StdRng,
}

impl Default for OnlineBagging {
    fn default() -> Self {
        Self {
            trees: (0..TREES).map(|at| HoeffdingTree::new(at as f64 / TREES as f64)).collect(),
            random: StdRng::seed_from_u64(0),
        }
    }
}

impl Regressor for OnlineBagging {
    fn learn(&mut self, example: &Arc<Example>) {
        let weights = Poisson::new(MEAN_WEIGHT).expect("invariant: the mean is positive");
        for tree in &mut self.trees {
            let weight: f64 = self.random.sample(weights);
            if weight > 0.0 || tree.is_empty() {
                tree.learn_weighted(example, weight.max(1.0));
            }
        }
    }

    fn predict(&self, features: &Array1<f64>) -> f64 {
        weighted_mean(self.trees.iter().map(|tree| (1.0, tree.predict(features))))
    }
}
