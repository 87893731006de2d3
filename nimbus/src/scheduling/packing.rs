//! Which machine a worker goes to, and which worker is worth moving.
//!
//! Workers are packed onto the fullest machine that has room, so that whole machines come free. Those of
//! one job go to different machines where they can, since more machines are why a job has several.

use std::collections::{BTreeMap, BTreeSet};

use isobar_coordination::{Offer, WorkerKey};

use super::MEMORY_SHARE;

/// A machine is packed up to this share of its cores or memory, and relieved above the next.
const PACKED: f64 = 0.7;
const OVERLOADED: f64 = 0.9;

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub cores: f64,
    pub memory_bytes: u64,
}

impl Load {
    /// What a worker is taken to need until it has been measured.
    pub const UNKNOWN: Self = Self { cores: 0.25, memory_bytes: 64 << 20 };
}

#[derive(Clone)]
pub struct FreeCapacity {
    pub offer: Offer,
    pub drained: bool,
    pub workers: BTreeMap<WorkerKey, Load>,
}

impl FreeCapacity {
    pub fn load(&self) -> Load {
        let (cores, memory_bytes) =
            (self.workers.values().map(|it| it.cores), self.workers.values().map(|it| it.memory_bytes));
        Load { cores: cores.fold(0.0, |sum, more| sum + more), memory_bytes: memory_bytes.sum() }
    }

    /// The share of its cores or of its memory that would be in use with `more`, whichever is greater.
    fn fullness(&self, more: Load) -> f64 {
        let load = self.load();
        let memory = (load.memory_bytes + more.memory_bytes) as f64 / self.offer.memory_bytes as f64;
        memory.max((load.cores + more.cores) / self.offer.cores as f64)
    }

    pub fn has_slot(&self) -> bool {
        !self.drained && self.workers.len() < self.offer.slots
    }

    pub fn has(&self, job: &str) -> bool {
        self.workers.keys().any(|key| key.job == job)
    }

    /// Only the largest worker is held to what the others leave, so that it is the one to fail.
    pub fn memory_for(&self, key: &WorkerKey) -> u64 {
        let largest =
            self.workers.iter().max_by_key(|(_, load)| load.memory_bytes).filter(|(it, _)| *it == key);
        let others = largest.map_or(0, |(_, own)| self.load().memory_bytes - own.memory_bytes);
        ((self.offer.memory_bytes as f64 * MEMORY_SHARE) as u64).saturating_sub(others)
    }
}

/// The fullest that it fits in, or else the emptiest that has a slot.
pub fn choose<'a>(
    rooms: impl Iterator<Item = &'a FreeCapacity>,
    job: &str,
    need: Load,
) -> Option<&'a FreeCapacity> {
    let rank = |room: &FreeCapacity| match room.fullness(need) {
        fullness if fullness <= PACKED => (room.has(job), false, -fullness),
        fullness => (room.has(job), true, fullness),
    };
    rooms
        .filter(|room| room.has_slot())
        .min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal))
}

/// How many machines like these would have slots for `wanted` workers, and carry the present load packed.
pub fn machines_needed<'a>(rooms: impl Iterator<Item = &'a FreeCapacity> + Clone, wanted: usize) -> usize {
    let total = |of: fn(&FreeCapacity) -> f64| rooms.clone().map(of).sum::<f64>();
    let shares = [
        wanted as f64 / total(|room| room.offer.slots as f64),
        total(|room| room.load().cores) / total(|room| room.offer.cores as f64) / PACKED,
        total(|room| room.load().memory_bytes as f64) / total(|room| room.offer.memory_bytes as f64) / PACKED,
    ];
    match rooms.clone().count() {
        // The first will show what a machine has.
        0 => wanted.min(1),
        machines => (shares.into_iter().fold(0.0, f64::max) * machines as f64 - 1e-9).ceil() as usize,
    }
}

