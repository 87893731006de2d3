//! One job's tasks in this process: builds them, wires their channels, and passes orders on to them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use isobar_coordination::{Assignment, Counters, Measurement, Order, TaskMeasurement};
use isobar_dataflow::{ComponentId, Configuration, Pace, Registry, Result, Role, Topology};
use isobar_protocol::{ChannelId, Ownership, Step, TaskId};
use parking_lot::Mutex;

use crate::channel::Channel;
use crate::host::Host;
use crate::lanes::Lanes;
use crate::mailbox::{Command, Mailbox};
use crate::meter::Meter;
use crate::output::{Output, Route};
use crate::processor::Processor;
use crate::source::Source;
use crate::task::{Body, Task, TaskContext};

#[derive(Clone)]
pub struct TaskHandle {
    pub id: TaskId,
    pub task: Arc<Mutex<Task>>,
    pub mailbox: Arc<Mailbox>,
    meter: Arc<Mutex<Meter>>,
}

pub struct Worker {
    pub topology: Topology,
    pub configuration: Configuration,
    pub ownerships: Vec<Ownership>,
    pub tasks: BTreeMap<TaskId, TaskHandle>,
    pace: Option<Pace>,
    registry: Arc<Registry>,
    host: Arc<dyn Host>,
    /// The channels that a task made for another, which has yet to be given them.
    unclaimed: BTreeMap<Link, Arc<Channel>>,
    mailboxes: BTreeMap<TaskId, Arc<Mailbox>>,
    /// What retired tasks did since the last measurement.
    retired: Vec<TaskMeasurement>,
}

/// A channel by its sender, its receiver, and the receiver's input that it serves.
type Link = (TaskId, TaskId, usize);

fn task_ids(component: ComponentId, indexes: Range<usize>) -> impl Iterator<Item = TaskId> {
    indexes.map(move |index| TaskId { component, index })
}

impl Worker {
    pub fn start(assignment: Assignment, registry: Arc<Registry>, host: Arc<dyn Host>) -> Result<Self> {
        let Assignment { topology, configuration, ownerships, pace, .. } = assignment;
        let (tasks, unclaimed, mailboxes, retired) = Default::default();
        let mut worker = Self {
            topology,
            configuration,
            ownerships,
            tasks,
            pace,
            registry,
            host,
            unclaimed,
            mailboxes,
            retired,
        };
        let ids: Vec<_> =
            worker.topology.iter().flat_map(|(component, _)| worker.tasks_of(component)).collect();
        ids.into_iter().try_for_each(|id| worker.build(id))?;
        worker.tune();
        Ok(worker)
    }

