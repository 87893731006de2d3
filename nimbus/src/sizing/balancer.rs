//! Keeps the tasks of each component about equally busy, by moving key groups among them.
//!
//! A spout's groups are weighed by what they have left to read, so a task that falls behind gives splits to the
//! others. A bolt's are weighed by the CPU that their rows take, and its tasks by how long they wait for a core.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_coordination::{GroupLoads, Measurement, TaskMeasurement};
use isobar_dataflow::{ComponentId, Topology};
use isobar_protocol::{Ownership, WorkerId, Workload};

use crate::scheduling::placement::Splits;

/// Groups move only if the busiest task is left with at most this share of its work.
const WORTHWHILE: f64 = 0.88;
/// Splits move only if that task is spared this many bytes too, which take longer to read than a step does.
const LEAST_GAIN_BYTES: f64 = (6 << 20) as f64;
/// A spout sheds the tasks that have no split only if another has this much left.
const LONG_READ_BYTES: f64 = (64 << 20) as f64;
/// How long splits stay with the tasks that they were dealt to.
const SPLIT_REST: Duration = Duration::from_secs(1);
/// How long a bolt's load is watched before groups move. It doubles with each move, up to the second.
const SHORTEST_WATCH: Duration = Duration::from_secs(2);
const LONGEST_WATCH: Duration = Duration::from_secs(64);
/// While no task of a bolt works for this share of the time, an uneven load does no harm.
const BUSY: f64 = 0.5;
/// The share of a core that a task must use for its waits to say how slow its machine is.
const TELLING_LOAD: f64 = 0.02;
/// With fewer sampled rows for each task, chance alone would look like skew.
const LEAST_SAMPLES: u64 = 500;

/// What has been seen of each component's load.
#[derive(Default)]
pub struct Balancer {
    spouts: BTreeMap<ComponentId, SpoutLoad>,
    bolts: BTreeMap<ComponentId, BoltLoad>,
}

#[derive(Default)]
struct SpoutLoad {
    /// `None` if some task's splits cannot move.
    unread: Option<GroupLoads>,
    rests_until: Duration,
}

#[derive(Default)]
struct BoltLoad {
    /// By task number.
    tasks: BTreeMap<usize, TaskLoad>,
    watched: Duration,
    moves: u32,
}

#[derive(Default)]
struct TaskLoad {
    sampled_rows: GroupLoads,
    busy: Duration,
    cpu: Duration,
}

impl Balancer {
    /// Takes in a round that no step has disturbed.
    pub fn observe(&mut self, measurement: &Measurement, interval: Duration, topology: &Topology) {
        for (id, component) in topology.iter() {
            let tasks = measurement.tasks.iter().filter(|task| task.task.component == id && !task.retired);
            if component.is_spout() {
                let unread: Option<Vec<_>> = tasks.map(|task| task.loads.clone()).collect();
                self.spouts.entry(id).or_default().unread =
                    unread.map(|tasks| tasks.into_iter().flatten().collect());
            } else if component.is_keyed() && !component.traits.waits && component.traits.fixed.is_none() {
                self.bolts.entry(id).or_default().add(tasks, interval);
            }
        }
    }

    /// What was seen of a bolt's tasks says nothing of them once their groups have changed.
    pub fn on_step(&mut self, component: ComponentId, now: Duration) {
        if let Some(bolt) = self.bolts.get_mut(&component) {
            bolt.start_over();
        }
        if let Some(spout) = self.spouts.get_mut(&component) {
            spout.rests_until = now + SPLIT_REST;
        }
    }

    /// For each component, as [`Placement`](crate::scheduling::placement::Placement) takes it.
    pub fn splits(&self, ownerships: &[Ownership]) -> Vec<Splits> {
        let splits = |(at, ownership): (usize, &Ownership)| match self
            .spouts
            .get(&ComponentId(at))
            .and_then(|spout| spout.unread.as_ref())
        {
            Some(unread) => Splits::InGroups(unread.len()),
            None => Splits::BoundTo(ownership.tasks().len()),
        };
        ownerships.iter().enumerate().map(splits).collect()
    }

    /// New tasks on these workers, which have about as much to read each.
    pub fn deal_splits(&self, spout: ComponentId, current: &Ownership, workers: &[WorkerId]) -> Ownership {
        self.unread(spout).balance(&current.replaced(workers))
    }

    /// The same, if the spout would end sooner for it. If it `may_leave_out` workers, it has no more tasks than splits.
    pub fn redeal_splits(
        &self,
        spout: ComponentId,
        current: &Ownership,
        workers: &[WorkerId],
        may_leave_out: bool,
        now: Duration,
    ) -> Option<Ownership> {
        self.spouts.get(&spout).filter(|load| load.unread.is_some() && now >= load.rests_until)?;
        let unread = self.unread(spout);
        let longest = unread.longest(current);
        let useful = if may_leave_out { unread.groups.len().clamp(1, workers.len()) } else { workers.len() };
        let dealt = self.deal_splits(spout, current, &workers[..useful]);
        let gain = longest - unread.longest(&dealt);
        let is_faster = gain >= LEAST_GAIN_BYTES.max((1.0 - WORTHWHILE) * longest);
        // The readers beside a task that has nothing to read would get no rows either.
        let has_spare_tasks = useful < current.tasks().len() && longest >= LONG_READ_BYTES;
        (is_faster || has_spare_tasks).then_some(dealt)
    }

