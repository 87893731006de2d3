//! Which task owns which key group, and which worker runs each task.

use std::collections::BTreeMap;
use std::fmt;

use isobar_dataflow::{ComponentId, Epoch};
use isobar_operator_state::{GroupSet, KeyGroup, KeyGroups};
use serde::{Deserialize, Serialize};

/// Names a worker. No two workers of one job have the same, however often it recovers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkerId {
    /// The attempt that started it.
    pub epoch: Epoch,
    /// Its number in that attempt.
    pub index: usize,
}

impl fmt::Display for WorkerId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.epoch, self.index)
    }
}

/// Names a task in its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskId {
    /// The spout or bolt that it is an instance of.
    pub component: ComponentId,
    /// Its number among that component's tasks. Retired tasks leave gaps.
    pub index: usize,
}

/// One component's tasks and the groups of each. A task stays on its worker, and its number is never
/// used again, so nothing meant for a retired task can reach a new one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    tasks: BTreeMap<usize, WorkerId>,
    /// For each key group, the number of its task.
    owners: Vec<usize>,
    next_task: usize,
}

impl Ownership {
    /// A task for each entry of `workers`. The groups fall to them in turn.
    pub fn spread(workers: &[WorkerId], key_groups: KeyGroups) -> Self {
        Self::numbered_from(0, workers, key_groups)
    }

    /// The same with none of its present tasks, which is how a spout changes.
    pub fn replaced(&self, workers: &[WorkerId]) -> Self {
        Self::numbered_from(self.next_task, workers, self.key_groups())
    }

    fn numbered_from(first: usize, workers: &[WorkerId], key_groups: KeyGroups) -> Self {
        Self {
            tasks: (first..).zip(workers.iter().copied()).collect(),
            owners: key_groups.all().map(|group| first + group.index() % workers.len()).collect(),
            next_task: first + workers.len(),
        }
    }

    /// All those of the job.
    pub fn key_groups(&self) -> KeyGroups {
        KeyGroups::new(self.owners.len()).expect("invariant: each of the job's groups has an owner")
    }

    /// Whether it has a task for each entry of `workers`, and no other.
    pub fn runs_on(&self, workers: &[WorkerId]) -> bool {
        let sorted = |mut workers: Vec<WorkerId>| {
            workers.sort();
            workers
        };
        sorted(self.workers().collect()) == sorted(workers.to_vec())
    }

    /// A task for each entry of `workers`, with even shares that are reached by moving the fewest groups.
    /// If those are the tasks that it has, each keeps its groups.
    pub fn rescaled(&self, workers: &[WorkerId]) -> Self {
        if self.runs_on(workers) {
            return self.clone();
        }
        let mut tasks = BTreeMap::new();
        let mut next_task = self.next_task;
        for &worker in workers {
            let kept = self.tasks.iter().find(|(task, on)| **on == worker && !tasks.contains_key(*task));
            let task = kept.map_or(next_task, |(task, _)| *task);
            next_task = next_task.max(task + 1);
            tasks.insert(task, worker);
        }
        let owners = self.rebalanced(&tasks);
        Self { tasks, owners, next_task }
    }

    /// An owner among `tasks` for each group. A group stays where it is until its task has a full share.
    fn rebalanced(&self, tasks: &BTreeMap<usize, WorkerId>) -> Vec<usize> {
        let groups = self.owners.len();
        let share = |rank| groups / tasks.len() + usize::from(rank < groups % tasks.len());
        let mut room: BTreeMap<_, _> = tasks.keys().copied().zip((0..).map(share)).collect();
        let mut kept = Vec::with_capacity(self.owners.len());
        for &owner in &self.owners {
            match room.get_mut(&owner) {
                Some(room) if *room > 0 => {
                    *room -= 1;
                    kept.push(Some(owner));
                }
                _ => kept.push(None),
            }
        }
        let mut vacancies = room.into_iter().flat_map(|(task, room)| std::iter::repeat_n(task, room));
        kept.into_iter().filter_map(|owner| owner.or_else(|| vacancies.next())).collect()
    }

    /// The same tasks, each group going to the one at the position that `position` gives.
    pub fn dealt(&self, mut position: impl FnMut(KeyGroup) -> usize) -> Self {
        let tasks: Vec<_> = self.tasks().collect();
        Self { owners: self.key_groups().all().map(|group| tasks[position(group)]).collect(), ..self.clone() }
    }

    /// As far on the way to `target` as moving `groups` groups goes.
    pub fn towards(&self, target: &Self, groups: usize) -> Self {
        let mut owners = self.owners.clone();
        let differing = owners.iter_mut().zip(&target.owners).filter(|(now, then)| now != then);
        for (owner, target_owner) in differing.take(groups) {
            *owner = *target_owner;
        }
        let tasks = self.tasks.iter().chain(&target.tasks).filter(|(task, _)| owners.contains(task));
        Self {
            tasks: tasks.map(|(task, worker)| (*task, *worker)).collect(),
            owners,
            next_task: target.next_task,
        }
    }

    /// The tasks' numbers, in order.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.tasks.keys().copied()
    }

    /// The worker of each task.
    pub fn workers(&self) -> impl Iterator<Item = WorkerId> {
        self.tasks.values().copied()
    }

    /// `None` if there is no task of this number.
    pub fn worker_of(&self, task: usize) -> Option<WorkerId> {
        self.tasks.get(&task).copied()
    }

    /// The number of the task that owns the group.
    #[inline]
    pub fn owner(&self, group: KeyGroup) -> usize {
        self.owners[group.index()]
    }

    /// The groups that a task owns, which are none for an unknown task.
    pub fn groups_of(&self, task: usize) -> GroupSet {
        self.key_groups().all().filter(|group| self.owner(*group) == task).collect()
    }
}

/// Every task of a job, given each component's ownership.
pub fn all_tasks(ownerships: &[Ownership]) -> impl Iterator<Item = TaskId> {
    let tasks = ownerships.iter().enumerate();
    tasks.flat_map(|(at, ownership)| {
        ownership.tasks().map(move |index| TaskId { component: ComponentId(at), index })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Step;

    fn workers(indexes: &[usize]) -> Vec<WorkerId> {
        indexes.iter().map(|&index| WorkerId { epoch: Epoch(0), index }).collect()
    }

    #[test]
    fn resizing_is_even_and_moves_only_what_it_must() {
        let mut before = Ownership::spread(&workers(&[0]), KeyGroups::DEFAULT);
        for tasks in [2, 3, 7, 128, 5, 4, 1] {
            let after = before.rescaled(&workers(&vec![0; tasks]));
            assert!(after.tasks().all(|task| after.groups_of(task).len().abs_diff(128 / tasks) <= 1));
            let step = Step { component: ComponentId(0), before, after };
            assert!(
                step.moves().iter().all(|moved| step.adds(moved.to) || step.retires(moved.from)),
                "to {tasks}"
            );
            before = step.after;
        }
    }

    #[test]
    fn a_task_that_changes_worker_is_replaced_a_few_groups_at_a_time() {
        let mut now = Ownership::spread(&workers(&[0, 1]), KeyGroups::DEFAULT);
        let target = now.rescaled(&workers(&[0, 2]));
        for tasks in [&[0, 1, 2][..], &[0, 1, 2], &[0, 2]] {
            now = now.towards(&target, 30);
            assert_eq!(now.tasks().collect::<Vec<_>>(), tasks);
            assert_eq!(now.groups_of(0), target.groups_of(0));
        }
        assert_eq!(now, target);
    }
}
