//! Runs a real worker on one thread, with a seed deciding everything that timing would.
//!
//! The seed picks which task acts next, which channel it reads, when commands arrive, how rows are cut
//! into batches, and when and how the topology is reconfigured. Some channels are made far slower
//! than others. A run that stops making progress is reported as a deadlock.
//!
//! This file plays nimbus for a job with one worker. `worker` is that worker, of which nimbus's own simulation has many.

mod worker;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use isobar_coordination::{Counters, JobAssignment, Notice, Order, WorkerAssignment, WorkerKey};
use isobar_dataflow::{
    Batching, CheckpointId, Component, ComponentId, Epoch, Readers, Registry, Result, Sizing, Topology,
};
use isobar_operator_state::{StateSize, Storage};
use isobar_protocol::{Coordinator, Next, Ownership, Step, TaskId, WorkerId};
use rand::prelude::*;

use crate::worker::Worker;
pub use worker::{Packet, SimulatedWorker, Surroundings};

const MAX_TASKS: usize = 4;
/// A run that does nothing for this many choices in a row is stuck.
const PATIENCE: usize = 200_000;
/// On average.
const CHOICES_PER_RECONFIGURATION: u32 = 100;

/// What a whole run did.
#[derive(Debug, Default)]
pub struct Summary {
    /// The sum over all tasks.
    pub counters: Counters,
    /// How many migration steps ended.
    pub steps: usize,
    /// The state that changed owner in them.
    pub moved_bytes: u64,
    /// What was left when the input had ended.
    pub state: StateSize,
}

/// A job's only worker and nimbus's side of its steps, moved on one action at a time.
pub struct Simulation {
    pub(crate) simulated: SimulatedWorker,
    pub(crate) coordinator: Option<Coordinator>,
    finished: BTreeSet<TaskId>,
    summary: Summary,
}

/// The placement of this many tasks in the only worker.
pub(crate) fn placement(tasks: usize) -> Vec<WorkerId> {
    vec![WorkerId::default(); tasks]
}

impl Simulation {
    /// Runs `topology` to the end of its input.
    pub fn run(topology: Topology, registry: Arc<Registry>, seed: u64) -> Result<Summary> {
        let random = &mut StdRng::seed_from_u64(seed);
        let sizing = random_sizing(&topology, random);
        let mut simulation = Self::new(topology, registry, sizing)?;
        let mut stalled = 0;
        while !simulation.is_over() {
            if random.random_ratio(1, CHOICES_PER_RECONFIGURATION) {
                simulation.simulated.shuffle_speeds();
                simulation.reconfigure(random);
            }
            stalled = if simulation.simulated.act_at_random(random) { 0 } else { stalled + 1 };
            simulation.handle_notices()?;
            if stalled > PATIENCE {
                return Err(format!("deadlock under seed {seed}").into());
            }
        }
        for task in simulation.worker().measure().tasks {
            simulation.summary.counters += task.counters;
            simulation.summary.state = simulation.summary.state + task.gauges.state;
        }
        Ok(simulation.summary)
    }

    pub(crate) fn new(topology: Topology, registry: Arc<Registry>, sizing: Sizing) -> Result<Self> {
        let tasks = topology.components.iter().zip(&sizing.executors);
        let tasks = tasks.map(|(component, executors)| if component.is_spout() { 1 } else { *executors });
        let ownerships: Vec<_> =
            tasks.map(|tasks| Ownership::spread(&placement(tasks), topology.key_groups)).collect();
        let checkpoint = vec![Default::default(); ownerships.len()];
        let origins = vec![Default::default(); ownerships.len()];
        let job_assignment = JobAssignment {
            epoch: Epoch(0),
            origin: Duration::ZERO,
            sizing,
            ownerships,
            checkpoint: CheckpointId::NONE,
        };
        let key = WorkerKey { job: String::new(), worker: WorkerId::default() };
        let mut simulated =
            SimulatedWorker::new(key, Surroundings { registry, storage: Storage::in_memory(), store: None });
        simulated.obey(Order::Restore(
            WorkerAssignment {
                topology,
                job_assignment,
                checkpoint,
                origins,
                storage: None,
                pace: None,
                threads: 1,
                memory_bytes: u64::MAX,
            }
            .into(),
        ));
        simulated.obey(Order::Run);
        let mut simulation =
            Self { simulated, coordinator: None, finished: BTreeSet::new(), summary: Summary::default() };
        simulation.handle_notices().map(|()| simulation)
    }