    fn unread(&self, spout: ComponentId) -> Workload {
        let unread = self.spouts.get(&spout).and_then(|spout| spout.unread.as_ref());
        // A split that has nothing to read now may have later.
        let groups = unread.into_iter().flatten().map(|(group, bytes)| (*group, 1.0 + *bytes as f64));
        Workload { groups: groups.collect(), ..Workload::default() }
    }

    /// A better ownership of the same tasks, once the bolt has been watched for long enough to know one.
    pub fn redeal_keys(&mut self, bolt: ComponentId, current: &Ownership) -> Option<Ownership> {
        let load = self.bolts.get_mut(&bolt).filter(|load| load.is_ripe())?;
        let workload = load.workload();
        let watched = load.watched.as_secs_f64();
        load.start_over();
        let longest = workload.longest(current);
        let balanced = (longest >= BUSY * watched).then(|| workload.balance(current))?;
        if workload.longest(&balanced) > WORTHWHILE * longest {
            return None;
        }
        load.moves += 1;
        Some(balanced)
    }
}

impl BoltLoad {
    fn add<'a>(&mut self, tasks: impl Iterator<Item = &'a TaskMeasurement>, interval: Duration) {
        self.watched += interval;
        for measured in tasks {
            let task = self.tasks.entry(measured.task.index).or_default();
            task.busy += measured.counters.busy;
            task.cpu += measured.counters.cpu;
            for (group, rows) in measured.loads.iter().flatten() {
                *task.sampled_rows.entry(*group).or_default() += rows;
            }
        }
    }

    fn is_ripe(&self) -> bool {
        let samples: u64 = self.tasks.values().flat_map(|task| task.sampled_rows.values()).sum();
        let watch = SHORTEST_WATCH.saturating_mul(2_u32.saturating_pow(self.moves)).min(LONGEST_WATCH);
        self.watched >= watch && samples >= LEAST_SAMPLES * self.tasks.len() as u64
    }

    fn start_over(&mut self) {
        self.tasks.clear();
        self.watched = Duration::ZERO;
    }

    /// In seconds of CPU.
    fn workload(&self) -> Workload {
        let mut workload = Workload::default();
        for (number, task) in self.tasks.iter().filter(|(_, task)| !task.cpu.is_zero()) {
            let cpu = task.cpu.as_secs_f64();
            let rows: u64 = task.sampled_rows.values().sum();
            let groups =
                task.sampled_rows.iter().map(|(group, own)| (*group, cpu * *own as f64 / rows as f64));
            workload.groups.extend(groups);

            if task.cpu >= self.watched.mul_f64(TELLING_LOAD) {
                workload.slowness.insert(*number, (task.busy.as_secs_f64() / cpu).max(1.0));
            }
        }
        workload
    }
}

#[cfg(test)]
mod tests {
    use isobar_operator_state::KeyGroups;

    use super::*;

    const ID: ComponentId = ComponentId(0);
    const WORKERS: [WorkerId; 2] = [WorkerId { epoch: isobar_dataflow::Epoch(0), index: 0 }; 2];

    fn two_tasks() -> Ownership {
        Ownership::spread(&WORKERS, KeyGroups::DEFAULT)
    }

    /// The megabytes that each task has left after splits in these groups have been dealt anew, if they are.
    fn redealt(splits: &[(u64, u64)]) -> Option<Vec<u64>> {
        let unread =
            GroupLoads::from_iter(splits.iter().map(|(at, size)| (KeyGroups::DEFAULT.at(*at), size << 20)));
        let mut balancer = Balancer::default();
        balancer.spouts.entry(ID).or_default().unread = Some(unread.clone());
        let dealt = balancer.redeal_splits(ID, &two_tasks(), &WORKERS, true, Duration::ZERO)?;
        let left =
            |task| dealt.groups_of(task).iter().filter_map(|group| unread.get(group)).sum::<u64>() >> 20;
        Some(dealt.tasks().map(left).collect())
    }

    #[test]
    fn splits_move_only_when_that_saves_much_reading() {
        assert_eq!(redealt(&[(0, 50), (2, 50), (4, 50), (1, 50)]), Some(vec![100, 100]));
        assert_eq!(redealt(&[(0, 50), (1, 45)]), None);
        assert_eq!(redealt(&[(0, 2), (2, 2)]), None);
        assert_eq!(redealt(&[(1, 900)]), Some(vec![900]));
    }

    #[test]
    fn a_bolt_on_a_slow_machine_gives_groups_away_only_while_it_is_busy() {
        let groups_left = |busy_ms: [u64; 2]| {
            let mut load = BoltLoad { watched: SHORTEST_WATCH, ..BoltLoad::default() };
            for (task, busy) in busy_ms.into_iter().enumerate() {
                let sampled_rows = two_tasks().groups_of(task).into_iter().map(|group| (group, 10)).collect();
                let cpu = Duration::from_millis(busy_ms[1]);
                load.tasks.insert(task, TaskLoad { sampled_rows, busy: Duration::from_millis(busy), cpu });
            }
            let mut balancer = Balancer { bolts: [(ID, load)].into(), ..Balancer::default() };
            balancer.redeal_keys(ID, &two_tasks()).map(|dealt| dealt.groups_of(0).len())
        };
        assert_eq!([[1800, 600], [600, 200], [1800, 1700]].map(groups_left), [Some(32), None, None]);
    }
}
