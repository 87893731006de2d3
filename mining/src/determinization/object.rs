//! One object's uncertain tags, and the queries that they bear on.

use serde::{Deserialize, Serialize};

use super::search::{self, Solution};

#[derive(Clone, Debug)]
pub struct Object {
    /// Sorted by name.
    pub(crate) tags: Vec<Tag>,
    pub(crate) candidates: Vec<Candidate>,
}

#[derive(Clone, Debug)]
pub struct Tag {
    pub name: String,
    pub probability: f64,
    /// The position of the first tag of its exclusive group. A tag without one is a group of its own.
    pub group: usize,
}

/// A query whose tags the object may all have.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Positions among the object's tags.
    pub tags: Vec<usize>,
    pub probability: f64,
    pub weight: f64,
    pub false_positive: f64,
    pub false_negative: f64,
}

impl Candidate {
    pub fn is_returned(&self, stored: &[bool]) -> bool {
        self.tags.iter().all(|tag| stored[*tag])
    }

    fn cost(&self, returned: bool) -> f64 {
        let Self { probability, weight, false_positive, false_negative, .. } = *self;
        weight * if returned { false_positive * (1.0 - probability) } else { false_negative * probability }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// The tags to store, sorted. One that no query needs is stored if it is more likely than not.
    pub tags: Vec<String>,
    /// The expected cost of wrong answers, by the queries' own costs.
    pub cost: f64,
    pub expansions: u32,
    /// Whether the search ended before the cap, which proves that no choice is better.
    pub optimal: bool,
}

impl Object {
    /// The best choice that `cap` expansions find. A higher cap never gives a worse one, and no cap gives a
    /// worse one than storing the tags that are more likely than not. The search's memory grows with the cap.
    pub fn cheapest(&self, cap: u32) -> Choice {
        self.describe(search::best(self, |query| query.cost(false) - query.cost(true), cap))
    }

    pub(super) fn describe(&self, Solution { stored, expansions, optimal }: Solution) -> Choice {
        let cost =
            self.candidates.iter().fold(0.0, |sum, query| sum + query.cost(query.is_returned(&stored)));
        let tags =
            self.tags.iter().zip(stored).filter(|(_, stored)| *stored).map(|(tag, _)| tag.name.clone());
        Choice { tags: tags.collect(), cost, expansions, optimal }
    }
}
