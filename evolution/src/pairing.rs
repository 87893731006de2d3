//! Which old component each new one is. That does not yet say whether all its state fits.

use std::cmp::Reverse;

use isobar_dataflow::{Component, Identity, TableUse};
use isobar_types::widening;

use crate::flow::Branch;
use crate::jobs::Jobs;
use crate::shape::{Function, Memory, Shape, Side};
use crate::values::Values;

/// A new component's old one, and which of their parts correspond. Each list has a position in the old one.
#[derive(Clone, Default)]
pub struct Pair {
    pub old: usize,
    /// For each branch of each side.
    pub branches: Vec<Vec<Option<usize>>>,
    /// For each column that each side stores.
    pub stored: Vec<Vec<Option<usize>>>,
    /// For each function.
    pub functions: Vec<Option<usize>>,
}

/// How well two components go together. The earlier fields count most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    has_same_destination: bool,
    has_same_filters: bool,
    /// The old one has all that the new one needs.
    is_complete: bool,
    shared_parts: usize,
    is_namesake: bool,
}

/// What stands for a sink's table: its name, and its place if it has one. Either may change.
pub fn destinations(sink: &Component) -> impl Iterator<Item = String> {
    let place = sink.identity.as_ref().filter(|identity| **identity != Identity::Operator);
    place.map(|place| format!("{place:?}")).into_iter().chain([sink.name.clone()])
}

/// Pairs the `ready` components, the likeliest first.
pub fn choose(jobs: &mut Jobs, ready: &[usize]) {
    let mut candidates = Vec::new();
    for &new in ready {
        let olds = 0..jobs.old.shapes.len();
        candidates.extend(
            olds.filter_map(|old| candidate(jobs, old, new)).map(|(likeness, pair)| (likeness, new, pair)),
        );
    }
    candidates.sort_by_key(|(likeness, ..)| Reverse(*likeness));
    let is_taken = |jobs: &Jobs, old: usize| jobs.pairs.iter().flatten().any(|pair| pair.old == old);
    for (_, new, pair) in &candidates {
        if jobs.pairs[*new].is_none() && !is_taken(jobs, pair.old) {
            jobs.pairs[*new] = Some(pair.clone());
        }
    }
    // A bolt that was computed once for several queries may now be computed for each.
    for (likeness, new, pair) in candidates {
        let is_copy = likeness.is_complete && likeness.has_same_filters && !jobs.new.component(new).is_sink();
        if jobs.pairs[new].is_none() && jobs.new.shapes[new].is_some() && is_copy {
            jobs.pairs[new] = Some(pair);
        }
    }
}

fn candidate(jobs: &Jobs, old_at: usize, new_at: usize) -> Option<(Likeness, Pair)> {
    let [old, new] = [jobs.old.component(old_at), jobs.new.component(new_at)];
    let is_namesake = old.name == new.name;
    let has_same_destination = !jobs.old.destinations[old_at].is_disjoint(&jobs.new.destinations[new_at]);
    let has_same_state = match (&new.identity, &old.identity) {
        (Some(identity), Some(stored)) => identity.takes_over(stored, is_namesake),
        _ => false,
    };
    let mut likeness = Likeness { is_namesake, has_same_destination, ..Likeness::default() };
    let mut pair = Pair { old: old_at, ..Pair::default() };
    if new.identity == Some(Identity::Operator) {
        pair = compare(jobs, old_at, new_at).ok()?;
        let parts = || pair.stored.iter().flatten().chain(&pair.functions);
        likeness.is_complete = parts().all(Option::is_some);
        likeness.shared_parts = parts().flatten().count();
    } else if new.is_spout() {
        // What was computed from a table holds when the table is moved.
        let is_same_table = is_namesake && old.is_spout() && new.table.is_some();
        let columns =
            |source: &Component| source.table.as_ref().map(TableUse::columns).unwrap_or_default().to_vec();
        let shared_parts = columns(new).iter().filter(|column| columns(old).contains(column)).count();
        // Its place counts before its name.
        let likeness = Likeness {
            has_same_destination: has_same_state,
            is_complete: is_namesake,
            shared_parts,
            ..likeness
        };
        return (old.is_spout() && (has_same_state || is_same_table)).then_some((likeness, pair));
    } else if new.is_sink() && old.is_sink() {
        pair.branches =
            vec![pair_branches(&jobs.values, &jobs.old.sides(old_at)[0], &jobs.new.sides(new_at)[0])];
        likeness.is_complete = pair.branches[0].iter().any(Option::is_some);
        likeness.has_same_destination = likeness.is_complete;
        let is_stateless =
            old.identity.is_none() && new.identity.is_none() && old.operator.kind == new.operator.kind;
        (has_same_state || (is_stateless && (is_namesake || likeness.is_complete))).then_some(())?;
    } else {
        (has_same_state || (is_namesake && old.identity.is_none() && new.identity.is_none())).then_some(())?;
        return Some((likeness, pair));
    }
    likeness.has_same_filters = paired_branches(jobs, new_at, &pair)
        .iter()
        .flatten()
        .all(|(old, new)| new.has_filters_of(old, &jobs.values));
    // Other rows for another table are another query.
    (new.is_sink() || likeness.has_same_destination || likeness.has_same_filters).then_some((likeness, pair))
}

