//! Deals key groups by their load, and by the speed of each task's machine.

use std::collections::BTreeMap;

use isobar_operator_state::KeyGroup;

use crate::Ownership;

/// The work that one component has, and how fast its tasks do it.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    /// The work of each group that has any, in some unit.
    pub groups: BTreeMap<KeyGroup, f64>,
    /// By task number, the time that a unit takes there. It is 1 for a task that is left out.
    pub slowness: BTreeMap<usize, f64>,
}

impl Workload {
    /// The time that the busiest task needs.
    pub fn longest(&self, ownership: &Ownership) -> f64 {
        self.times(ownership).into_values().fold(0.0, f64::max)
    }

    /// The same tasks, with groups moved from those that have more than their part. The heaviest go first.
    pub fn balance(&self, ownership: &Ownership) -> Ownership {
        let mut times = self.times(ownership);
        let speed: f64 = ownership.tasks().map(|task| 1.0 / self.slowness_of(task)).sum();
        let fair_time = self.groups.values().sum::<f64>() / speed;
        let mut owners = Vec::from_iter(ownership.key_groups().all().map(|group| ownership.owner(group)));
        let mut heaviest_first = Vec::from_iter(&self.groups);
        heaviest_first.sort_by(|(_, first), (_, second)| second.total_cmp(first));
        for (group, work) in heaviest_first {
            let from = owners[group.index()];
            let time_with = |task: &usize| times[task] + work * self.slowness_of(*task);
            let to = ownership.tasks().min_by(|a, b| time_with(a).total_cmp(&time_with(b))).unwrap_or(from);
            let is_gain = times[&from] > fair_time && time_with(&to) < times[&from];
            if is_gain && owners.iter().filter(|owner| **owner == from).nth(1).is_some() {
                times.insert(to, time_with(&to));
                times.insert(from, times[&from] - work * self.slowness_of(from));
                owners[group.index()] = to;
            }
        }
        let tasks = Vec::from_iter(ownership.tasks());
        ownership.dealt(|group| tasks.partition_point(|task| *task < owners[group.index()]))
    }

    fn slowness_of(&self, task: usize) -> f64 {
        self.slowness.get(&task).copied().unwrap_or(1.0)
    }

    /// By task number.
    fn times(&self, ownership: &Ownership) -> BTreeMap<usize, f64> {
        let mut times = BTreeMap::from_iter(ownership.tasks().map(|task| (task, 0.0)));
        for (group, work) in &self.groups {
            let task = ownership.owner(*group);
            *times.entry(task).or_default() += work * self.slowness_of(task);
        }
        times
    }
}

#[cfg(test)]
mod tests {
    use isobar_operator_state::KeyGroups;

    use super::*;
    use crate::WorkerId;

    fn four_tasks() -> Ownership {
        Ownership::spread(&[WorkerId::default(); 4], KeyGroups::DEFAULT)
    }

    fn even() -> BTreeMap<KeyGroup, f64> {
        KeyGroups::DEFAULT.all().map(|group| (group, 1.0)).collect()
    }

    #[test]
    fn a_heavy_group_is_left_with_little_beside_it() {
        let mut workload = Workload { groups: even(), ..Workload::default() };
        workload.groups.insert(KeyGroup::FIRST, 41.0);
        assert_eq!(workload.longest(&four_tasks()), 72.0);
        assert_eq!(workload.longest(&workload.balance(&four_tasks())), 42.0);
    }

    #[test]
    fn a_slow_machine_gets_fewer_groups_and_an_even_load_stays() {
        let mut workload = Workload { groups: even(), ..Workload::default() };
        assert_eq!(workload.balance(&four_tasks()), four_tasks());
        workload.slowness.insert(2, 5.0);
        assert_eq!(workload.balance(&four_tasks()).groups_of(2).len(), 8);
    }
}