/// A worker whose move would relieve a machine, or be a step towards emptying one. `fixed` may not move.
pub fn worth_moving(rooms: &[FreeCapacity], fixed: &BTreeSet<&str>) -> Option<WorkerKey> {
    let settle = |others: &mut Vec<FreeCapacity>, key: &WorkerKey, load: Load| {
        let fits = |room: &&FreeCapacity| {
            !room.has(&key.job) && room.fullness(load) <= PACKED && !fixed.contains(key.job.as_str())
        };
        let chosen = choose(others.iter().filter(fits), &key.job, load).map(|room| room.offer.name.clone());
        let room = others.iter_mut().find(|room| Some(&room.offer.name) == chosen.as_ref());
        room.map(|room| room.workers.insert(key.clone(), load)).is_some()
    };
    let others = |of: &FreeCapacity| {
        Vec::from_iter(rooms.iter().filter(|room| room.offer.name != of.offer.name).cloned())
    };
    let mut used: Vec<_> = rooms.iter().filter(|room| !room.workers.is_empty() && !room.drained).collect();
    used.sort_by(|a, b| a.fullness(Load::default()).total_cmp(&b.fullness(Load::default())));

    let crowded = used
        .iter()
        .rev()
        .filter(|room| room.workers.len() > 1 && room.fullness(Load::default()) > OVERLOADED);
    let relief = crowded
        .flat_map(|room| room.workers.iter().filter(|(key, load)| settle(&mut others(room), key, **load)));
    let can_empty = |room: &&&FreeCapacity| {
        let mut busy: Vec<_> = others(room).into_iter().filter(|other| !other.workers.is_empty()).collect();
        room.workers.iter().all(|(key, load)| settle(&mut busy, key, *load))
    };
    let relief = relief.max_by(|(_, a), (_, b)| a.cores.total_cmp(&b.cores)).map(|(key, _)| key);
    relief.or_else(|| used.iter().find(can_empty)?.workers.keys().next()).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four cores, 1,000 MB and three slots, with the job, cores and megabytes of each worker.
    fn room(name: &str, workers: &[(&str, f64, u64)]) -> FreeCapacity {
        let worker = |&(job, cores, megabytes): &(&str, f64, u64)| {
            (
                WorkerKey { job: job.into(), worker: Default::default() },
                Load { cores, memory_bytes: megabytes << 20 },
            )
        };
        let offer = Offer { name: name.into(), slots: 3, cores: 4, memory_bytes: 1000 << 20 };
        FreeCapacity { offer, drained: false, workers: workers.iter().map(worker).collect() }
    }

    #[test]
    fn a_worker_goes_to_the_fullest_machine_that_has_cores_and_memory_for_it() {
        let chosen = |rooms: &[FreeCapacity], job| {
            choose(rooms.iter(), job, Load::UNKNOWN).map(|it| it.offer.name.clone())
        };
        let rooms = [
            room("empty", &[]),
            room("busy", &[("a", 3.0, 10)]),
            room("heavy", &[("b", 0.1, 690)]),
            room("used", &[("c", 1.0, 10)]),
        ];
        assert_eq!(chosen(&rooms, "new").unwrap(), "used");
        assert_eq!(chosen(&rooms, "c").unwrap(), "empty");
        assert_eq!(chosen(&rooms[1..3], "new").unwrap(), "heavy");
        assert_eq!(chosen(&[FreeCapacity { drained: true, ..room("empty", &[]) }], "new"), None);
    }

    #[test]
    fn a_worker_moves_to_free_a_machine_or_to_relieve_one() {
        let moved =
            |rooms: &[FreeCapacity]| worth_moving(rooms, &BTreeSet::from(["pinned"])).map(|key| key.job);
        assert_eq!(moved(&[room("x", &[("a", 1.0, 10)]), room("y", &[("b", 0.5, 10)])]).unwrap(), "b");
        assert_eq!(moved(&[room("x", &[("a", 1.0, 10)]), room("y", &[("pinned", 0.5, 10)])]).unwrap(), "a");
        assert_eq!(moved(&[room("x", &[("a", 2.9, 10), ("b", 1.0, 10)]), room("y", &[])]).unwrap(), "b");
        assert_eq!(moved(&[room("x", &[("a", 2.9, 10)]), room("y", &[("b", 1.0, 10)])]), None);
        assert_eq!(
            moved(&[room("x", &[("a", 0.1, 10)]), room("y", &[("a", 0.1, 10)]), room("z", &[])]),
            None
        );
    }

    #[test]
    fn the_machines_needed_follow_slots_cores_and_memory() {
        let needed = |cores, megabytes, wanted| {
            machines_needed([room("x", &[("a", cores, megabytes)]), room("y", &[])].iter(), wanted)
        };
        assert_eq!([needed(0.1, 10, 1), needed(0.1, 10, 6), needed(0.1, 10, 7)], [1, 2, 3]);
        assert_eq!([needed(2.8, 10, 1), needed(2.9, 10, 1), needed(0.1, 710, 1)], [1, 2, 2]);
        assert_eq!([0, 5].map(|wanted| machines_needed([].iter(), wanted)), [0, 1]);
        assert_eq!(machines_needed([room("idle", &[])].iter(), 0), 0);
    }

    #[test]
    fn the_largest_worker_is_the_one_that_runs_out_of_memory() {
        let room = room("x", &[("large", 0.0, 600), ("small", 0.0, 200)]);
        assert_eq!(Vec::from_iter(room.workers.keys().map(|key| room.memory_for(key) >> 20)), [700, 900]);
    }
}
