//! How finely each component's input could be divided, which shows even while one task has all of it.

use std::collections::BTreeMap;

use isobar_coordination::{GroupLoads, Measurement};
use isobar_dataflow::{Component, ComponentId, Readers, Topology};

use crate::scheduling::placement::Splits;

/// The counts of a bolt are halved whenever they add up to more, so that the latest rows count most.
const MAX_SAMPLES: u64 = 4000;
/// The fullest group's count is taken to be this many standard deviations above its share by chance.
const CHANCE: f64 = 2.0;

/// For each keyed bolt, a sample of its rows by key group.
#[derive(Default)]
pub struct KeySpread(BTreeMap<ComponentId, GroupLoads>);

impl KeySpread {
    pub fn observe(&mut self, measurement: &Measurement, topology: &Topology) {
        for task in measurement.tasks.iter().filter(|task| topology[task.task.component].is_keyed()) {
            let counts = self.0.entry(task.task.component).or_default();
            for (group, rows) in task.loads.iter().flatten() {
                *counts.entry(*group).or_default() += rows;
            }
        }
        for counts in self.0.values_mut().filter(|counts| counts.values().sum::<u64>() > MAX_SAMPLES) {
            for count in counts.values_mut() {
                *count /= 2;
            }
        }
    }

    /// For each component, the share of its rows that would stay on one task however many it had.
    pub fn indivisible(&self, topology: &Topology, splits: &[Splits]) -> Vec<f64> {
        let share = |(id, component): (ComponentId, &Component)| match splits[id.0] {
            _ if !component.is_spout() => self.0.get(&id).map_or(0.0, fullest_share),
            _ if component.traits.readers == Readers::One => 1.0,
            Splits::InGroups(parts) | Splits::BoundTo(parts) => 1.0 / parts.max(1) as f64,
            Splits::Unknown => 0.0,
        };
        topology.iter().map(share).collect()
    }
}

fn fullest_share(counts: &GroupLoads) -> f64 {
    let fullest = counts.values().max().map_or(0.0, |count| *count as f64);
    (fullest - CHANCE * fullest.sqrt()).max(0.0) / counts.values().sum::<u64>().max(1) as f64
}
