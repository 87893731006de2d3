//! Which of a job's workers runs each task.
//!
//! A component with several tasks spreads them over the workers. Those with one stay together, so that
//! rows cross the network only where they must. If that would leave workers empty, the topology is cut
//! at the edges that carry the fewest rows.

use std::cmp::Reverse;

use isobar_dataflow::{ComponentId, Readers, Topology};
use isobar_optimizer::Sizing;
use isobar_protocol::WorkerId;

use crate::{Plan, PolicyChoice};

/// A worker that may be given tasks.
#[derive(PartialEq)]
pub struct PlacedWorker {
    pub id: WorkerId,
    pub supervisor: String,
}

/// A job of some size, and the workers to place it on, of which there is at least one.
pub struct Placement<'a> {
    pub plan: &'a Plan,
    pub sizing: &'a Sizing,
    pub workers: &'a [PlacedWorker],
    /// By component. Only those of spouts count.
    pub splits: &'a [Splits],
}

/// What is known of a spout's input, which bounds the tasks that it has use for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Splits {
    /// The spout has not been measured.
    Unknown,
    /// This many key groups have a split to read.
    InGroups(usize),
    /// No other task could take over from those that it has, of which there are this many.
    BoundTo(usize),
}

impl Placement<'_> {
    /// The worker of each component's first task. `current` is where that is, and `rows` what each has emitted.
    pub fn first_workers(&self, current: &[WorkerId], rows: &[u64]) -> Vec<WorkerId> {
        let topology = &self.plan.topology;
        let widest =
            (0..topology.components.len()).map(|component| self.task_count(component)).max().unwrap_or(1);
        let parts = cut(topology, rows, (self.workers.len() + 1).saturating_sub(widest).max(1));
        let mut free: Vec<_> = self.workers.iter().map(|worker| worker.id).collect();
        let mut worker_of_part: Vec<Option<WorkerId>> = vec![None; parts.len()];
        // Each part stays where it is if it can, and the others then take what is left.
        for must_stay in [true, false] {
            for (component, part) in parts.iter().enumerate() {
                let fits = |worker| !must_stay || current.get(component) == Some(worker);
                if worker_of_part[*part].is_none()
                    && let Some(place) = free.iter().position(fits)
                {
                    worker_of_part[*part] = Some(free.remove(place));
                }
            }
        }
        parts.iter().map(|part| worker_of_part[*part].unwrap_or(self.workers[0].id)).collect()
    }

    /// The worker of each of a component's tasks, dealt in turn from `first` among those that its pin allows.
    pub fn task_workers(&self, component: usize, first: WorkerId) -> Vec<WorkerId> {
        let pin = self.plan.pins.get(&self.plan.topology.components[component].name);
        let allowed = self.workers.iter().filter(|worker| pin.is_none_or(|pin| *pin == worker.supervisor));
        let allowed: Vec<_> = allowed.map(|worker| worker.id).collect();
        let start = allowed.iter().position(|worker| *worker == first).unwrap_or(0);
        allowed.into_iter().cycle().skip(start).take(self.task_count(component)).collect()
    }

    /// Whether the user or a drill has said how many executors the component has.
    pub fn is_chosen(&self, component: usize) -> bool {
        let Plan { topology, job, policy, .. } = self.plan;
        job.stages[component].pinned.is_some()
            || topology.components[component].traits.is_pinned
            || job.initial_executors == Some(self.sizing.executors[component])
            || matches!(policy, PolicyChoice::Drill { .. })
    }

    /// A bolt has a task for each executor. A spout's executors that have no task decode for those that do.
    pub fn task_count(&self, component: usize) -> usize {
        let topology = &self.plan.topology;
        let executors = self.sizing.executors[component];
        let id = ComponentId(component);

        let one_a_worker = executors.min(self.workers.len());
        match self.splits[component] {
            _ if !topology[id].is_spout() => executors,
            _ if topology[id].traits.readers == Readers::One => 1,
            Splits::BoundTo(tasks) => tasks,
            _ if self.is_chosen(component) => executors,
            // Tasks read splits of different times, which a join would have to keep. Lanes in one worker do not.
            _ if topology.aligned_with(id).next().is_some() => one_a_worker,
            Splits::InGroups(groups) => groups.clamp(one_a_worker, executors),
            Splits::Unknown => one_a_worker,
        }
    }
}

/// Joins components along their heaviest edges until `wanted` parts are left, and gives the part of each.
fn cut(topology: &Topology, rows: &[u64], wanted: usize) -> Vec<usize> {
    let edges = topology
        .iter()
        .flat_map(|(id, component)| component.inputs.iter().map(move |input| (input.from.0, id.0)));
    let mut edges: Vec<_> = edges.collect();
    edges.sort_by_key(|(from, _)| Reverse(rows.get(*from)));
    // Queries that share no edge are joined last.
    edges.extend((1..topology.components.len()).map(|at| (at - 1, at)));
    let mut count = topology.components.len();
    let mut parts = Vec::from_iter(0..count);
    for (from, to) in edges {
        let kept = parts[from];
        let joined = parts[to];
        if kept != joined && count > wanted {
            for part in parts.iter_mut().filter(|part| **part == joined) {
                *part = kept;
            }
            count -= 1;
        }
    }
    parts
}
