//! Which machine a worker goes to, and which worker is worth moving.
//!
//! Workers are packed onto the fullest machine that has space, so that whole machines come free. Those of
//! one job go to different machines where they can, since more machines are why a job has several.

use std::collections::{BTreeMap, BTreeSet};

use isobar_coordination::{SupervisorResources, WorkerKey};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::MEMORY_SHARE;

/// A machine is packed up to this share of its cores or memory.
pub(super) const PACKED: f64 = 0.7;
/// One that is fuller than this is relieved of a worker.
pub(super) const OVERLOADED: f64 = 0.9;

/// What a worker uses, or several together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// CPU seconds a second, averaged over the recent past.
    pub cores: f64,
    /// Resident memory, as last measured.
    pub memory_bytes: u64,
}

impl Load {
    /// What a job's first worker is taken to need until it has been measured.
    pub(super) const UNKNOWN: Self = Self { cores: 0.05, memory_bytes: 64 << 20 };
}

/// Only one that is active takes work. The workers of any other must leave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SupervisorStatus {
    /// It takes work.
    #[default]
    Active,
    /// The user has drained it.
    Drained,
    /// Its machine is not needed, and will be removed once it is empty.
    Retiring,
    /// It has been told to stop.
    Leaving,
    /// It is of another release, whose wire differs.
    Incompatible,
}

/// A supervisor as the leader knows it.
#[derive(Clone)]
pub struct SupervisorState {
    /// Its name and resources.
    pub offer: SupervisorResources,
    /// Whether it may be given work, and if not, why.
    pub status: SupervisorStatus,
    /// Each fills one of its slots.
    pub workers: BTreeMap<WorkerKey, Load>,
    /// The cores that other programs were last seen to take from its workers.
    pub foreign_cores: f64,
}

impl SupervisorState {
    /// One with no workers.
    pub(super) fn new(offer: SupervisorResources) -> Self {
        Self { offer, status: SupervisorStatus::Active, workers: BTreeMap::new(), foreign_cores: 0.0 }
    }

    /// Whether it may be given work.
    pub fn is_active(&self) -> bool {
        self.status == SupervisorStatus::Active
    }

    /// What all its workers use.
    pub fn load(&self) -> Load {
        Load {
            cores: self.workers.values().fold(0.0, |sum, load| sum + load.cores),
            memory_bytes: self.workers.values().map(|load| load.memory_bytes).sum(),
        }
    }

    /// The share of its cores or of its memory that would be in use with `more`, whichever is greater.
    pub(super) fn fullness(&self, more: Load) -> f64 {
        let load = self.load();
        let memory = (load.memory_bytes + more.memory_bytes) as f64 / self.offer.memory_bytes as f64;
        memory.max((load.cores + more.cores + self.foreign_cores) / self.offer.cores)
    }

    /// The cores that one more worker could have here: those that are unused, or else an even part.
    pub(super) fn spare_cores(&self) -> f64 {
        let own = self.offer.cores - self.foreign_cores;
        (own - self.load().cores).max(own / (self.workers.len() + 1) as f64)
    }

    /// Whether it would take another worker.
    pub fn has_slot(&self) -> bool {
        self.is_active() && self.workers.len() < self.offer.slots
    }

    /// Whether it runs a worker of the job with this id.
    pub fn runs(&self, job: &str) -> bool {
        self.workers.keys().any(|key| key.job == job)
    }

    /// Only the largest worker is held to what the others leave, so that it is the one to fail.
    pub(super) fn memory_for(&self, key: &WorkerKey) -> u64 {
        let largest = self
            .workers
            .iter()
            .max_by_key(|(_, load)| load.memory_bytes)
            .filter(|(largest, _)| *largest == key);
        let others = largest.map_or(0, |(_, own)| self.load().memory_bytes - own.memory_bytes);
        ((self.offer.memory_bytes as f64 * MEMORY_SHARE) as u64).saturating_sub(others)
    }
}

/// The fullest that it fits in, or else the emptiest that has a slot. Of equals, the lowest number is removed last.
pub fn choose<'a>(
    supervisors: impl Iterator<Item = &'a SupervisorState>,
    job: &str,
    need: Load,
) -> Option<&'a SupervisorState> {
    let rank = |supervisor: &SupervisorState| match supervisor.fullness(need) {
        fullness if fullness <= PACKED => (supervisor.runs(job), false, -fullness),
        fullness => (supervisor.runs(job), true, fullness),
    };
    supervisors
        .filter(|supervisor| supervisor.has_slot())
        .map(|supervisor| {
            ((rank(supervisor), supervisor.offer.name.len(), &supervisor.offer.name), supervisor)
        })
        .min_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal))
        .map(|(_, supervisor)| supervisor)
}

/// A worker whose move would relieve a machine, or be a step towards emptying one. Those of `pinned_jobs` stay.
pub fn worth_moving(supervisors: &[SupervisorState], pinned_jobs: &BTreeSet<&str>) -> Option<WorkerKey> {
    let fullness = |supervisor: &SupervisorState| supervisor.fullness(Load::default());
    let others = |of: &SupervisorState| {
        Vec::from_iter(
            supervisors.iter().filter(|supervisor| supervisor.offer.name != of.offer.name).cloned(),
        )
    };
    let mut emptiest_first: Vec<_> = supervisors
        .iter()
        .filter(|supervisor| !supervisor.workers.is_empty() && supervisor.is_active())
        .collect();
    emptiest_first.sort_by(|a, b| fullness(a).total_cmp(&fullness(b)));

    let overloaded = emptiest_first
        .iter()
        .rev()
        .filter(|supervisor| supervisor.workers.len() > 1 && fullness(supervisor) > OVERLOADED);
    let movable = overloaded.flat_map(|supervisor| {
        supervisor
            .workers
            .iter()
            .filter(|(key, load)| try_place(&mut others(supervisor), key, **load, pinned_jobs))
    });
    if let Some((busiest, _)) = movable.max_by(|(_, a), (_, b)| a.cores.total_cmp(&b.cores)) {
        return Some(busiest.clone());
    }

    let can_be_emptied = |supervisor: &SupervisorState| {
        let mut in_use = others(supervisor);
        in_use.retain(|other| !other.workers.is_empty());
        supervisor.workers.iter().all(|(key, load)| try_place(&mut in_use, key, *load, pinned_jobs))
    };
    emptiest_first.into_iter().find(|supervisor| can_be_emptied(supervisor))?.workers.keys().next().cloned()
}

