//! Branch and bound over an object's tags.
//!
//! Returning the object for a query gains something or loses something against not returning it. The bound
//! counts the decided queries exactly and the others at their better outcome. The best bound is expanded
//! first, on the exclusive group with the most at stake: one branch for each of its tags, and one for none.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use super::object::{Candidate, Object, Tag};

/// The tags that a search has chosen for one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// The tags to store, sorted. One that no query needs is stored if it is more likely than not.
    pub tags: Vec<String>,
    /// The expected cost of wrong answers, by the queries' own costs.
    pub cost: f64,
    /// How many nodes the search expanded, which is at most the cap.
    pub expansions: u32,
    /// Whether the search ended before the cap, which proves that no choice is better.
    pub optimal: bool,
}

impl Object {
    /// The best choice that `cap` expansions find. A higher cap never gives a worse one, and no cap gives a
    /// worse one than storing the tags that are more likely than not. The search's memory grows with the cap.
    pub fn cheapest(&self, cap: u32) -> Choice {
        self.describe(best(self, |query| query.cost(false) - query.cost(true), cap))
    }

    pub(super) fn describe(&self, Solution { stored, expansions, optimal }: Solution) -> Choice {
        let cost =
            self.candidates.iter().fold(0.0, |sum, query| sum + query.cost(query.is_returned(&stored)));
        let tags =
            self.tags.iter().zip(stored).filter(|(_, stored)| *stored).map(|(tag, _)| tag.name.clone());
        Choice { tags: tags.collect(), cost, expansions, optimal }
    }
}

/// A [`Choice`] as the search has it, with a flag for each of the object's tags.
pub struct Solution {
    pub stored: Vec<bool>,
    pub expansions: u32,
    pub optimal: bool,
}

/// The tags with the most `gain` over the queries that they make the object match, as far as `cap` expansions find.
pub fn best(object: &Object, gain: impl Fn(&Candidate) -> f64, cap: u32) -> Solution {
    let problem = Problem {
        tags: &object.tags,
        queries: object.candidates.iter().map(|query| (query, gain(query))).collect(),
    };
    let mut best = problem.with_likely_tags(vec![false; object.tags.len()], |_| true);
    let mut best_gain = problem.gain(&best);
    let mut open = BinaryHeap::new();
    let mut expansions = 0;
    let mut branches = vec![problem.root()];
    let optimal = loop {
        for decisions in branches.drain(..) {
            let (node, guess) = problem.assess(decisions);
            let gain = problem.gain(&guess);
            if gain > best_gain {
                best = guess;
                best_gain = gain;
            }
            open.extend(node.filter(|node| node.bound > best_gain));
        }
        match open.pop().filter(|node| node.bound > best_gain) {
            None => break true,
            Some(_) if expansions == cap => break false,
            Some(node) => branches = problem.branch(&node),
        }
        expansions += 1;
    };

    let mut asked = vec![false; best.len()];
    for tag in object.candidates.iter().flat_map(|query| &query.tags) {
        asked[*tag] = true;
    }
    Solution { stored: problem.with_likely_tags(best, |tag| !asked[tag]), expansions, optimal }
}

/// For each tag, whether it is stored, if that is decided.
type Decisions = Vec<Option<bool>>;

struct Node {
    decisions: Decisions,
    /// No choice below this node gains more.
    bound: f64,
    next_group: usize,
}

struct Problem<'a> {
    tags: &'a [Tag],
    /// Each with what is gained by returning the object for it.
    queries: Vec<(&'a Candidate, f64)>,
}

impl Problem<'_> {
    /// A tag that is in no gainful query is never worth storing.
    fn root(&self) -> Decisions {
        let mut decisions = vec![Some(false); self.tags.len()];
        let gainful = self.queries.iter().filter(|(_, gain)| *gain > 0.0);
        for tag in gainful.flat_map(|(query, _)| &query.tags) {
            decisions[*tag] = None;
        }
        decisions
    }

    fn gain(&self, stored: &[bool]) -> f64 {
        self.queries.iter().filter(|(query, _)| query.is_returned(stored)).map(|(_, gain)| gain).sum()
    }

    /// The node, unless every query is decided, and a guess at the best choice below it.
    fn assess(&self, decisions: Decisions) -> (Option<Node>, Vec<bool>) {
        let mut bound = 0.0;
        let mut stakes = vec![0.0; self.tags.len()];
        let mut pulls = vec![0.0; self.tags.len()];
        for &(query, gain) in &self.queries {
            if query.tags.iter().any(|tag| decisions[*tag] == Some(false)) {
                continue;
            }
            let mut decided = true;
            for &tag in query.tags.iter().filter(|tag| decisions[**tag].is_none()) {
                stakes[self.tags[tag].group] += gain.abs();
                pulls[tag] += gain;
                decided = false;
            }
            bound += if decided { gain } else { gain.max(0.0) };
        }

        let mut guess: Vec<_> = decisions.iter().map(|decision| *decision == Some(true)).collect();
        self.store_strongest(&mut guess, &pulls);
        let highest = stakes.into_iter().enumerate().max_by(|one, other| one.1.total_cmp(&other.1));
        let next_group = highest.filter(|(_, stake)| *stake > 0.0).map(|(group, _)| group);
        (next_group.map(|next_group| Node { decisions, bound, next_group }), guess)
    }

    fn branch(&self, node: &Node) -> Vec<Decisions> {
        let is_open =
            |tag: &usize| self.tags[*tag].group == node.next_group && node.decisions[*tag].is_none();
        let members: Vec<_> = (0..self.tags.len()).filter(is_open).collect();
        let storing = |chosen: Option<&usize>| {
            let mut decisions = node.decisions.clone();
            for tag in &members {
                decisions[*tag] = Some(chosen == Some(tag));
            }
            decisions
        };
        members.iter().map(Some).chain([None]).map(storing).collect()
    }

    /// Adds those of the eligible tags that are more likely than not.
    fn with_likely_tags(&self, mut stored: Vec<bool>, eligible: impl Fn(usize) -> bool) -> Vec<bool> {
        let pull = |(at, tag): (usize, &Tag)| if eligible(at) { tag.probability - 0.5 } else { 0.0 };
        self.store_strongest(&mut stored, &self.tags.iter().enumerate().map(pull).collect::<Vec<_>>());
        stored
    }

    /// In each group that has no stored tag, stores the one with the strongest pull, if that is positive.
    fn store_strongest(&self, stored: &mut [bool], pulls: &[f64]) {
        let mut strongest = vec![(None, 0.0); self.tags.len()];
        for (at, tag) in self.tags.iter().enumerate() {
            let pull = if stored[at] { f64::INFINITY } else { pulls[at] };
            if pull > strongest[tag.group].1 {
                strongest[tag.group] = (Some(at), pull);
            }
        }
        for tag in strongest.into_iter().filter_map(|(tag, _)| tag) {
            stored[tag] = true;
        }
    }
}

impl Ord for Node {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bound.total_cmp(&other.bound)
    }
}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Node {}
