//! The k nearest neighbours among the latest examples, by a distance whose feature weights are learned.

use std::collections::VecDeque;
use std::sync::Arc;

use ndarray::{Array1, Zip};

use super::{Example, Regressor, least, slide, weighted_mean};

const NEIGHBOURS: usize = 8;
const WINDOW: usize = 1000;
/// The usual change to the logarithm of a feature's weight, with each example.
const STEP: f64 = 0.4;
/// How far that logarithm may go.
const MAX_RELEVANCE: f64 = 7.0;
/// Added to each squared distance, so that an example at the same place does not count infinitely.
const MIN_DISTANCE: f64 = 1e-6;
/// About how many of the latest gradients set the size of a step, and the least length that they count as.
const STEEPNESS_EXAMPLES: usize = 50;
const MIN_GRADIENT: f64 = 1e-12;
/// A feature with a narrower range is constant.
const MIN_RANGE: f64 = 1e-9;

pub struct Knn {
    examples: VecDeque<Arc<Example>>,
    lowest: Array1<f64>,
    highest: Array1<f64>,
    /// The logarithm of each feature's weight.
    relevance: Array1<f64>,
    /// Each feature's weight over the square of its range.
    metric: Array1<f64>,
    /// The recent mean of the gradient's squared length.
    steepness: f64,
}

fn closeness(squared_distance: f64) -> f64 {
    squared_distance.powi(-2)
}

impl Knn {
    pub fn new(width: usize) -> Self {
        Self {
            examples: VecDeque::new(),
            lowest: Array1::from_elem(width, f64::MAX),
            highest: Array1::from_elem(width, f64::MIN),
            relevance: Array1::zeros(width),
            metric: Array1::zeros(width),
            steepness: 0.0,
        }
    }

    pub fn width(&self) -> usize {
        self.metric.len()
    }

    /// Squared.
    pub fn distance(&self, a: &Array1<f64>, b: &Array1<f64>) -> f64 {
        Zip::from(a)
            .and(b)
            .and(&self.metric)
            .fold(MIN_DISTANCE, |sum, a, b, weight| sum + weight * (a - b) * (a - b))
    }

    fn neighbours(&self, features: &Array1<f64>) -> Vec<(f64, &Example)> {
        least(
            self.examples
                .iter()
                .rev()
                .map(|example| (self.distance(features, &example.features), &**example)),
            NEIGHBOURS,
        )
    }

    /// Descends the gradient of the absolute error on this example.
    fn reweigh(&mut self, example: &Example) {
        let neighbours = self.neighbours(&example.features);
        let prediction = average(&neighbours);
        let mut gradient = Array1::<f64>::zeros(self.metric.len());
        let total: f64 = neighbours.iter().map(|(distance, _)| closeness(*distance)).sum();
        for (distance, neighbour) in neighbours {
            let pull = (prediction - neighbour.target) * closeness(distance) / total / distance;
            gradient.scaled_add(pull, &((&example.features - &neighbour.features).pow2() * &self.metric));
        }
        let length = gradient.dot(&gradient);
        self.steepness += (length - self.steepness) / self.examples.len().min(STEEPNESS_EXAMPLES) as f64;
        let step = STEP * (prediction - example.target).signum() / self.steepness.sqrt().max(MIN_GRADIENT);
        self.relevance.zip_mut_with(&gradient, |relevance, slope| {
            *relevance = (*relevance - step * slope).clamp(-MAX_RELEVANCE, MAX_RELEVANCE)
        });
    }
}

fn average(neighbours: &[(f64, &Example)]) -> f64 {
    weighted_mean(neighbours.iter().map(|(distance, example)| (closeness(*distance), example.target)))
}

impl Regressor for Knn {
    fn learn(&mut self, example: &Arc<Example>) {
        if self.examples.len() > 1 {
            self.reweigh(example);
        }
        self.lowest.zip_mut_with(&example.features, |lowest, value| *lowest = lowest.min(*value));
        self.highest.zip_mut_with(&example.features, |highest, value| *highest = highest.max(*value));
        let weight = |relevance: &f64, range: &f64| {
            if *range > MIN_RANGE { relevance.exp() / range.powi(2) } else { 0.0 }
        };
        self.metric = Zip::from(&self.relevance).and(&(&self.highest - &self.lowest)).map_collect(weight);
        slide(&mut self.examples, example.clone(), WINDOW);
    }

    fn predict(&self, features: &Array1<f64>) -> f64 {
        average(&self.neighbours(features))
    }
}