    pub fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Tune(configuration) => self.configuration = configuration,
            Order::Prepare(step) => self.prepare(&step)?,
            Order::Mark(step) => self.mark(&step),
            Order::End(step) => self.end(step),
            Order::Halt => self.tasks.values().for_each(|handle| handle.mailbox.send(Command::Halt)),
            Order::Start(_) | Order::Measure => {}
        }
        self.tune();
        Ok(())
    }

    /// The tasks of each executor, each after the one that feeds it.
    pub fn chains(&self) -> Vec<Vec<TaskHandle>> {
        let mut chains = BTreeMap::<TaskId, Vec<TaskHandle>>::new();
        for handle in self.tasks.values() {
            let upstream = std::iter::successors(Some(handle.id.component), |id| self.fused_to(*id));
            let head = TaskId { component: upstream.last().unwrap_or(handle.id.component), ..handle.id };
            chains.entry(head).or_default().push(handle.clone());
        }
        chains.into_values().collect()
    }

    pub fn measure(&mut self) -> Measurement {
        let at = self.host.now();
        let mut measurement =
            Measurement { at, tasks: std::mem::take(&mut self.retired), ..Default::default() };
        for handle in self.tasks.values() {
            let mut meter = handle.meter.lock();
            let (counters, gauges) = meter.read(at);
            measurement.tasks.push(TaskMeasurement { task: handle.id, counters, gauges, retired: false });
            measurement.latencies.merge(&std::mem::take(&mut meter.latencies));
        }
        measurement
    }

    fn prepare(&mut self, step: &Step) -> Result<()> {
        let added = step.before.tasks()..step.width();
        task_ids(step.component, added.clone()).try_for_each(|id| self.build(id))?;
        // A new task needs its batch settings before it can emit anything.
        self.tune();

        let peers: Vec<_> = task_ids(step.component, 0..step.width()).map(|id| self.mailbox(id)).collect();
        peers
            .iter()
            .for_each(|peer| peer.send(Command::PrepareOwner { step: step.clone(), peers: peers.clone() }));

        let mut readers = BTreeMap::<_, Vec<_>>::new();
        self.topology
            .readers(step.component)
            .for_each(|(id, input)| readers.entry(id).or_default().push(input));
        for (reader, inputs) in readers {
            for receiver in self.tasks_of(reader) {
                let mut channels = Vec::new();
                for sender in task_ids(step.component, added.clone()) {
                    for &input in &inputs {
                        let id = ChannelId { input, sender: sender.index };
                        channels.push((id, self.channel((sender, receiver, input))));
                    }
                }
                let (step, inputs) = (step.clone(), inputs.clone());
                self.mailbox(receiver).send(Command::PrepareReceiver { step, inputs, channels });
            }
        }
        Ok(())
    }

    fn mark(&mut self, step: &Step) {
        let mut senders = BTreeMap::<TaskId, Vec<_>>::new();
        for (input, from) in self.inputs_of(step.component) {
            for sender in self.tasks_of(from) {
                let added = task_ids(step.component, step.before.tasks()..step.width());
                let channels = added.map(|receiver| (input, self.channel((sender, receiver, input))));
                senders.entry(sender).or_default().extend(channels);
            }
        }
        for (sender, channels) in senders {
            self.mailbox(sender).send(Command::Mark { step: step.clone(), channels });
        }
    }

    fn end(&mut self, step: Step) {
        for task in task_ids(step.component, step.after.tasks()..step.width()) {
            self.mailboxes.remove(&task);
            if let Some(handle) = self.tasks.remove(&task) {
                let (counters, _) = handle.meter.lock().read(self.host.now());
                self.retired.push(TaskMeasurement {
                    task,
                    counters,
                    gauges: Default::default(),
                    retired: true,
                });
            }
        }
        self.ownerships[step.component.0] = step.after;
    }

    fn tune(&self) {
        for (id, handle) in &self.tasks {
            let readers = self.topology.readers(id.component).map(|(reader, _)| reader);
            handle.mailbox.send(Command::Tune {
                batching: self.configuration.batching,
                lanes: self.configuration.placements[id.component.0].executors,
                fused: readers.filter(|reader| self.fused_to(*reader).is_some()).collect(),
            });
        }
    }

    /// The component whose executor `id` shares. Fusion lapses while either has several tasks.
    fn fused_to(&self, id: ComponentId) -> Option<ComponentId> {
        let [input] = self.topology[id].inputs.as_slice() else { return None };
        let single = |component| !self.tasks.contains_key(&TaskId { component, index: 1 });
        (self.configuration.placements[id.0].fused && single(id) && single(input.from)).then_some(input.from)
    }

    fn build(&mut self, id: TaskId) -> Result<()> {
        let (component, mailbox) = (self.topology[id.component].clone(), self.mailbox(id));
        let transforms = self.registry.transforms(&component.transforms)?;
        let body = if let Role::Spout { event_time } = component.role {
            let (spout, bell) = (self.registry.spout(&component.operator)?, mailbox.clone());
            let pace = self.pace.clone().or_else(|| spout.pace());
            let lanes = Lanes::new(spout, transforms, Arc::new(move || bell.ring()));
            Body::Spout(Box::new(Source::new(lanes, event_time, pace)))
        } else {
            let bolt = self
                .registry
                .bolt(&component.operator, self.ownerships[id.component.0].groups_of(id.index))?;
            let mut processor = Processor::new(bolt, transforms, matches!(component.role, Role::Sink));
            for (input, from) in self.inputs_of(id.component) {
                for sender in self.tasks_of(from) {
                    processor
                        .open(ChannelId { input, sender: sender.index }, self.channel((sender, id, input)));
                }
            }
            Body::Bolt(Box::new(processor))
        };

        let mut routes = Vec::new();
        for (reader, input) in self.topology.readers(id.component).collect::<Vec<_>>() {
            let channels =
                self.tasks_of(reader).map(|receiver| self.channel((id, receiver, input))).collect();
            let grouping = self.topology[reader].inputs[input].grouping.clone();
            routes.push(Route::new((reader, input), grouping, self.ownerships[reader.0].clone(), channels));
        }
        let meter = Arc::<Mutex<Meter>>::default();
        let context = TaskContext {
            id,
            host: self.host.clone(),
            mailbox: mailbox.clone(),
            meter: meter.clone(),
            output: Output::new(routes),
            counters: Counters::default(),
            reports: Vec::new(),
        };
        self.tasks.insert(
            id,
            TaskHandle { id, task: Arc::new(Mutex::new(Task::new(body, context))), mailbox, meter },
        );
        Ok(())
    }

    /// Makes the channel for the first of its two ends to ask, and gives the same one to the second.
    fn channel(&mut self, link: Link) -> Arc<Channel> {
        self.unclaimed.remove(&link).unwrap_or_else(|| {
            let channel = Channel::new(&self.mailbox(link.0), &self.mailbox(link.1));
            self.unclaimed.insert(link, channel.clone());
            channel
        })
    }

    fn mailbox(&mut self, id: TaskId) -> Arc<Mailbox> {
        self.mailboxes.entry(id).or_default().clone()
    }

    fn tasks_of(&self, component: ComponentId) -> impl Iterator<Item = TaskId> + use<> {
        task_ids(component, 0..self.ownerships[component.0].tasks())
    }

    fn inputs_of(&self, component: ComponentId) -> Vec<(usize, ComponentId)> {
        self.topology[component].inputs.iter().map(|input| input.from).enumerate().collect()
    }
}
