//! Puts the optimizer's sizing into the runtime's terms. All tasks run on the one worker.

use isobar_dataflow::{Batching, Configuration, Placement, Topology};
use isobar_optimizer::Sizing;
use isobar_protocol::Ownership;

pub fn configuration(sizing: &Sizing) -> Configuration {
    let placements = sizing.executors.iter().zip(&sizing.fused);
    Configuration {
        placements: placements.map(|(&executors, &fused)| Placement { executors, fused }).collect(),
        batching: Batching { rows: sizing.batch_rows, linger: sizing.linger },
    }
}

/// A bolt has a task for each executor. A spout has one, which keeps its rows in order.
pub fn task_counts(topology: &Topology, sizing: &Sizing) -> impl Iterator<Item = usize> {
    let counts = topology.components.iter().zip(&sizing.executors);
    counts.map(|(component, executors)| if component.is_spout() { 1 } else { *executors })
}

pub fn ownerships(topology: &Topology, sizing: &Sizing) -> Vec<Ownership> {
    task_counts(topology, sizing).map(Ownership::even).collect()
}
