//! Naive Bayes as a regressor: the target is binned, and the prediction is the posterior mean.

use std::sync::Arc;

use ndarray::{Array1, Zip};

use super::{Example, Regressor, weighted_mean};

const BINS: usize = 16;
/// What is left of a bin's weight after each example.
const FADING: f64 = 0.998;
/// A bin's variances start as those of all examples, with the weight of this many.
const PRIOR: f64 = 1.0;
const LEAST_VARIANCE: f64 = 1e-9;

#[derive(Default)]
pub struct NaiveBayes {
    /// In the order of their targets. The range of the target is not known ahead, so each example opens
    /// a bin, and the two that are most alike then merge.
    bins: Vec<Bin>,
    /// One for each bin.
    fitted: Vec<Gaussian>,
}

struct Gaussian {
    /// Of each feature.
    variances: Array1<f64>,
    /// The logarithm of the bin's prior over the roots of those.
    constant: f64,
}

#[derive(Clone)]
struct Bin {
    weight: f64,
    target: f64,
    means: Array1<f64>,
    /// Sums of squared deviations.
    scatter: Array1<f64>,
}

impl Bin {
    fn absorb(&mut self, other: &Self) {
        let share = other.weight / (self.weight + other.weight);
        let apart = &other.means - &self.means;
        self.scatter += &(&other.scatter + &apart * &apart * (self.weight * share));
        self.means.scaled_add(share, &apart);
        self.target += (other.target - self.target) * share;
        self.weight += other.weight;
    }

    /// The squared error that merging them would add.
    fn loss(&self, other: &Self) -> f64 {
        (self.target - other.target).powi(2) * self.weight * other.weight / (self.weight + other.weight)
    }
}

impl NaiveBayes {
    fn fit(&mut self) {
        let mut all = self.bins[0].clone();
        for bin in &self.bins[1..] {
            all.absorb(bin);
        }
        let prior = all.scatter * (PRIOR / all.weight);
        let fit = |bin: &Bin| {
            let variances = (&bin.scatter + &prior) / (bin.weight + PRIOR);
            let variances = variances.mapv(|variance| variance.max(LEAST_VARIANCE));
            let constant =
                bin.weight.ln() - variances.iter().map(|variance| variance.ln()).sum::<f64>() / 2.0;
            Gaussian { variances, constant }
        };
        self.fitted = self.bins.iter().map(fit).collect();
    }
}

impl Regressor for NaiveBayes {
    fn learn(&mut self, example: &Arc<Example>) {
        for bin in &mut self.bins {
            bin.weight *= FADING;
            bin.scatter *= FADING;
        }
        let means = example.features.clone();
        let scatter = Array1::zeros(example.features.len());
        let place = self.bins.partition_point(|bin| bin.target < example.target);
        self.bins.insert(place, Bin { weight: 1.0, target: example.target, means, scatter });
        let loss = |at: &usize| self.bins[*at].loss(&self.bins[at + 1]);
        let closest = (0..self.bins.len() - 1).min_by(|a, b| loss(a).total_cmp(&loss(b)));
        if let Some(at) = closest.filter(|_| self.bins.len() > BINS) {
            let merged = self.bins.remove(at + 1);
            self.bins[at].absorb(&merged);
        }

        self.fit();
    }

    fn predict(&self, features: &Array1<f64>) -> f64 {
        let likelihood = |(bin, Gaussian { variances, constant }): (&Bin, &Gaussian)| {
            let terms = Zip::from(features).and(&bin.means).and(variances);
            terms.fold(*constant, |sum, feature, mean, variance| {
                sum - (feature - mean).powi(2) / variance / 2.0
            })
        };
        let logarithms: Vec<_> = self.bins.iter().zip(&self.fitted).map(likelihood).collect();
        let highest = logarithms.iter().copied().fold(f64::MIN, f64::max);
        weighted_mean(
            logarithms
                .iter()
                .zip(&self.bins)
                .map(|(logarithm, bin)| ((logarithm - highest).exp(), bin.target)),
        )
    }
}
