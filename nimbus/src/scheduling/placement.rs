//! Which of a job's workers runs each task.
//!
//! A component with several tasks spreads them over the workers. Those with one stay together, so that
//! rows cross the network only where they must. If that would leave workers empty, the topology is cut
//! at the edges that carry the fewest rows.

use std::cmp::Reverse;

use isobar_dataflow::Topology;
use isobar_optimizer::Sizing;
use isobar_protocol::WorkerId;

use crate::Plan;

pub struct Layout<'a> {
    pub plan: &'a Plan,
    pub sizing: &'a Sizing,
    /// Each with its supervisor's name.
    pub workers: &'a [(WorkerId, String)],
}

impl Layout<'_> {
    /// The worker of each component's first task. `now` is where that is, and `rows` what each has emitted.
    pub fn homes(&self, now: &[WorkerId], rows: &[u64]) -> Vec<WorkerId> {
        let topology = &self.plan.topology;
        let widest = (0..topology.components.len()).map(|at| self.tasks(at)).max().unwrap_or(1);
        let parts = cut(topology, rows, (self.workers.len() + 1).saturating_sub(widest).max(1));
        let mut free: Vec<_> = self.workers.iter().map(|(worker, _)| *worker).collect();
        let mut homes: Vec<Option<WorkerId>> = vec![None; parts.len()];
        // Each part stays where it is if it can, and the others then take what is left.
        for staying in [true, false] {
            for (at, part) in parts.iter().enumerate() {
                let place = free.iter().position(|worker| !staying || now.get(at) == Some(worker));
                if let Some(place) = place.filter(|_| homes[*part].is_none()) {
                    homes[*part] = Some(free.remove(place));
                }
            }
        }
        parts.iter().map(|part| homes[*part].unwrap_or(self.workers[0].0)).collect()
    }

    /// The worker of each of a component's tasks.
    pub fn seats(&self, component: usize, home: WorkerId) -> Vec<WorkerId> {
        let pin = self.plan.pins.get(&self.plan.topology.components[component].name);
        let allowed = self.workers.iter().filter(|(_, supervisor)| pin.is_none_or(|pin| pin == supervisor));
        let allowed: Vec<_> = allowed.map(|(worker, _)| *worker).collect();
        let first = allowed.iter().position(|worker| *worker == home).unwrap_or(0);
        allowed.into_iter().cycle().skip(first).take(self.tasks(component)).collect()
    }

    /// A bolt has a task for each executor. A spout has one, which keeps its rows in order.
    fn tasks(&self, component: usize) -> usize {
        if self.plan.topology.components[component].is_spout() { 1 } else { self.sizing.executors[component] }
    }
}

/// Joins components along their heaviest edges until `wanted` parts are left, and gives the part of each.
fn cut(topology: &Topology, rows: &[u64], wanted: usize) -> Vec<usize> {
    let edges = topology.iter().flat_map(|(id, it)| it.inputs.iter().map(move |input| (input.from.0, id.0)));
    let mut edges: Vec<_> = edges.collect();
    edges.sort_by_key(|(from, _)| Reverse(rows.get(*from)));
    // Queries that share no edge are joined last.
    edges.extend((1..topology.components.len()).map(|at| (at - 1, at)));
    let (mut parts, mut count) = (Vec::from_iter(0..topology.components.len()), topology.components.len());
    for (from, to) in edges {
        let (kept, joined) = (parts[from], parts[to]);
        if kept != joined && count > wanted {
            parts.iter_mut().filter(|part| **part == joined).for_each(|part| *part = kept);
            count -= 1;
        }
    }
    parts
}
