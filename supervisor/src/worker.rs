//! One job's tasks in this process, and the orders that nimbus gives them.
//!
//! `serve` is the loop that hands orders to the [`Worker`]. That has `build` make each task and its channels,
//! `migration` add and retire tasks, and `measure` report on them, with their `subprocesses`. An `executor` gives
//! the tasks their turns, on the threads of the `pool`. The `machine` is their host, and `memory_budget` decides how
//! much of their state stays in memory. The `allocator` gives freed memory back to the system.

mod allocator;
mod build;
mod executor;
pub(crate) mod machine;
mod measure;
mod memory_budget;
mod migration;
mod pool;
pub(crate) mod serve;
mod subprocesses;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use isobar_coordination::{JobAssignment, Notice, Order, StateOrigin, TaskMeasurement, WorkerAssignment};
use isobar_dataflow::{
    AccuracyValue, Component, ComponentId, Pace, Registry, Result, ServiceStatus, Topology,
};
use isobar_operator_state::Storage;
use isobar_protocol::{ChannelId, ComponentState, Ownership, RowCounts, Step, TaskId, WorkerId, all_tasks};
use parking_lot::Mutex;

use crate::exchange::channel::{Channel, InputChannel};
use crate::exchange::frame::Link;
use crate::exchange::router::Router;
use crate::host::Host;
use crate::spout::cursor::version_1;
use crate::task::Task;
use crate::task::mailbox::{Command, Mailbox, Neighbours, PeerTasks};
use crate::task::meter::Meter;
use crate::worker::subprocesses::Subprocesses;

/// A task, and the parts of it that can be reached while it is in a turn.
#[derive(Clone)]
pub struct TaskHandle {
    pub id: TaskId,
    pub task: Arc<Mutex<Task>>,
    pub mailbox: Arc<Mailbox>,
    /// Whether it blocks on the outside world, and so needs a thread of its own.
    pub waits: bool,
    meter: Arc<Mutex<Meter>>,
    service_status: Arc<ServiceStatus>,
}

pub struct Worker {
    pub topology: Topology,
    pub job_assignment: JobAssignment,
    pub tasks: BTreeMap<TaskId, TaskHandle>,
    pub router: Arc<Router>,
    /// What the tasks start from, until they have been told to run.
    checkpoint: Option<Vec<ComponentState>>,
    /// By component.
    origins: Vec<StateOrigin>,
    /// The step that is in flight.
    step: Option<Step>,
    halted: bool,
    /// The job's own, which overrides each spout's.
    pace: Option<Pace>,
    /// By component.
    accuracy_values: Vec<AccuracyValue>,
    storage: Option<Storage>,
    registry: Arc<Registry>,
    host: Arc<dyn Host>,
    /// What retired tasks did since the last measurement.
    retired: Vec<TaskMeasurement>,
    subprocesses: Subprocesses,
}

impl Drop for Worker {
    fn drop(&mut self) {
        for handle in self.tasks.values() {
            handle.service_status.abandon();
        }
    }
}

impl Worker {
    /// Builds this worker's tasks with their saved state. They wait for [`Order::Run`].
    pub fn restore(
        WorkerAssignment { topology, job_assignment, checkpoint, origins, storage, pace, .. }: WorkerAssignment,
        registry: Arc<Registry>,
        host: Arc<dyn Host>,
        router: Arc<Router>,
    ) -> Result<Self> {
        let storage = storage.map(|url| host.open_storage(&url)).transpose()?;
        let accuracy_values = Vec::from_iter(topology.components.iter().map(|component| {
            let accuracy_value = AccuracyValue::default();
            if let Some(parameter) = &component.traits.adaptation {
                accuracy_value.set(parameter.initial());
            }
            accuracy_value
        }));
        let mut worker = Self {
            topology,
            job_assignment,
            tasks: BTreeMap::new(),
            router,
            checkpoint: Some(checkpoint),
            origins,
            step: None,
            halted: false,
            pace,
            accuracy_values,
            storage,
            registry,
            host,
            retired: Vec::new(),
            subprocesses: Subprocesses::default(),
        };
        let own: Vec<_> =
            all_tasks(&worker.job_assignment.ownerships).filter(|id| worker.is_local(*id)).collect();
        for id in own {
            worker.build(id)?;
        }
        worker.tune();
        worker.host.notify(Notice::Restored);
        Ok(worker)
    }