    pub(crate) fn worker(&mut self) -> &mut Worker {
        self.simulated.worker.as_mut().expect("invariant: a simulation ends at its first failure")
    }

    pub(crate) fn tasks(&self) -> Vec<TaskId> {
        self.simulated.worker.iter().flat_map(|worker| worker.tasks.keys().copied()).collect()
    }

    pub(crate) fn is_over(&self) -> bool {
        self.coordinator.is_none() && self.tasks().iter().all(|task| self.finished.contains(task))
    }

    pub(crate) fn begin_step(&mut self, component: ComponentId, after: Ownership) {
        let Worker { topology, job_assignment, .. } = self.worker();
        let step = Step { component, before: job_assignment.ownerships[component.0].clone(), after };
        self.coordinator = Some(Coordinator::new(step.clone(), topology, &job_assignment.ownerships));
        self.simulated.obey(Order::Prepare(step));
    }

    /// Does nimbus's part for the notices so far.
    pub(crate) fn handle_notices(&mut self) -> Result<()> {
        for notice in self.simulated.take_notices() {
            match (notice, &mut self.coordinator) {
                (Notice::Failed(error) | Notice::TaskFailed(_, error), _) => return Err(error),
                (Notice::Finished(task), _) => drop(self.finished.insert(task)),
                (Notice::Step(task, report), Some(coordinator)) => {
                    let step = coordinator.step().clone();
                    match coordinator.on_report(task, report) {
                        Some(Next::Mark) => self.simulated.obey(Order::Mark(step)),
                        Some(Next::End(outcome)) => {
                            self.coordinator = None;
                            self.summary.steps += 1;
                            self.summary.moved_bytes += outcome.moved_bytes;
                            self.simulated.obey(Order::End(step));
                        }
                        None => {}
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Retunes the job and, unless a step is in flight, begins one. Half of them swap groups at random.
    fn reconfigure(&mut self, random: &mut StdRng) {
        let idle = self.coordinator.is_none();
        let worker = self.worker();
        let sizing = random_sizing(&worker.topology, random);
        let resizable = worker.topology.iter().filter(|(_, component)| {
            component.max_executors > 1 && (!component.is_spout() || component.traits.readers != Readers::One)
        });
        if let Some((id, component)) = resizable.choose(random).filter(|_| idle) {
            let tasks = sizing.executors[id.0];
            let change = if component.is_spout() { Ownership::replaced } else { Ownership::rescaled };
            let mut after = change(&worker.job_assignment.ownerships[id.0], &placement(tasks));
            if random.random() {
                after = after.dealt(|group| {
                    if group.index() < tasks { group.index() } else { random.random_range(0..tasks) }
                });
            }
            self.begin_step(id, after);
        }
        self.simulated.obey(Order::Tune(sizing));
    }
}

fn random_sizing(topology: &Topology, random: &mut StdRng) -> Sizing {
    let mut draw = |component: &Component| {
        let executors = random.random_range(1..=component.max_executors.min(MAX_TASKS));
        (executors, random.random::<bool>())
    };
    let (executors, fused) = topology.components.iter().map(&mut draw).unzip();
    let linger = Duration::from_millis(random.random_range(0..20));
    let batching = Batching { rows: 1 << random.random_range(0..6), linger, ..Batching::default() };
    Sizing { fused, ..Sizing::new(executors, batching) }
}
