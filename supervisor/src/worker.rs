//! One job's tasks in this process: builds them, wires their channels, and passes orders on to them.

pub(crate) mod allocator;
pub(crate) mod executor;
pub(crate) mod host;
pub(crate) mod memory_budget;
pub(crate) mod pool;
pub(crate) mod serve;
pub(crate) mod subprocesses;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use isobar_coordination::{
    Counters, JobAssignment, Measurement, Notice, Order, TaskMeasurement, Usage, WorkerAssignment,
};
use isobar_dataflow::{
    AccuracyValue, Address, ComponentId, Lineage, Pace, Registry, Reject, Result, Role, ServiceStatus,
    TaskInfo, Topology,
};
use isobar_operator_state::{StateSize, Storage, files};
use isobar_protocol::{ChannelId, ComponentState, Ownership, RowCounts, Step, TaskId, WorkerId, all_tasks};
use parking_lot::Mutex;

use crate::bolt::BoltTask;
use crate::exchange::channel::{Channel, Link};
use crate::exchange::router::Router;
use crate::spout::SpoutTask;
use crate::spout::lanes::Lanes;
use crate::task::mailbox::{Command, Mailbox};
use crate::task::meter::Meter;
use crate::task::output::{Output, Route};
use crate::task::{Body, Task, TaskContext};
use crate::worker::host::Host;
use crate::worker::subprocesses::Subprocesses;

#[derive(Clone)]
pub struct TaskHandle {
    pub id: TaskId,
    pub task: Arc<Mutex<Task>>,
    pub mailbox: Arc<Mailbox>,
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
    step: Option<Step>,
    halted: bool,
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
        self.tasks.values().for_each(|handle| handle.service_status.abandon());
    }
}

