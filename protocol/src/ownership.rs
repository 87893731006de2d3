//! Which task owns which key group, and how that changes.

use std::collections::BTreeMap;

use isobar_dataflow::ComponentId;
use isobar_operator_state::{GroupSet, KeyGroup};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskId {
    pub component: ComponentId,
    pub index: usize,
}

/// The owner of each key group among one component's tasks, which are numbered from zero.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    tasks: usize,
    owners: Vec<usize>,
}

impl Ownership {
    pub fn new(tasks: usize, owner: impl FnMut(KeyGroup) -> usize) -> Self {
        let owners: Vec<_> = KeyGroup::all().map(owner).collect();
        assert!(owners.iter().all(|owner| *owner < tasks), "invariant: every owner is a task");
        Self { tasks, owners }
    }

    pub fn even(tasks: usize) -> Self {
        Self::new(tasks, |group| group.index() % tasks)
    }

    /// An even share for each of `tasks` tasks, reached by moving the fewest groups.
    /// The first group stays where it is, and so does the target of a global grouping.
    pub fn resized(&self, tasks: usize) -> Self {
        let share = |task| KeyGroup::COUNT / tasks + usize::from(task < KeyGroup::COUNT % tasks);
        let mut room: Vec<_> = (0..tasks).map(share).collect();
        let mut stays = |owner: usize| room.get_mut(owner).filter(|room| **room > 0).map(|room| *room -= 1);
        let kept: Vec<_> = self.owners.iter().map(|owner| stays(*owner).map(|()| *owner)).collect();
        let mut vacancies =
            room.into_iter().enumerate().flat_map(|(task, room)| std::iter::repeat_n(task, room));
        Self::new(tasks, |group| kept[group.index()].or_else(|| vacancies.next()).unwrap_or(0))
    }

    pub fn tasks(&self) -> usize {
        self.tasks
    }

    #[inline]
    pub fn owner(&self, group: KeyGroup) -> usize {
        self.owners[group.index()]
    }

    pub fn groups_of(&self, task: usize) -> GroupSet {
        KeyGroup::all().filter(|group| self.owner(*group) == task).collect()
    }
}

/// One change of ownership. A job has at most one in flight.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub component: ComponentId,
    pub before: Ownership,
    pub after: Ownership,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub from: usize,
    pub to: usize,
    pub groups: GroupSet,
}

impl Step {
    pub fn moves(&self) -> Vec<Move> {
        let mut moves = BTreeMap::<_, GroupSet>::new();
        for group in KeyGroup::all().filter(|group| self.before.owner(*group) != self.after.owner(*group)) {
            moves.entry((self.before.owner(group), self.after.owner(group))).or_default().insert(group);
        }
        moves.into_iter().map(|((from, to), groups)| Move { from, to, groups }).collect()
    }

    /// How many tasks exist while the step runs.
    pub fn width(&self) -> usize {
        self.before.tasks.max(self.after.tasks)
    }

    pub fn retires(&self, task: usize) -> bool {
        task >= self.after.tasks
    }

    /// The tasks that send a fence: those that give groups up or retire.
    pub fn fencers(&self) -> impl Iterator<Item = usize> {
        let moves = self.moves();
        (0..self.before.tasks)
            .filter(move |task| self.retires(*task) || moves.iter().any(|m| m.from == *task))
    }

    /// The tasks that send a start: those that take groups.
    pub fn starters(&self) -> impl Iterator<Item = usize> {
        let moves = self.moves();
        (0..self.after.tasks).filter(move |task| moves.iter().any(|m| m.to == *task))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resizing_is_even_and_moves_only_what_it_must() {
        let mut before = Ownership::even(1);
        for tasks in [2, 3, 7, 128, 5, 4, 1] {
            let step =
                Step { component: ComponentId(0), before: before.clone(), after: before.resized(tasks) };
            assert!((0..tasks).all(|task| step.after.groups_of(task).len().abs_diff(128 / tasks) <= 1));
            assert!(step.moves().iter().all(|m| m.to >= before.tasks() || m.from >= tasks), "to {tasks}");
            assert_eq!(step.after.owner(KeyGroup::FIRST), 0);
            before = step.after;
        }
    }
}
