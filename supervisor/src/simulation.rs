//! Runs a real worker on one thread, with a seed deciding everything that timing would.
//!
//! The seed picks which task acts next, which channel it reads, when commands arrive, how rows are cut
//! into batches, and when and how the topology is reconfigured. Some channels are made far slower
//! than others. A run that stops making progress is reported as a deadlock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use isobar_coordination::{Assignment, Counters, Notice, Order};
use isobar_dataflow::{Batching, ComponentId, Configuration, Moment, Placement, Registry, Result, Topology};
use isobar_operator_state::StateSize;
use isobar_protocol::{ChannelId, Coordinator, Next, Ownership, Step, TaskId};
use parking_lot::Mutex;
use rand::prelude::*;

use crate::host::{Host, Work};
use crate::task::{Body, Task, Worked};
use crate::worker::Worker;

const MAX_TASKS: usize = 4;
/// A run that does nothing for this many choices in a row is stuck.
const PATIENCE: usize = 200_000;

#[derive(Default)]
pub(crate) struct FakeHost {
    pub now: Mutex<Moment>,
    pub spawned: Mutex<Vec<Work>>,
    notices: Mutex<Vec<Notice>>,
}

impl Host for FakeHost {
    /// Time passes with each look at the clock, so that work has a cost and queues have a bound.
    fn now(&self) -> Moment {
        let mut now = self.now.lock();
        *now = *now + Duration::from_micros(100);
        *now
    }

    fn thread_cpu(&self) -> Duration {
        Duration::ZERO
    }

    fn spawn(&self, work: Work) {
        self.spawned.lock().push(work);
    }

    fn notify(&self, notice: Notice) {
        self.notices.lock().push(notice);
    }
}

/// What a whole run did.
#[derive(Debug, Default)]
pub struct Summary {
    pub counters: Counters,
    pub steps: usize,
    pub moved_bytes: u64,
    /// What was left when the input had ended.
    pub state: StateSize,
}

/// A worker and nimbus's side of its steps, moved on one action at a time.
pub struct Simulation {
    pub(crate) worker: Worker,
    pub(crate) host: Arc<FakeHost>,
    pub(crate) coordinator: Option<Coordinator>,
    finished: BTreeSet<TaskId>,
    summary: Summary,
}

impl Simulation {
    /// Runs `topology` to the end of its input.
    pub fn run(topology: Topology, registry: Arc<Registry>, seed: u64) -> Result<Summary> {
        let random = &mut StdRng::seed_from_u64(seed);
        let configuration = random_configuration(&topology, random);
        let mut simulation = Self::new(topology, registry, configuration)?;
        let (mut speeds, mut stalled) = (BTreeMap::new(), 0);
        while !simulation.is_over() {
            if random.random_ratio(1, 100) {
                speeds.clear();
                simulation.reconfigure(random)?;
            }
            stalled = if simulation.act_at_random(&mut speeds, random) { 0 } else { stalled + 1 };
            simulation.hear()?;
            if stalled > PATIENCE {
                return Err(format!("deadlock under seed {seed}").into());
            }
        }
        for task in simulation.worker.measure().tasks {
            simulation.summary.counters += task.counters;
            simulation.summary.state = simulation.summary.state + task.gauges.state;
        }
        Ok(simulation.summary)
    }

    pub(crate) fn new(
        topology: Topology,
        registry: Arc<Registry>,
        configuration: Configuration,
    ) -> Result<Self> {
        let tasks = topology.components.iter().zip(&configuration.placements);
        let ownerships = tasks
            .map(|(component, placement)| {
                Ownership::even(if component.is_spout() { 1 } else { placement.executors })
            })
            .collect();
        let host = Arc::<FakeHost>::default();
        let assignment = Assignment { topology, configuration, ownerships, pace: None, threads: 1 };
        let worker = Worker::start(assignment, registry, host.clone())?;
        Ok(Self { worker, host, coordinator: None, finished: BTreeSet::new(), summary: Summary::default() })
    }

    pub(crate) fn is_over(&self) -> bool {
        self.coordinator.is_none() && self.worker.tasks.keys().all(|task| self.finished.contains(task))
    }

