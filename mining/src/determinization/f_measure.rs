//! The choices that give a window of objects the best F-measure.
//!
//! F does not split into a term for each object, but whether it can exceed some λ does: that is the search
//! for the least cost, with a false positive at λ/2 and a false negative at 1 − λ/2. Setting λ to the F that
//! this gives, and repeating, climbs to the maximum.

use serde::{Deserialize, Serialize};

use super::object::{Candidate, Object};
use super::search::{self, Choice, Solution};

const MAX_ROUNDS: usize = 30;

/// The tags to store for some objects that are judged together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// One for each object, in their order, from the best round.
    pub choices: Vec<Choice>,
    /// Twice the expected true positives, over the answers returned and those expected to be true, each
    /// pooled over the queries by weight. It is zero if no object can match any query.
    pub f_measure: f64,
}

/// The queries' own costs play no part. The cap applies to each object in each round.
pub fn best_f_measure(objects: &[Object], cap: u32) -> Window {
    let round = |lambda: f64| {
        let gain = |query: &Candidate| query.weight * (query.probability - lambda / 2.0);
        let solutions: Vec<_> = objects.iter().map(|object| search::best(object, gain, cap)).collect();
        (expected_f_measure(objects, &solutions), solutions)
    };
    let (mut f_measure, mut solutions) = round(0.0);
    for _ in 1..MAX_ROUNDS {
        let (next, next_solutions) = round(f_measure);
        let improved = next > f_measure;
        if next >= f_measure {
            f_measure = next;
            solutions = next_solutions;
        }
        if !improved {
            break;
        }
    }
    let choices = objects.iter().zip(solutions).map(|(object, solution)| object.describe(solution));
    Window { choices: choices.collect(), f_measure }
}

fn expected_f_measure(objects: &[Object], solutions: &[Solution]) -> f64 {
    let mut hits = 0.0;
    let mut returned = 0.0;
    let mut relevant = 0.0;
    for (object, solution) in objects.iter().zip(solutions) {
        for query in &object.candidates {
            relevant += query.weight * query.probability;
            if query.is_returned(&solution.stored) {
                hits += query.weight * query.probability;
                returned += query.weight;
            }
        }
    }
    if hits > 0.0 { 2.0 * hits / (returned + relevant) } else { 0.0 }
}