/// For each side, the branches that both components have, with the old one first.
pub fn paired_branches<'a>(jobs: &'a Jobs, new_at: usize, pair: &Pair) -> Vec<Vec<(&'a Branch, &'a Branch)>> {
    let [old, new] = [jobs.old.sides(pair.old), jobs.new.sides(new_at)];
    let of_side = |(side, positions): (usize, &Vec<Option<usize>>)| {
        positions
            .iter()
            .zip(&new[side])
            .filter_map(|(at, branch)| Some((old[side][(*at)?], *branch)))
            .collect()
    };
    pair.branches.iter().enumerate().map(of_side).collect()
}

/// The pair of two bolts with shapes, or else what differs, to follow "it".
pub fn compare(jobs: &Jobs, old_at: usize, new_at: usize) -> Result<Pair, String> {
    let values = &jobs.values;
    let is_same_kind = jobs.old.component(old_at).operator.kind == jobs.new.component(new_at).operator.kind;
    let (Some(old), Some(new), true) = (&jobs.old.shapes[old_at], &jobs.new.shapes[new_at], is_same_kind)
    else {
        return Err("is another kind of operator".into());
    };
    let is_final_table = jobs.new.component(new_at).is_sink();
    let mut pair = Pair { old: old_at, ..Pair::default() };
    let sides = jobs.old.sides(old_at).into_iter().zip(jobs.new.sides(new_at));
    for ((old_branches, new_branches), (old_side, new_side)) in sides.zip(old.sides.iter().zip(&new.sides)) {
        let positions = pair_branches(values, &old_branches, &new_branches);
        let shared = positions.iter().flatten().count();
        // Rows that come from now on may be added or left out, but not both, and not those of a changelog.
        let is_whole = [old_branches.len(), new_branches.len()].map(|count| count == shared);
        let is_same_union =
            if new_side.is_changelog { is_whole == [true; 2] } else { is_whole.contains(&true) };
        if shared == 0
            || !is_same_union
            || (old_side.is_changelog != new_side.is_changelog && !is_final_table)
        {
            return Err(if new.sides.len() > 1 {
                "reads other rows, or has its sides swapped"
            } else {
                "reads other rows"
            }
            .into());
        }
        pair.branches.push(positions);
    }
    if old.rule != new.rule {
        return Err(format!("has {}", new.rule_name));
    }
    let paired = paired_branches(jobs, new_at, &pair);
    for ((old_side, new_side), branches) in old.sides.iter().zip(&new.sides).zip(&paired) {
        let inputs = Inputs { values, branches };
        inputs.check_fixed_columns(old_side, new_side, new)?;
        let stored = |(nth, (column, _)): (usize, &(usize, _))| {
            find(nth, &old_side.stored, |(earlier, _)| inputs.is_same(*earlier, *column))
        };
        pair.stored.push(new_side.stored.iter().enumerate().map(stored).collect());
    }
    let inputs = Inputs { values, branches: &paired[0] };
    let function =
        |(nth, function)| find(nth, &old.functions, |earlier| inputs.is_same_function(earlier, function));
    pair.functions = new.functions.iter().enumerate().map(function).collect();
    Ok(pair)
}