impl Worker {
    pub fn restore(
        WorkerAssignment { topology, job_assignment, checkpoint, storage, pace, .. }: WorkerAssignment,
        registry: Arc<Registry>,
        host: Arc<dyn Host>,
        router: Arc<Router>,
    ) -> Result<Self> {
        let storage = storage.map(|url| host.open_storage(&url)).transpose()?;
        let accuracy_values = Vec::from_iter(topology.components.iter().map(|component| {
            let accuracy_value = AccuracyValue::default();
            component.traits.adaptation.iter().for_each(|parameter| accuracy_value.set(parameter.initial()));
            accuracy_value
        }));
        let mut worker = Self {
            topology,
            job_assignment,
            tasks: BTreeMap::new(),
            router,
            checkpoint: Some(checkpoint),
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
            all_tasks(&worker.job_assignment.ownerships).filter(|id| worker.is_here(*id)).collect();
        own.into_iter().try_for_each(|id| worker.build(id))?;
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
                let spouts =
                    self.tasks.values().filter(|handle| self.topology[handle.id.component].is_spout());
                spouts.for_each(|handle| handle.mailbox.send(Command::Checkpoint(barrier)));
            }
            Order::Commit(number) => {
                self.tasks.values().for_each(|it| it.mailbox.send(Command::Commit(number)))
            }
            Order::Halt => {
                self.halted = true;
                self.tasks.values().for_each(|handle| handle.mailbox.send(Command::Halt));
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

    pub fn measure(&mut self) -> Measurement {
        let (at, tasks) = (self.host.now(), std::mem::take(&mut self.retired));
        let mut measurement = Measurement { at, tasks, ..Default::default() };
        for handle in self.tasks.values() {
            let mut meter = handle.meter.lock();
            meter.counters.cpu += self.subprocesses.charge(handle.id);
            let ((counters, gauges), trouble) =
                (meter.read(at, handle.service_status.lag()), handle.service_status.trouble());
            measurement.tasks.push(TaskMeasurement {
                task: handle.id,
                counters,
                gauges,
                trouble,
                retired: false,
            });
            measurement.latencies.merge(&std::mem::take(&mut meter.latencies));
        }
        Measurement { usage: self.usage(), ..measurement }
    }

    pub fn usage(&mut self) -> Usage {
        self.subprocesses.add_to(self.host.usage())
    }

    /// The component that holds the most here, if any holds state.
    pub fn largest_state(&self) -> Option<(&str, StateSize)> {
        let size = |id| self.here(id).map(|handle| handle.meter.lock().gauges.state).sum::<StateSize>();
        let sizes = self.topology.iter().map(|(id, component)| (component.name.as_str(), size(id)));
        sizes.filter(|(_, size)| size.keys > 0).max_by_key(|(_, size)| size.bytes)
    }

    fn run(&mut self) {
        let checkpoint = self.checkpoint.take().unwrap_or_default();
        for handle in self.tasks.values() {
            let ComponentState { lineage, task_progress, output, .. } = &checkpoint[handle.id.component.0];
            let (mut task_progress, lineage) =
                (task_progress.clone(), Lineage { id: lineage.clone(), epoch: self.job_assignment.epoch });
            if self.tasks_of(handle.id.component).next() != Some(handle.id) {
                task_progress.counts = RowCounts::default();
            }
            handle.task.lock().measured(|task| {
                crate::spout::cursor::version_1::upgrade(&mut task_progress.position, &self.registry)?;
                task.recover(task_progress, &lineage, *output)
            });
        }
    }

    /// Repeats which tasks have finished, since the new leader did not hear of it.
    fn describe(&self) {
        let failed = self.tasks.values().any(|handle| handle.meter.lock().failed);
        let mut peers = self.job_assignment.ownerships.iter().flat_map(Ownership::workers);
        let cut_off = peers.any(|peer| self.router.is_cut_off_from(peer));
        let steady = self.is_running() && self.step.is_none() && !self.halted && !failed && !cut_off;
        self.host.notify(Notice::Described(steady.then(|| self.job_assignment.clone().into())));
        let finished = self.tasks.values().filter(|handle| handle.meter.lock().gauges.progress.is_final());
        finished.for_each(|handle| self.host.notify(Notice::Finished(handle.id)));
    }

    fn prepare(&mut self, step: Step) -> Result<()> {
        self.step = Some(step.clone());
        let added: Vec<_> = step.added().map(|index| TaskId { component: step.component, index }).collect();
        for &id in &added {
            if self.is_here(id) {
                self.build(id)?;
            }
        }
        // A new task needs its batch settings before it can emit anything.
        self.tune();
        self.here(step.component).for_each(|owner| owner.mailbox.send(Command::PrepareOwner(step.clone())));

        let mut readers = BTreeMap::<_, Vec<_>>::new();
        self.topology
            .readers(step.component)
            .for_each(|(id, input)| readers.entry(id).or_default().push(input));
        for (reader, inputs) in readers {
            for receiver in self.here(reader) {
                let links = added.iter().flat_map(|&sender| {
                    inputs.iter().map(move |&input| Link { sender, receiver: receiver.id, input })
                });
                let channels = links.map(|link| self.incoming(link)).collect();
                receiver.mailbox.send(Command::PrepareReceiver {
                    step: step.clone(),
                    inputs: inputs.clone(),
                    channels,
                });
            }
        }
        Ok(())
    }

    fn mark(&self, step: &Step) {
        let mut senders = BTreeMap::<TaskId, Vec<_>>::new();
        for (input, from) in self.inputs_of(step.component) {
            for sender in self.here(from).map(|handle| handle.id) {
                let link =
                    |index| Link { sender, receiver: TaskId { component: step.component, index }, input };
                senders
                    .entry(sender)
                    .or_default()
                    .extend(step.added().map(|index| (input, index, self.channel(link(index)))));
            }
        }
        if self.topology[step.component].is_spout() {
            let leaving = self.here(step.component).filter(|handle| step.retires(handle.id.index));
            senders.extend(leaving.map(|handle| (handle.id, Vec::new())));
        }
        for (sender, channels) in senders {
            self.tasks[&sender].mailbox.send(Command::Mark { step: step.clone(), channels });
        }
    }

    fn end(&mut self, step: Step) {
        for task in step.retired().map(|index| TaskId { component: step.component, index }) {
            self.router.forget(task);
            if let Some(handle) = self.tasks.remove(&task) {
                handle.service_status.abandon();
                let (mut counters, _) = handle.meter.lock().read(self.host.now(), None);
                counters.cpu += self.subprocesses.charge(task);
                self.subprocesses.forget(task);
                self.retired.push(TaskMeasurement {
                    task,
                    counters,
                    gauges: Default::default(),
                    trouble: None,
                    retired: true,
                });
            }
        }
        (self.job_assignment.ownerships[step.component.0], self.step) = (step.after, None);
        self.tune();
    }

    fn tune(&self) {
        let sizing = &self.job_assignment.sizing;
        for (id, handle) in &self.tasks {
            let readers = self.topology.readers(id.component).map(|(reader, _)| reader);
            handle.mailbox.send(Command::Tune {
                batching: sizing.batching(),
                lanes: sizing.executors[id.component.0],
                fused: readers.filter(|reader| self.fused_to(*reader).is_some()).collect(),
                peers: self.aligned_with(id.component),
            });
        }
    }

    fn aligned_with(&self, spout: ComponentId) -> Vec<(TaskId, WorkerId)> {
        let group = |id: ComponentId| self.topology[id].alignment().map(|it| &it.group);
        let others = self.topology.iter().map(|(id, _)| id).filter(|id| *id != spout);
        let peers = others.filter(|id| group(*id).is_some() && group(*id) == group(spout));
        peers.flat_map(|id| self.tasks_of(id)).map(|task| (task, self.worker_of(task))).collect()
    }

    /// The task whose executor `id` shares. Fusion lapses unless both have one task, in this worker.
    fn fused_to(&self, id: ComponentId) -> Option<TaskId> {
        let [input] = self.topology[id].inputs.as_slice() else { return None };
        let alone_here = |component: ComponentId| {
            let changing = self.step.as_ref().is_some_and(|step| step.component == component);
            let alone = !changing && self.job_assignment.ownerships[component.0].tasks().len() == 1;
            self.here(component).next().filter(|_| alone).map(|handle| handle.id)
        };
        alone_here(id).filter(|_| self.job_assignment.sizing.fused[id.0]).and(alone_here(input.from))
    }

    fn build(&mut self, id: TaskId) -> Result<()> {
        let (component, mailbox) = (&self.topology[id.component], self.router.mailbox(id));
        let transforms = self.registry.transforms(&component.transforms)?;
        let (bell, waits) = (mailbox.clone(), component.traits.waits);
        let address =
            Address { worker: self.router.key.worker.index, component: id.component.0, task: id.index };
        let service_status = Arc::<ServiceStatus>::default();
        let task_info = TaskInfo {
            address,
            wake: Arc::new(move || bell.ring()),
            service_status: service_status.clone(),
            accuracy_value: self.accuracy_values[id.component.0].clone(),
        };
        let body = if let Role::Spout { event_time } = &component.role {
            let mut spout = self.registry.spout(&component.operator)?;
            self.subprocesses.watch(id, spout.open(task_info.clone()));
            let pace = self.pace.clone().or_else(|| spout.pace());
            let mut edges = self.topology.components.iter().flat_map(|it| &it.inputs);
            let traces = edges.any(|edge| Reject::is_side_stream(edge.stream));
            let lanes = Lanes::new(spout, transforms, traces, task_info.wake);
            Body::Spout(Box::new(SpoutTask::new(lanes, event_time.clone(), pace)))
        } else {
            let owned = self.job_assignment.ownerships[id.component.0].groups_of(id.index);
            let mut bolt = self.registry.bolt(&component.operator, owned)?;
            if let Some((storage, checkpoint)) = self.storage.as_ref().zip(self.checkpoint.as_ref()) {
                files::restore(storage, &checkpoint[id.component.0].extents, bolt.state())?;
            }
            self.subprocesses.watch(id, bolt.open(task_info)?);
            let mut processor = BoltTask::new(bolt, transforms, matches!(component.role, Role::Sink));
            for (input, from) in self.inputs_of(id.component) {
                for (id, channel) in
                    self.tasks_of(from).map(|sender| self.incoming(Link { sender, receiver: id, input }))
                {
                    processor.open(id, channel);
                }
            }
            Body::Bolt(Box::new(processor))
        };

        let routes = self.topology.readers(id.component).map(|(reader, input)| {
            let channels =
                self.tasks_of(reader).map(|receiver| self.channel(Link { sender: id, receiver, input }));
            let edge = self.topology[reader].inputs[input].clone();
            Route::new((reader, input), edge, &self.job_assignment.ownerships[reader.0], channels)
        });
        let meter = Arc::<Mutex<Meter>>::default();
        let context = TaskContext {
            id,
            name: component.name.clone(),
            host: self.host.clone(),
            router: self.router.clone(),
            storage: self.storage.clone(),
            mailbox: mailbox.clone(),
            meter: meter.clone(),
            output: Output::new(routes.collect()),
            counters: Counters::default(),
            idle: Duration::ZERO,
            notices: Vec::new(),
            counts: RowCounts::default(),
        };
        let task = Arc::new(Mutex::new(Task::new(body, context)));
        self.tasks.insert(id, TaskHandle { id, task, mailbox, waits, meter, service_status });
        Ok(())
    }

    fn channel(&self, link: Link) -> Arc<Channel> {
        self.router.channel(link, self.worker_of(link.sender), self.worker_of(link.receiver))
    }

    fn incoming(&self, link: Link) -> (ChannelId, Arc<Channel>) {
        (ChannelId { input: link.input, sender: link.sender.index }, self.channel(link))
    }

    fn worker_of(&self, id: TaskId) -> WorkerId {
        let settled = self.job_assignment.ownerships[id.component.0].worker_of(id.index);
        let added = || self.step.as_ref()?.worker_of(id.index);
        settled.or_else(added).expect("invariant: a task is settled, or added by the step")
    }

    fn is_here(&self, id: TaskId) -> bool {
        self.worker_of(id) == self.router.key.worker
    }

    fn here(&self, component: ComponentId) -> impl Iterator<Item = &TaskHandle> {
        self.tasks
            .range(TaskId { component, index: 0 }..=TaskId { component, index: usize::MAX })
            .map(|(_, it)| it)
    }

    /// On every worker, as they were before any step in flight.
    fn tasks_of(&self, component: ComponentId) -> impl Iterator<Item = TaskId> {
        self.job_assignment.ownerships[component.0].tasks().map(move |index| TaskId { component, index })
    }

    fn inputs_of(&self, component: ComponentId) -> impl Iterator<Item = (usize, ComponentId)> {
        self.topology[component].inputs.iter().map(|input| input.from).enumerate()
    }
}
