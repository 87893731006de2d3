//! A list of records under one key, which may be longer than memory can hold.
//!
//! Its last records are one packed [`Run`] inside its key's value, and a short list has no others. Earlier ones are
//! in a counted B-tree (`tree`), whose runs are entries of their own in the table's [`Runs`]. So a change costs a
//! logarithm of the list's length, and only the runs that it touched are checkpointed, copied again before a move, or
//! read back from disk.
//!
//! A record is any bytes. Its owner keeps the list sorted by a sub-key in them, and finds one by
//! [`List::partition_point`].

mod run;
mod runs;
mod tree;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) use run::Run;
pub use runs::Runs;
use tree::Node;

/// Every method that takes [`Runs`] must be given those of the table that the list is in.
///
/// A clone shares the runs of the original, so only a snapshot may make one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct List {
    tree: Option<Box<Node>>,
    tail: Run,
}

/// For state that is read from an older format. However long the list is, it is cut into runs at its first change.
impl<R: AsRef<[u8]>> FromIterator<R> for List {
    fn from_iter<I: IntoIterator<Item = R>>(records: I) -> Self {
        let mut tail = Run::default();
        for record in records {
            tail.insert(tail.len(), &[record.as_ref()]);
        }
        Self { tree: None, tail }
    }
}

impl List {
    /// How many records it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.in_tree() + self.tail.len()
    }

    /// Whether it has none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that it holds inside its key's value. The table counts that of its runs.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.tree.as_ref().map_or(0, |tree| tree.weight) + self.tail.bytes()
    }

    /// The first record, which is always at hand.
    #[inline]
    pub fn first(&self) -> Option<&[u8]> {
        match &self.tree {
            Some(tree) => Some(&tree.first),
            None => (self.tail.len() > 0).then(|| self.tail.get(0)),
        }
    }

    /// The record at this position.
    #[inline]
    pub fn get<'a>(&'a self, runs: &'a mut Runs, at: usize) -> Option<&'a [u8]> {
        let (run, offset) = self.run_at(runs, at);
        (offset < run.len()).then(|| run.get(offset))
    }

    /// The last record.
    #[inline]
    pub fn last<'a>(&'a self, runs: &'a mut Runs) -> Option<&'a [u8]> {
        self.get(runs, self.len().checked_sub(1)?)
    }

    /// How many records there are before the first that `precedes` is false for. It must be false for all that follow.
    #[inline]
    pub fn partition_point(&self, runs: &mut Runs, precedes: impl Fn(&[u8]) -> bool) -> usize {
        match (&self.tree, self.tail.partition_point(&precedes)) {
            (Some(tree), 0) => tree.partition_point(runs, precedes),
            (_, in_tail) => self.in_tree() + in_tail,
        }
    }

    /// Gives `visit` each record at these positions, in order.
    #[inline]
    pub fn for_each(&self, runs: &mut Runs, mut positions: Range<usize>, mut visit: impl FnMut(&[u8])) {
        while !positions.is_empty() {
            let (run, offset) = self.run_at(runs, positions.start);
            let offsets = within(run, offset, positions.len());
            positions.start += offsets.len();
            for offset in offsets {
                visit(run.get(offset));
            }
        }
    }

    /// The same for changes that keep each record's length and place.
    pub fn for_each_mut(
        &mut self,
        runs: &mut Runs,
        mut positions: Range<usize>,
        mut visit: impl FnMut(&mut [u8]),
    ) {
        while !positions.is_empty() {
            self.edit(runs, positions.start, |run, offset| {
                let offsets = within(run, offset, positions.len());
                positions.start += offsets.len();
                for offset in offsets {
                    visit(run.get_mut(offset));
                }
            });
        }
    }

    /// Puts a record, which is given in pieces, at this position.
    #[inline]
    pub fn insert(&mut self, runs: &mut Runs, at: usize, pieces: &[&[u8]]) {
        self.edit(runs, at, |run, offset| run.insert(offset, pieces));
    }

    /// Puts a record at the end.
    #[inline]
    pub fn push(&mut self, runs: &mut Runs, pieces: &[&[u8]]) {
        self.insert(runs, self.len(), pieces);
    }

    /// Puts a record after all that `precedes` is true for. That is quickest if it belongs at the end.
    #[inline]
    pub fn insert_sorted(&mut self, runs: &mut Runs, pieces: &[&[u8]], precedes: impl Fn(&[u8]) -> bool) {
        let is_last = self.last(runs).is_none_or(&precedes);
        let at = if is_last { self.len() } else { self.partition_point(runs, precedes) };
        self.insert(runs, at, pieces);
    }

    /// Takes out the records at these positions.
    #[inline]
    pub fn remove(&mut self, runs: &mut Runs, mut positions: Range<usize>) {
        while !positions.is_empty() {
            self.edit(runs, positions.start, |run, offset| {
                let offsets = within(run, offset, positions.len());
                positions.end -= offsets.len();
                run.remove(offsets);
            });
        }
    }

    /// Takes out every record. A list that is dropped without this leaves its runs in the table.
    pub fn clear(&mut self, runs: &mut Runs) {
        if let Some(tree) = std::mem::take(self).tree {
            tree.release(runs);
        }
    }

    #[inline]
    fn in_tree(&self) -> usize {
        self.tree.as_ref().map_or(0, |tree| tree.len)
    }

    /// The run that holds this position, and the offset there. The tail holds any past the end.
    #[inline]
    fn run_at<'a>(&'a self, runs: &'a mut Runs, at: usize) -> (&'a Run, usize) {
        match &self.tree {
            Some(tree) if at < tree.len => tree.run_at(runs, at),
            _ => (&self.tail, at - self.in_tree()),
        }
    }

    /// Lets `change` edit that run.
    #[inline]
    fn edit(&mut self, runs: &mut Runs, at: usize, change: impl FnOnce(&mut Run, usize)) {
        if self.tail.is_overfull() {
            self.seal(runs);
        }
        let in_tree = self.in_tree();
        match &mut self.tree {
            Some(tree) if at < in_tree => {
                tree.edit(runs, at, change);
                self.tree.take_if(|tree| tree.len == 0);
            }
            _ => change(&mut self.tail, at - in_tree),
        }
    }

    /// Moves the tail to the tree.
    #[cold]
    fn seal(&mut self, runs: &mut Runs) {
        for run in self.tail.take_runs() {
            let leaf = Node::leaf(runs, run);
            match &mut self.tree {
                Some(tree) => tree.append(leaf),
                None => self.tree = Some(leaf.into()),
            }
        }
    }
}

/// The offsets of `count` records from `offset` on, as far as the run has them.
#[inline]
fn within(run: &Run, offset: usize, count: usize) -> Range<usize> {
    assert!(offset < run.len(), "invariant: a position is inside its list");
    offset..run.len().min(offset + count)
}