/// For each new branch, an old one with the same rows. One with the same filters comes first.
fn pair_branches(values: &Values, old: &[&Branch], new: &[&Branch]) -> Vec<Option<usize>> {
    let mut positions = vec![None; new.len()];
    for needs_same_filters in [true, false] {
        for (at, branch) in new.iter().enumerate() {
            let fits = |earlier: &usize| {
                values.is_same(old[*earlier].rows, branch.rows)
                    && (!needs_same_filters || branch.has_filters_of(old[*earlier], values))
                    && !positions.contains(&Some(*earlier))
            };
            positions[at] = positions[at].or_else(|| (0..old.len()).find(fits));
        }
    }
    positions
}

/// The position of an item that fits, which is the `usual` one if that does.
fn find<T>(usual: usize, items: &[T], fits: impl Fn(&T) -> bool) -> Option<usize> {
    items.get(usual).filter(|item| fits(item)).map(|_| usual).or_else(|| items.iter().position(fits))
}

/// What one side of both bolts reads.
struct Inputs<'a> {
    values: &'a Values,
    branches: &'a [(&'a Branch, &'a Branch)],
}

impl Inputs<'_> {
    fn is_same(&self, old_column: usize, new_column: usize) -> bool {
        self.branches
            .iter()
            .all(|(old, new)| self.values.is_same(old.columns[old_column], new.columns[new_column]))
    }

    fn are_same(&self, old: &[usize], new: &[usize]) -> bool {
        old.len() == new.len() && old.iter().zip(new).all(|(old, new)| self.is_same(*old, *new))
    }

    fn is_same_function(&self, old: &Function, new: &Function) -> bool {
        let takes_values = match (&old.memory, &new.memory) {
            (Memory::Accumulator(from), Memory::Accumulator(to)) => {
                // Without a field, values that differed may be equal.
                let keeps_meaning = new.picks_values || widening::added_fields(to, from).is_empty();
                keeps_meaning && (widening::widens(from, to) || widening::has_same_encoding(from, to))
            }
            _ => true,
        };
        old.label == new.label && takes_values && self.are_same(&old.reads, &new.reads)
    }

    /// State is found by its key and sorted by its order, so the bytes of those must stay too.
    fn check_fixed_columns(&self, old: &Side, new: &Side, shape: &Shape) -> Result<(), String> {
        let (old_branch, new_branch) = self.branches[0];
        for (what, old, new) in [("key", &old.keys, &new.keys), ("time or order", &old.order, &new.order)] {
            if !self.are_same(old, new) {
                let is_reordered = old.len() == new.len()
                    && new.iter().all(|new| old.iter().any(|old| self.is_same(*old, *new)));
                if is_reordered {
                    return Err(format!("has the columns of its {what} in another order"));
                }
                return Err(format!("has another {what}, or one of a type that is not just wider"));
            }
            for (old, new) in old.iter().zip(new) {
                let [old, new] =
                    [old_branch.columns[*old], new_branch.columns[*new]].map(|column| &self.values[column]);
                if !widening::has_same_encoding(&old.kind, &new.kind) {
                    return Err(format!(
                        "has {} in its {what}, where {} cannot become {}",
                        new.name, old.kind, new.kind
                    ));
                }
            }
        }
        match self.are_same(&old.read, &new.read) {
            true => Ok(()),
            false => Err(format!("has {}", shape.rule_name)),
        }
    }
}
