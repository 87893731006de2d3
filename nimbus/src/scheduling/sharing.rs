//! How jobs share the cluster. A job gives way to those of a higher priority, down to its least workers.

use std::collections::BTreeMap;

use isobar_optimizer::Room;

use super::packing::SupervisorState;

/// The workers that a running job asks for.
#[derive(Clone, Default)]
pub struct SlotDemand {
    /// A job takes slots from those with a lower one.
    pub priority: i32,
    /// How many it keeps, whoever else wants them.
    pub least: usize,
    /// How many it would have, were there slots for all.
    pub wanted: usize,
    /// On how many machines it expects to run by the time that a new one could come.
    pub foreseen: Option<usize>,
    /// The supervisors that its components are pinned to.
    pub pins: Vec<String>,
}

/// What a job of this priority could have. `demands` are by job, and a job without one keeps what it holds.
pub fn share(
    supervisors: &[&SupervisorState],
    demands: &BTreeMap<String, SlotDemand>,
    job: &str,
    priority: i32,
) -> Room {
    let others =
        || supervisors.iter().flat_map(|supervisor| &supervisor.workers).filter(|(key, _)| key.job != job);
    let mut kept: BTreeMap<&str, usize> = BTreeMap::new();
    for (key, _) in others() {
        *kept.entry(&key.job).or_default() += 1;
    }
    for (other, demand) in demands.iter().filter(|(other, _)| *other != job) {
        let kept = kept.entry(other).or_default();
        if demand.priority > priority {
            *kept = demand.wanted.max(*kept);
        } else if demand.priority < priority {
            *kept = demand.least.min(*kept);
        }
    }
    let slots = supervisors.iter().map(|supervisor| {
        if supervisor.is_active() { supervisor.offer.slots } else { supervisor.workers.len() }
    });
    let has_higher_priority =
        |other: &str| demands.get(other).is_some_and(|demand| demand.priority > priority);
    let mean = |total: f64| total / supervisors.len().max(1) as f64;
    let cores = match supervisors {
        [] => 1.0,
        _ => mean(supervisors.iter().map(|supervisor| supervisor.offer.cores).sum()),
    };
    let without_job = supervisors.iter().filter(|supervisor| supervisor.is_active() && !supervisor.runs(job));
    Room {
        machines: supervisors.iter().filter(|supervisor| supervisor.is_active()).count().max(1),
        slots: slots.sum::<usize>().saturating_sub(kept.values().sum()),
        cores,
        elasticity: None,
        memory_bytes: mean(supervisors.iter().map(|supervisor| supervisor.offer.memory_bytes as f64).sum())
            .max(1.0),
        spare_cores: without_job.map(|supervisor| supervisor.spare_cores()).reduce(f64::max).unwrap_or(cores),
        ceded_cores: mean(
            others().filter(|(key, _)| has_higher_priority(&key.job)).map(|(_, load)| load.cores).sum(),
        ),
    }
}
