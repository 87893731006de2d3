//! A spout's tuples from their emit to their ack or fail. It has no clock or process.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use isobar_dataflow::Receipt;

/// The trees of tuples that have grown from a spout's. `T` is whom to tell of an outcome.
pub struct TupleTrees<T> {
    pending: HashMap<u64, Tree<T>>,
    last_root: u64,
    /// How many rows the runtime has taken.
    rows: u64,
    deadlines: VecDeque<(Instant, u64)>,
    /// Complete, and waiting for a checkpoint to begin.
    uncovered: Vec<Tree<T>>,
    /// Complete, and waiting for that checkpoint to end.
    covered: Vec<T>,
    /// The trees that have stopped growing since these were last taken.
    pub outcomes: Vec<(T, Outcome)>,
}

struct Tree<T> {
    owner: T,
    /// The random numbers of its rows that are not yet acked, added up with wrapping. It is complete at 0.
    sum: u64,
    needs_commit: bool,
    /// Its row is out once the runtime has released this many.
    rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Acked,
    Failed,
    /// It no longer counts as pending, and [`Outcome::Committed`] will follow.
    Complete,
    Committed,
}

impl<T: Clone> TupleTrees<T> {
    pub fn new() -> Self {
        Self {
            pending: HashMap::new(),
            last_root: 0,
            rows: 0,
            deadlines: VecDeque::new(),
            uncovered: Vec::new(),
            covered: Vec::new(),
            outcomes: Vec::new(),
        }
    }

    /// Returns the tree's root.
    pub fn start(&mut self, owner: T, sum: u64, needs_commit: bool) -> u64 {
        self.last_root += 1;
        self.pending.insert(self.last_root, Tree { owner, sum, needs_commit, rows: 0 });
        self.last_root
    }

    /// The runtime has taken these rows, in this order. Each is given by its root, if it has one.
    pub fn on_taken(&mut self, roots: impl IntoIterator<Item = Option<u64>>, deadline: Instant) {
        for root in roots {
            self.rows += 1;
            let Some(root) = root else { continue };
            self.pending.entry(root).and_modify(|tree| tree.rows = self.rows);
            self.deadlines.push_back((deadline, root));
            self.change(root, Some(0), false);
        }
    }

    pub fn on_receipt(&mut self, Receipt { tree, change, needs_commit }: Receipt) {
        self.change(tree.root, change, needs_commit);
    }

    /// Returns whether any tree has failed by it.
    pub fn expire(&mut self, now: Instant) -> bool {
        let before = self.outcomes.len();
        let is_over = |pending: &HashMap<_, _>, (deadline, root): &(Instant, u64)| {
            *deadline <= now || !pending.contains_key(root)
        };
        while let Some((_, root)) = self.deadlines.pop_front_if(|first| is_over(&self.pending, first)) {
            self.change(root, None, false);
        }
        self.outcomes.len() > before
    }

    /// Whatever grew from a complete tree is ahead of a barrier that comes after it.
    pub fn on_barrier(&mut self, released: u64) {
        self.covered
            .extend(self.uncovered.extract_if(.., |tree| tree.rows <= released).map(|tree| tree.owner));
    }

    pub fn on_commit(&mut self) {
        self.outcomes.extend(self.covered.drain(..).map(|owner| (owner, Outcome::Committed)));
    }

    /// `None` fails the tree.
    fn change(&mut self, root: u64, change: Option<u64>, needs_commit: bool) {
        let Some(mut tree) = self.pending.remove(&root) else { return };
        tree.needs_commit |= needs_commit;
        match change.map(|change| tree.sum.wrapping_add(change)) {
            None => self.outcomes.push((tree.owner, Outcome::Failed)),
            Some(0) if tree.needs_commit => {
                self.outcomes.push((tree.owner.clone(), Outcome::Complete));
                self.uncovered.push(tree);
            }
            Some(0) => self.outcomes.push((tree.owner, Outcome::Acked)),
            Some(sum) => drop(self.pending.insert(root, Tree { sum, ..tree })),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Outcome::{Acked, Committed, Complete, Failed};
    use super::*;

    #[test]
    fn a_tree_ends_once_and_only_when_every_copy_of_every_row_is_acked() {
        let mut trees = TupleTrees::new();
        let now = Instant::now();
        let [whole, late] = ["whole", "late"].map(|name| trees.start(name, 2 * 700, false));
        trees.on_taken([whole, late].map(Some), now + Duration::from_secs(30));
        // A child's ack overtakes the news of its emit.
        for change in [-700, -31, 31, -700_i64] {
            assert_eq!(trees.outcomes, []);
            trees.change(whole, Some(change as u64), false);
        }
        trees.expire(now + Duration::from_secs(29));
        assert_eq!(trees.outcomes, [("whole", Acked)]);
        trees.expire(now + Duration::from_secs(30));
        trees.change(late, Some(-1400_i64 as u64), false);
        assert_eq!(trees.outcomes, [("whole", Acked), ("late", Failed)]);
    }

    #[test]
    fn only_a_checkpoint_that_began_after_a_tree_was_complete_and_released_acks_it() {
        let mut trees = TupleTrees::new();
        let now = Instant::now();
        let planted = [("released", 0), ("slow", 5), ("unreleased", 0)];
        let [released, slow, unreleased] = planted.map(|(name, sum)| trees.start(name, sum, sum == 0));
        trees.on_taken([None, Some(slow), Some(released), Some(unreleased)], now);
        trees.on_barrier(3);
        trees.change(slow, Some(5_u64.wrapping_neg()), true);
        assert!(trees.outcomes.drain(..).map(|(_, outcome)| outcome).eq([Complete; 3]));
        trees.on_commit();
        assert!(trees.outcomes.drain(..).eq([("released", Committed)]));
        trees.on_barrier(4);
        trees.on_commit();
        assert_eq!(trees.outcomes, [("unreleased", Committed), ("slow", Committed)]);
    }
}