    pub fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Run => self.run(),
            Order::Tune(sizing) => {
                self.job_assignment.sizing = sizing;
                self.tune();
            }
            Order::Adapt(component, value) => self.accuracy_values[component.0].set(value),
            Order::Prepare(step) => self.prepare(step)?,
            Order::Mark(step) => self.mark(&step),
            Order::End(step) => self.end(step),
            Order::Checkpoint(barrier) => {
                self.job_assignment.checkpoint = barrier.checkpoint;
                self.send_to(Component::is_spout, || Command::Checkpoint(barrier));
            }
            Order::Commit(checkpoint) => self.send_to(|_| true, || Command::Commit(checkpoint)),
            Order::Announce(checkpoint) => self.send_to(Component::is_sink, || Command::Announce(checkpoint)),
            Order::Halt => {
                self.halted = true;
                self.send_to(|_| true, || Command::Halt);
            }
            Order::Measure => {
                let measurement = self.measure();
                self.host.notify(Notice::Measured(measurement.into()));
            }
            Order::Describe => self.describe(),
            Order::Restore(_) | Order::Peers(_) | Order::Limit { .. } => {}
        }
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.checkpoint.is_none()
    }

    /// The tasks of each executor, each after the one that feeds it.
    pub fn chains(&self) -> Vec<Vec<TaskHandle>> {
        let mut chains = BTreeMap::<TaskId, Vec<TaskHandle>>::new();
        for handle in self.tasks.values().filter(|_| self.is_running()) {
            let head = std::iter::successors(Some(handle.id), |id| self.fused_to(id.component)).last();
            chains.entry(head.unwrap_or(handle.id)).or_default().push(handle.clone());
        }
        chains.into_values().collect()
    }

    fn send_to(&self, is_chosen: impl Fn(&Component) -> bool, command: impl Fn() -> Command) {
        for handle in self.tasks.values().filter(|handle| is_chosen(&self.topology[handle.id.component])) {
            handle.mailbox.send(command());
        }
    }

    /// Has each task take up where the checkpoint left off.
    fn run(&mut self) {
        let checkpoint = self.checkpoint.take().unwrap_or_default();
        for handle in self.tasks.values() {
            let ComponentState { task_progress, output, .. } = &checkpoint[handle.id.component.0];
            let mut task_progress = task_progress.clone();

            // The first task carries the whole component's counts.
            if self.tasks_of(handle.id.component).next() != Some(handle.id) {
                task_progress.counts = RowCounts::default();
            }
            handle.task.lock().measured(|task| {
                if let Some(position) = &mut task_progress.position {
                    version_1::upgrade(position, &self.registry)?;
                }
                task.recover(task_progress, *output)
            });
        }
    }

    /// Tells every task of the current sizing.
    fn tune(&self) {
        let sizing = &self.job_assignment.sizing;
        for (id, handle) in &self.tasks {
            handle.mailbox.send(Command::Tune {
                batching: sizing.batching(),
                executors: sizing.executors[id.component.0],
                neighbours: self.neighbours(id.component),
                peers: self.peers(*id),
            });
        }
    }

    fn neighbours(&self, component: ComponentId) -> Neighbours {
        let readers = || self.topology.readers(component).map(|(reader, _)| reader);
        let own = self.next_ownership(component);
        let own_workers = BTreeSet::from_iter(own.workers());
        let is_chained = |reader: &ComponentId| {
            self.next_ownership(*reader).workers().all(|worker| own_workers.contains(&worker))
        };
        Neighbours {
            fused: readers().filter(|reader| self.fused_to(*reader).is_some()).collect(),
            chained: readers().filter(is_chained).collect(),
            has_siblings: own.tasks().len() > 1,
        }
    }

    /// None unless the task is a spout's.
    fn peers(&self, id: TaskId) -> PeerTasks {
        if !self.topology[id.component].is_spout() {
            return PeerTasks::default();
        }
        let with_worker = |task| (task, self.worker_of(task));
        let generation = self.ownership_with(id).tasks().map(|index| TaskId { index, ..id });
        let aligned = self.topology.aligned_with(id.component).flat_map(|spout| self.tasks_of(spout));
        PeerTasks {
            siblings: generation.filter(|sibling| *sibling != id).map(with_worker).collect(),
            aligned: aligned.map(with_worker).collect(),
        }
    }

    /// The component's, once any step in flight has ended.
    fn next_ownership(&self, component: ComponentId) -> &Ownership {
        let step = self.step.as_ref().filter(|step| step.component == component);
        step.map_or(&self.job_assignment.ownerships[component.0], |step| &step.after)
    }

    /// The settled one that the task is in, or else that of the step which adds it.
    fn ownership_with(&self, id: TaskId) -> &Ownership {
        let settled = &self.job_assignment.ownerships[id.component.0];
        if settled.worker_of(id.index).is_some() { settled } else { self.next_ownership(id.component) }
    }

    /// The task whose executor `id` shares. Fusion lapses unless both have one task, in this worker.
    fn fused_to(&self, id: ComponentId) -> Option<TaskId> {
        let [input] = self.topology[id].inputs.as_slice() else { return None };
        let alone_here = |component: ComponentId| {
            let changing = self.step.as_ref().is_some_and(|step| step.component == component);
            let alone = !changing && self.job_assignment.ownerships[component.0].tasks().len() == 1;
            self.local_tasks(component).next().filter(|_| alone).map(|handle| handle.id)
        };
        alone_here(id).filter(|_| self.job_assignment.sizing.fused[id.0]).and(alone_here(input.from))
    }

    fn channel(&self, link: Link) -> Arc<Channel> {
        self.router.channel(link, self.worker_of(link.sender), self.worker_of(link.receiver))
    }

    fn incoming(&self, link: Link) -> InputChannel {
        let id = ChannelId { input: link.input, sender: link.sender.index };
        InputChannel { id, channel: self.channel(link) }
    }

    fn worker_of(&self, id: TaskId) -> WorkerId {
        self.ownership_with(id)
            .worker_of(id.index)
            .expect("invariant: a task is settled, or added by the step")
    }

    fn is_local(&self, id: TaskId) -> bool {
        self.worker_of(id) == self.router.key.worker
    }

    fn local_tasks(&self, component: ComponentId) -> impl Iterator<Item = &TaskHandle> {
        self.tasks
            .range(TaskId { component, index: 0 }..=TaskId { component, index: usize::MAX })
            .map(|(_, handle)| handle)
    }

    /// On every worker, as they were before any step in flight.
    fn tasks_of(&self, component: ComponentId) -> impl Iterator<Item = TaskId> {
        self.job_assignment.ownerships[component.0].tasks().map(move |index| TaskId { component, index })
    }

    fn inputs_of(&self, component: ComponentId) -> impl Iterator<Item = (usize, ComponentId)> {
        self.topology[component].inputs.iter().map(|input| input.from).enumerate()
    }
}