/// Adds the worker to the best of these that it fits in and that has none of its job. Returns whether there is one.
pub(super) fn try_place(
    supervisors: &mut [SupervisorState],
    key: &WorkerKey,
    load: Load,
    pinned_jobs: &BTreeSet<&str>,
) -> bool {
    if pinned_jobs.contains(key.job.as_str()) {
        return false;
    }
    let fitting = supervisors
        .iter()
        .filter(|supervisor| !supervisor.runs(&key.job) && supervisor.fullness(load) <= PACKED);
    let name = choose(fitting, &key.job, load).map(|supervisor| supervisor.offer.name.clone());
    let Some(chosen) =
        supervisors.iter_mut().find(|supervisor| Some(&supervisor.offer.name) == name.as_ref())
    else {
        return false;
    };
    chosen.workers.insert(key.clone(), load);
    true
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Four cores, 1,000 MB and three slots, with the job, cores and megabytes of each worker.
    pub fn supervisor(name: &str, workers: &[(&str, f64, u64)]) -> SupervisorState {
        let worker = |&(job, cores, megabytes): &(&str, f64, u64)| {
            (
                WorkerKey { job: job.into(), worker: Default::default() },
                Load { cores, memory_bytes: megabytes << 20 },
            )
        };
        let offer = SupervisorResources { name: name.into(), slots: 3, cores: 4.0, memory_bytes: 1000 << 20 };
        SupervisorState { workers: workers.iter().map(worker).collect(), ..SupervisorState::new(offer) }
    }

    #[test]
    fn a_worker_goes_to_the_fullest_machine_that_has_cores_and_memory_for_it() {
        let chosen = |supervisors: &[SupervisorState], job| {
            choose(supervisors.iter(), job, Load::UNKNOWN).map(|chosen| chosen.offer.name.clone())
        };
        let supervisors = [
            supervisor("empty", &[]),
            supervisor("busy", &[("a", 3.0, 10)]),
            supervisor("heavy", &[("b", 0.1, 690)]),
            supervisor("used", &[("c", 1.0, 10)]),
        ];
        assert_eq!(chosen(&supervisors, "new").unwrap(), "used");
        assert_eq!(chosen(&supervisors, "c").unwrap(), "empty");
        assert_eq!(chosen(&supervisors[1..3], "new").unwrap(), "heavy");
        assert_eq!(
            chosen(
                &[SupervisorState { status: SupervisorStatus::Drained, ..supervisor("empty", &[]) }],
                "new"
            ),
            None
        );
    }

    #[test]
    fn a_busy_worker_avoids_a_small_machine_and_one_with_a_noisy_neighbour() {
        let mut supervisors = ["small", "noisy", "quiet"].map(|name| supervisor(name, &[]));
        supervisors[0].offer.cores = 2.0;
        supervisors[1].foreign_cores = 2.0;
        let chosen = choose(supervisors.iter(), "job", Load { cores: 3.0, memory_bytes: 0 });
        assert_eq!(chosen.unwrap().offer.name, "quiet");
        assert_eq!(supervisors.map(|supervisor| supervisor.spare_cores()), [2.0, 2.0, 4.0]);
    }

    #[test]
    fn a_worker_moves_to_free_a_machine_or_to_relieve_one() {
        let moved = |supervisors: &[SupervisorState]| {
            worth_moving(supervisors, &BTreeSet::from(["pinned"])).map(|key| key.job)
        };
        assert_eq!(
            moved(&[supervisor("x", &[("a", 1.0, 10)]), supervisor("y", &[("b", 0.5, 10)])]).unwrap(),
            "b"
        );
        assert_eq!(
            moved(&[supervisor("x", &[("a", 1.0, 10)]), supervisor("y", &[("pinned", 0.5, 10)])]).unwrap(),
            "a"
        );
        assert_eq!(
            moved(&[supervisor("x", &[("a", 2.9, 10), ("b", 1.0, 10)]), supervisor("y", &[])]).unwrap(),
            "b"
        );
        assert_eq!(moved(&[supervisor("x", &[("a", 2.9, 10)]), supervisor("y", &[("b", 1.0, 10)])]), None);
        assert_eq!(
            moved(&[
                supervisor("x", &[("a", 0.1, 10)]),
                supervisor("y", &[("a", 0.1, 10)]),
                supervisor("z", &[])
            ]),
            None
        );
    }

    #[test]
    fn the_largest_worker_is_the_one_that_runs_out_of_memory() {
        let supervisor = supervisor("x", &[("large", 0.0, 600), ("small", 0.0, 200)]);
        assert_eq!(
            Vec::from_iter(supervisor.workers.keys().map(|key| supervisor.memory_for(key) >> 20)),
            [700, 900]
        );
    }
}
