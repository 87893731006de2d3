//! Storm's tuple trees: how a spout learns that all the rows which grew from one of its own are done.
//!
//! Each row in a tree has a random number. Whoever emits the row adds that number to the tree's sum,
//! once for each task that gets it, and whoever acks it takes the number away. The tree is complete when
//! the sum is zero again, in whatever order the spout hears of these changes.

use serde::{Deserialize, Serialize};

/// Where a task is, for as long as it lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// Its worker's number in the attempt.
    pub worker: usize,
    /// Its component's position in the topology.
    pub component: usize,
    /// Its number among that component's tasks.
    pub task: usize,
}

/// Names one of a spout's rows, together with all that grew from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tree {
    /// The task that waits to hear of it.
    pub spout: Address,
    /// That task's number for the row.
    pub root: u64,
}

/// Who makes up for a row if its bolt fails it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Tracking {
    /// The bolt's own task, which keeps the row until it is acked. Checkpoints wait for that.
    #[default]
    Retained,
    /// The spouts of these trees, in each of which the row has this number. With none, nobody does.
    Anchored(Vec<Tree>, u64),
}

/// What a bolt tells the spout of a tree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// The one that this is about.
    pub tree: Tree,
    /// What to add to the sum, or `None` if the tree has failed.
    pub change: Option<u64>,
    /// Whether a row went on to a component that only a checkpoint makes safe.
    pub needs_commit: bool,
}
