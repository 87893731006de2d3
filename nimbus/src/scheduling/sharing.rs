//! How jobs share the cluster. A job gives way to those of a higher priority, down to its least workers.

use std::collections::BTreeMap;

use super::packing::FreeCapacity;

#[derive(Clone, Copy)]
pub struct Claim {
    pub priority: i32,
    pub least: usize,
    pub wanted: usize,
}

/// What a job of this priority could have. `claims` are by job, and a job without one keeps what it holds.
pub fn share(
    rooms: &[&FreeCapacity],
    claims: &BTreeMap<String, Claim>,
    job: &str,
    priority: i32,
) -> isobar_optimizer::Room {
    let others = || rooms.iter().flat_map(|room| &room.workers).filter(|(key, _)| key.job != job);
    let mut kept: BTreeMap<&str, usize> = BTreeMap::new();
    others().for_each(|(key, _)| *kept.entry(&key.job).or_default() += 1);
    for (other, claim) in claims.iter().filter(|(other, _)| *other != job) {
        let kept = kept.entry(other).or_default();
        if claim.priority > priority {
            *kept = claim.wanted.max(*kept);
        } else if claim.priority < priority {
            *kept = claim.least.min(*kept);
        }
    }
    let slots = rooms.iter().map(|room| if room.drained { room.workers.len() } else { room.offer.slots });
    let is_superior = |other: &str| claims.get(other).is_some_and(|claim| claim.priority > priority);
    let mean = |total: f64| total / rooms.len().max(1) as f64;
    isobar_optimizer::Room {
        machines: rooms.iter().filter(|room| !room.drained).count().max(1),
        slots: slots.sum::<usize>().saturating_sub(kept.values().sum()),
        cores: mean(rooms.iter().map(|room| room.offer.cores as f64).sum()).max(1.0),
        memory_bytes: mean(rooms.iter().map(|room| room.offer.memory_bytes as f64).sum()).max(1.0),
        other_cores: mean(others().map(|(_, load)| load.cores).sum()),
        ceded_cores: mean(
            others().filter(|(key, _)| is_superior(&key.job)).map(|(_, load)| load.cores).sum(),
        ),
    }
}
