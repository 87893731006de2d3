//! One change of ownership.

use std::collections::BTreeMap;

use isobar_dataflow::ComponentId;
use isobar_operator_state::GroupSet;
use serde::{Deserialize, Serialize};

use crate::{Ownership, WorkerId};

/// A change of which tasks own one component's key groups. A job has at most one step or checkpoint in flight.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The spout or bolt that changes.
    pub component: ComponentId,
    /// Its ownership as the step begins.
    pub before: Ownership,
    /// Its ownership once the step has ended.
    pub after: Ownership,
}

/// The key groups that one task gives to another in a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// The old owner's number.
    pub from: usize,
    /// The new owner's number.
    pub to: usize,
    /// Never empty.
    pub groups: GroupSet,
    /// Whether the two tasks are on different workers.
    pub remote: bool,
}

impl Step {
    /// One for each pair of an old and a new owner, in order of their numbers.
    pub fn moves(&self) -> Vec<Move> {
        let mut moves = BTreeMap::<_, GroupSet>::new();
        for group in self
            .before
            .key_groups()
            .all()
            .filter(|group| self.before.owner(*group) != self.after.owner(*group))
        {
            moves.entry((self.before.owner(group), self.after.owner(group))).or_default().insert(group);
        }
        let remote = |from, to| self.worker_of(from) != self.worker_of(to);
        moves
            .into_iter()
            .map(|((from, to), groups)| Move { from, to, groups, remote: remote(from, to) })
            .collect()
    }

    /// The tasks that exist while the step runs.
    pub fn tasks(&self) -> impl Iterator<Item = usize> + Clone {
        self.before.tasks().chain(self.added())
    }

    /// The tasks that the step starts.
    pub fn added(&self) -> impl Iterator<Item = usize> + Clone {
        self.after.tasks().filter(|task| self.adds(*task))
    }

    /// The tasks that end with the step.
    pub fn retired(&self) -> impl Iterator<Item = usize> {
        self.before.tasks().filter(|task| self.retires(*task))
    }

    /// Whether the task does not exist before the step.
    pub fn adds(&self, task: usize) -> bool {
        self.before.worker_of(task).is_none()
    }

    /// Whether the task does not exist after the step.
    pub fn retires(&self, task: usize) -> bool {
        self.after.worker_of(task).is_none()
    }

    /// Where a task runs, whether it stays, is added or retires.
    pub fn worker_of(&self, task: usize) -> Option<WorkerId> {
        self.before.worker_of(task).or(self.after.worker_of(task))
    }

    /// The tasks that send a fence: those that give groups up or retire.
    pub(crate) fn fencers(&self) -> impl Iterator<Item = usize> {
        let moves = self.moves();
        self.before
            .tasks()
            .filter(move |task| self.retires(*task) || moves.iter().any(|moved| moved.from == *task))
    }

    /// The tasks that send a start: those that take groups.
    pub(crate) fn starters(&self) -> impl Iterator<Item = usize> {
        let moves = self.moves();
        self.after.tasks().filter(move |task| moves.iter().any(|moved| moved.to == *task))
    }
}
