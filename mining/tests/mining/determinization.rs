use isobar_mining::determinization::{Object, Query, Workload, best_f_measure};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{assert_refused, restored};

const TAGS: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];

/// A set of tags, with a bit for each.
type Set = u32;

fn set(tags: &[String]) -> Set {
    tags.iter().fold(0, |set, tag| set | 1 << TAGS.iter().position(|known| known == tag).unwrap())
}

fn names(tags: &[&str]) -> Vec<String> {
    tags.iter().map(|tag| tag.to_string()).collect()
}

struct Case {
    tags: usize,
    queries: Vec<Query>,
    groups: Vec<Vec<String>>,
    random: StdRng,
}

impl Case {
    /// Every other seed has exclusive groups.
    fn new(tags: usize, queries: usize, seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let query = |_| {
            let [weight, false_positive, false_negative] = [(); 3].map(|()| random.random_range(0.1..4.0));
            let query =
                Query::new((0..random.random_range(1..4)).map(|_| TAGS[random.random_range(0..tags)]));
            Query { weight, false_positive, false_negative, ..query }
        };
        let groups = if seed % 2 == 1 { vec![names(&["a", "c", "e"]), names(&["b", "d"])] } else { vec![] };
        Self { tags, queries: (0..queries).map(query).collect(), groups, random }
    }

    fn draw(&mut self) -> (Vec<f64>, Object) {
        let mut chances: Vec<f64> = (0..self.tags).map(|_| self.random.random()).collect();
        for group in &self.groups {
            let members = || (0..self.tags).filter(|at| set(group) >> at & 1 == 1);
            let sum: f64 = members().map(|at| chances[at]).sum();
            for at in members() {
                chances[at] /= sum.max(1.0);
            }
        }
        let workload = restored(&Workload::new(self.queries.clone(), self.groups.clone()).unwrap());
        let object = workload.object(TAGS.into_iter().zip(chances.iter().copied())).unwrap();
        (chances, restored(&object))
    }

    fn is_possible(&self, tags: Set) -> bool {
        self.groups.iter().all(|group| (tags & set(group)).count_ones() <= 1)
    }

    fn choices(&self) -> impl Iterator<Item = Set> {
        (0..1 << self.tags).filter(|tags| self.is_possible(*tags))
    }

    /// Each query with its tags, and the chance that the object matches it.
    fn matches(&self, chances: &[f64]) -> Vec<(&Query, Set, f64)> {
        let chance = |tags: Set| match self.is_possible(tags) {
            true => (0..self.tags).filter(|at| tags >> at & 1 == 1).map(|at| chances[at]).product(),
            false => 0.0,
        };
        self.queries.iter().map(|query| (query, set(&query.tags), chance(set(&query.tags)))).collect()
    }
}

fn cost(matches: &[(&Query, Set, f64)], stored: Set) -> f64 {
    let wrong = |&(query, tags, chance): &(&Query, Set, f64)| match tags & stored == tags {
        true => query.weight * query.false_positive * (1.0 - chance),
        false => query.weight * query.false_negative * chance,
    };
    matches.iter().map(wrong).sum()
}

/// An object's share of the numerator and of the denominator.
fn f_terms(matches: &[(&Query, Set, f64)], stored: Set) -> (f64, f64) {
    matches.iter().fold((0.0, 0.0), |(above, below), &(query, tags, chance)| {
        let returned = f64::from(tags & stored == tags);
        (above + 2.0 * query.weight * chance * returned, below + query.weight * (returned + chance))
    })
}

#[test]
fn the_cheapest_choice_equals_brute_force() {
    for seed in 0..200 {
        let mut case = Case::new(8, 16, seed);
        let (chances, object) = case.draw();
        let choice = object.cheapest(u32::MAX);
        let matches = case.matches(&chances);
        let least = case.choices().map(|stored| cost(&matches, stored)).fold(f64::INFINITY, f64::min);
        assert!(choice.optimal && case.is_possible(set(&choice.tags)), "seed {seed}");
        assert!((cost(&matches, set(&choice.tags)) - least).abs() < 1e-9, "seed {seed}");
        assert!((choice.cost - least).abs() < 1e-9, "seed {seed}");
    }
}