    pub(crate) fn begin_step(&mut self, component: ComponentId, after: Ownership) -> Result<()> {
        let step = Step { component, before: self.worker.ownerships[component.0].clone(), after };
        self.coordinator =
            Some(Coordinator::new(step.clone(), &self.worker.topology, &self.worker.ownerships));
        self.worker.obey(Order::Prepare(step))
    }

    /// Lets one task do one thing. Returns whether it did anything.
    pub(crate) fn act(&self, id: TaskId, action: impl FnOnce(&mut Task) -> Result<bool>) -> bool {
        self.worker.tasks[&id].task.lock().measured(action).unwrap_or(false)
    }

    pub(crate) fn channels(&self, id: TaskId) -> Vec<ChannelId> {
        match &self.worker.tasks[&id].task.lock().body {
            Body::Bolt(processor) => processor.channels(),
            Body::Spout(_) => Vec::new(),
        }
    }

    /// Does nimbus's part for the notices so far.
    pub(crate) fn hear(&mut self) -> Result<()> {
        let notices = std::mem::take(&mut *self.host.notices.lock());
        for notice in notices {
            match (notice, &mut self.coordinator) {
                (Notice::Failed(error), _) => return Err(error),
                (Notice::Finished(task), _) => drop(self.finished.insert(task)),
                (Notice::Step(task, report), Some(coordinator)) => {
                    let step = coordinator.step().clone();
                    match coordinator.on_report(task, report) {
                        Some(Next::Mark) => self.worker.obey(Order::Mark(step))?,
                        Some(Next::End(outcome)) => {
                            self.coordinator = None;
                            self.finished
                                .retain(|task| task.component != step.component || !step.retires(task.index));
                            self.summary.steps += 1;
                            self.summary.moved_bytes += outcome.moved_bytes;
                            self.worker.obey(Order::End(step))?;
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
    fn reconfigure(&mut self, random: &mut StdRng) -> Result<()> {
        let configuration = random_configuration(&self.worker.topology, random);
        let resizable = self.worker.topology.iter().filter(|(_, it)| !it.is_spout() && it.max_executors > 1);
        if let Some((id, _)) = resizable.choose(random).filter(|_| self.coordinator.is_none()) {
            let tasks = configuration.placements[id.0].executors;
            let after =
                match random.random() {
                    true => self.worker.ownerships[id.0].resized(tasks),
                    false => Ownership::new(tasks, |group| {
                        if group.index() == 0 { 0 } else { random.random_range(0..tasks) }
                    }),
                };
            self.begin_step(id, after)?;
        }
        self.worker.obey(Order::Tune(configuration))
    }

    fn act_at_random(
        &self,
        speeds: &mut BTreeMap<(TaskId, Option<usize>), f64>,
        random: &mut StdRng,
    ) -> bool {
        let waiting = self.host.spawned.lock().len();
        if waiting > 0 && random.random_ratio(1, 8) {
            let work = self.host.spawned.lock().swap_remove(random.random_range(0..waiting));
            work();
            return true;
        }
        let Some(&id) = self.worker.tasks.keys().choose(random) else { return false };
        // One choice more than there are channels, which stands for the mailbox.
        let channels = self.channels(id).len().max(1);
        let channel = Some(random.random_range(0..=channels)).filter(|at| *at < channels);
        let speed = *speeds
            .entry((id, channel))
            .or_insert_with(|| if random.random_ratio(1, 4) { 0.03 } else { 1.0 });
        random.random_bool(speed)
            && self.act(id, |task| {
                task.flush_if_due()?;
                if channel.is_some() { Ok(task.work(channel)? == Worked::Yes) } else { drain_commands(task) }
            })
    }
}

/// Obeys every waiting command. Returns whether one of them was part of a step.
fn drain_commands(task: &mut Task) -> Result<bool> {
    while task.obey()? {}
    Ok(!task.context.reports.is_empty())
}

fn random_configuration(topology: &Topology, random: &mut StdRng) -> Configuration {
    let place = |limit: usize| Placement {
        executors: random.random_range(1..=limit.min(MAX_TASKS)),
        fused: random.random(),
    };
    let placements = topology.components.iter().map(|component| component.max_executors).map(place).collect();
    let linger = Duration::from_millis(random.random_range(0..20));
    Configuration { placements, batching: Batching { rows: 1 << random.random_range(0..6), linger } }
}
