//! Naive Bayes as a regressor: the target is binned, and the prediction is the posterior mean.

use std::sync::Arc;

use ndarray::{Array1, Zip};

use super::{Example, Regressor, weighted_mean};

const BINS: usize = 16;
const FADING: f64 = 0.998;
/// A bin's variances start as those of all examples, with the weight of this many.
const PRIOR: f64 = 1.0;
const LEAST_VARIANCE: f64 = 1e-9;

#[derive(Default)]
pub struct NaiveBayes {
    /// In the order of their targets. The range of the target is not known ahead, so each example opens
    /// a bin, and the two that are most alike then merge.
    bins: Vec<Bin>,
    /// For each bin, each feature's variance, and the logarithm of the bin's prior over their roots.
    fitted: Vec<(Array1<f64>, f64)>,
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

impl Regressor for NaiveBayes {
    fn learn(&mut self, example: &Arc<Example>) {
        for bin in &mut self.bins {
            bin.weight *= FADING;
            bin.scatter *= FADING;
        }
        let (means, scatter) = (example.features.clone(), Array1::zeros(example.features.len()));
        let place = self.bins.partition_point(|bin| bin.target < example.target);
        self.bins.insert(place, Bin { weight: 1.0, target: example.target, means, scatter });
        let loss = |at: &usize| self.bins[*at].loss(&self.bins[at + 1]);
        let closest = (0..self.bins.len() - 1).min_by(|a, b| loss(a).total_cmp(&loss(b)));
        if let Some(at) = closest.filter(|_| self.bins.len() > BINS) {
            let merged = self.bins.remove(at + 1);
            self.bins[at].absorb(&merged);
        }

        let mut all = self.bins[0].clone();
        self.bins[1..].iter().for_each(|bin| all.absorb(bin));
        let prior = all.scatter * (PRIOR / all.weight);
        let fit = |bin: &Bin| {
            let variances = (&bin.scatter + &prior) / (bin.weight + PRIOR);
            let variances = variances.mapv(|it| it.max(LEAST_VARIANCE));
            let constant = bin.weight.ln() - variances.iter().map(|it| it.ln()).sum::<f64>() / 2.0;
            (variances, constant)
        };
        self.fitted = self.bins.iter().map(fit).collect();
    }

    fn predict(&self, features: &Array1<f64>) -> f64 {
        let likelihood = |(bin, (variances, constant)): (&Bin, &(Array1<f64>, f64))| {
            let terms = Zip::from(features).and(&bin.means).and(variances);
            terms.fold(*constant, |sum, feature, mean, variance| {
                sum - (feature - mean).powi(2) / variance / 2.0
            })
        };
        let logarithms: Vec<_> = self.bins.iter().zip(&self.fitted).map(likelihood).collect();
        let highest = logarithms.iter().copied().fold(f64::MIN, f64::max);
        weighted_mean(logarithms.iter().zip(&self.bins).map(|(it, bin)| ((it - highest).exp(), bin.target)))
    }
}