#[test]
fn the_best_f_measure_equals_brute_force() {
    for seed in 0..60 {
        let mut case = Case::new(5, 8, seed);
        let (chances, objects): (Vec<_>, Vec<_>) = (0..2).map(|_| case.draw()).unzip();
        let matches = [case.matches(&chances[0]), case.matches(&chances[1])];
        let f_measure = |first, second| {
            let first = f_terms(&matches[0], first);
            let second = f_terms(&matches[1], second);
            (first.0 + second.0) / (first.1 + second.1)
        };
        let pairs = case.choices().flat_map(|first| case.choices().map(move |second| (first, second)));
        let best = pairs.map(|(first, second)| f_measure(first, second)).fold(0.0, f64::max);
        let window = best_f_measure(&objects, u32::MAX);
        let chosen = f_measure(set(&window.choices[0].tags), set(&window.choices[1].tags));
        assert!((window.f_measure - best).abs() < 1e-9 && (chosen - best).abs() < 1e-9, "seed {seed}");
    }
}

#[test]
fn a_higher_cap_works_harder_and_is_never_worse() {
    let mut costs = [0.0; 3];
    let mut expansions = [0; 3];
    for seed in 0..40 {
        let mut case = Case::new(12, 60, seed);
        let (chances, object) = case.draw();
        let likely = (0..12).filter(|at| chances[*at] > 0.5).fold(0, |set, at| set | 1 << at);
        let mut before = cost(&case.matches(&chances), likely);
        for (at, cap) in [0, 3, 1_000].into_iter().enumerate() {
            let choice = object.cheapest(cap);
            assert!(choice.expansions <= cap && choice.cost <= before + 1e-9, "seed {seed}");
            assert!(case.is_possible(set(&choice.tags)), "seed {seed}");
            before = choice.cost;
            costs[at] += choice.cost;
            expansions[at] += choice.expansions;
        }
    }
    assert!(costs[0] > costs[1] && costs[1] > costs[2], "{costs:?}");
    assert!(expansions[2] > 2 * expansions[1], "{expansions:?}");
}

#[test]
fn a_tag_that_no_query_needs_is_stored_if_it_is_likely() {
    let workload = Workload::new(vec![Query::new(["a", "b"])], vec![]).unwrap();
    let object = workload.object([("a", 0.9), ("y", 0.6), ("z", 0.4)]).unwrap();
    assert_eq!(object.cheapest(10).tags, ["a", "y"]);
    assert_eq!(best_f_measure(&[object], 10).f_measure, 0.0);
    assert!(workload.object([]).unwrap().cheapest(10).tags.is_empty());
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let query = || Query::new(["a"]);
    assert_refused(Workload::new(vec![], vec![]), "no queries");
    assert_refused(Workload::new(vec![query(), Query::new([""; 0])], vec![]), "query 2 has no tags");
    assert_refused(Workload::new(vec![Query { weight: -1.0, ..query() }], vec![]), "weight of query 1 is -1");
    assert_refused(Workload::new(vec![query()], vec![names(&["a"]); 2]), "`a` is in more than one");

    let workload = Workload::new(vec![query()], vec![names(&["a", "b"])]).unwrap();
    for bad in [-0.1, 1.1, f64::NAN] {
        assert_refused(workload.object([("a", bad)]), &format!("`a` is {bad}, and must be between 0 and 1"));
    }
    assert_refused(workload.object([("a", 0.1), ("a", 0.2)]), "more than one probability");
    assert_refused(workload.object([("a", 0.75), ("b", 0.5)]), "a, b exclude each other");
}
