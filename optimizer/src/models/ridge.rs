//! The linear model in a tree's leaf, which never predicts outside the targets that it was fitted to.

use std::sync::Arc;

use ndarray::{Array1, Array2};

use super::Example;

/// On standardised features, in examples' worth of evidence that each coefficient is zero.
const PENALTY: f64 = 0.2;
/// A feature whose values differ by no more than this is constant.
const RESOLUTION: f64 = 1e-9;

/// An example and how many times it counts.
pub struct Weighted {
    pub example: Arc<Example>,
    pub weight: f64,
}

pub struct Ridge {
    intercept: f64,
    /// By feature, for those that vary.
    slopes: Vec<(usize, f64)>,
    lowest: f64,
    highest: f64,
}

impl Ridge {
    pub fn fit(rows: &[&Weighted]) -> Self {
        let weight: f64 = rows.iter().map(|row| row.weight).sum();
        let first = &rows[0].example.features;
        let mut means = Array1::zeros(first.len());
        let mut mean = 0.0;
        for Weighted { example, weight: own } in rows {
            means.scaled_add(own / weight, &example.features);
            mean += own / weight * example.target;
        }
        let varies =
            |at: &usize| rows.iter().any(|row| (row.example.features[*at] - first[*at]).abs() > RESOLUTION);
        let varying: Vec<_> = (0..first.len()).filter(varies).collect();

        // The normal equations, with the targets' side as a last column.
        let width = varying.len();
        let centred = Array2::from_shape_fn((width + 1, rows.len()), |(column, row)| {
            let Weighted { example, weight } = rows[row];
            weight.sqrt()
                * varying.get(column).map_or(example.target - mean, |at| example.features[*at] - means[*at])
        });
        let mut system = centred.dot(&centred.t());
        system.diag_mut().mapv_inplace(|squares| squares * (1.0 + PENALTY / rows.len() as f64));
        let slopes: Vec<_> = varying.into_iter().zip(solve(system)).collect();

        let targets = || rows.iter().map(|row| row.example.target);
        Self {
            intercept: mean - slopes.iter().map(|(at, slope)| slope * means[*at]).sum::<f64>(),
            slopes,
            lowest: targets().fold(f64::MAX, f64::min),
            highest: targets().fold(f64::MIN, f64::max),
        }
    }

    pub fn predict(&self, features: &Array1<f64>) -> f64 {
        let line = self.slopes.iter().fold(self.intercept, |sum, (at, slope)| sum + slope * features[*at]);
        line.max(self.lowest).min(self.highest)
    }
}

/// Gaussian elimination on the upper triangle. The penalty makes the system positive definite.
fn solve(mut system: Array2<f64>) -> Vec<f64> {
    let width = system.nrows() - 1;
    for pivot in 0..width {
        for row in pivot + 1..width {
            let factor = system[[pivot, row]] / system[[pivot, pivot]];
            for column in row..=width {
                system[[row, column]] -= factor * system[[pivot, column]];
            }
        }
    }
    let mut slopes = vec![0.0; width];
    for row in (0..width).rev() {
        let known: f64 = (row + 1..width).map(|column| system[[row, column]] * slopes[column]).sum();
        slopes[row] = (system[[row, width]] - known) / system[[row, row]];
    }
    slopes
}
