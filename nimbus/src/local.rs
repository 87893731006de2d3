//! One job whose only worker is in this process.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use isobar_coordination::{Notice, Order, WorkerKey};
use isobar_dataflow::{CheckpointId, Result};
use isobar_operator_state::Storage;
use isobar_optimizer::{Limits, Room};
use isobar_protocol::WorkerId;

use crate::checkpoints::Checkpoints;
use crate::cluster::{Cluster, LogLevel, WorkerSlot};
use crate::master::{Clock, Master, MasterEvent, MasterSetup, Request, drive};
use crate::scheduling::MEMORY_SHARE;
use crate::{Plan, Refusal, Report};

/// What reports call the worker's supervisor, of which there is none.
pub const SUPERVISOR: &str = "this process";

/// Where a job keeps its checkpoints, and what it may do to those that it finds there.
pub struct Persistence {
    /// Where the checkpoints go. The job goes on from the latest one that is there.
    pub storage: Storage,
    /// A savepoint to start from, which is read only if the storage is empty.
    pub savepoint: Option<Storage>,
    /// Whether state that the plan has no use for may be lost.
    pub drop_state: bool,
}

/// How a worker in this process sends its notices to the master.
pub type Notify = Box<dyn Fn(Notice) + Send + Sync>;

/// The machine that this process is on.
pub struct Machine {
    /// The cores that the job may use.
    pub cores: f64,
    /// The memory that the process may use, of which the worker is allowed most.
    pub memory_bytes: u64,
    /// Starts a worker on another thread.
    pub start_worker: Box<dyn Fn(WorkerKey, Receiver<Order>, Notify)>,
}

/// Follows a local job, as a dashboard does.
pub trait Observer {
    /// Gives it the way to make requests of the job.
    fn connect(&self, events: Sender<MasterEvent>);

    /// Takes each fresh report.
    fn show(&self, report: &Report);

    /// Takes each sentence of the job's log.
    fn log(&self, sentence: &str);
}

/// A job that has claimed its checkpoints, and is ready to run on the calling thread.
pub struct LocalJob {
    observer: Option<Arc<dyn Observer>>,
    master: Master,
    sender: Sender<MasterEvent>,
    events: Receiver<MasterEvent>,
}

impl LocalJob {
    /// Takes the storage over from any older copy of the job.
    pub fn new(
        name: &str,
        plan: &Plan,
        persistence: Option<Persistence>,
    ) -> std::result::Result<Self, Refusal> {
        let keeps_state = persistence.is_some();
        let in_memory = || Persistence { storage: Storage::in_memory(), savepoint: None, drop_state: false };
        let Persistence { storage, savepoint, drop_state } = persistence.unwrap_or_else(in_memory);
        let mut checkpoints = Checkpoints::new(storage);
        let (mut job, changes) = checkpoints.prepare(plan, savepoint.as_ref(), drop_state)?;
        for caveat in changes.iter().flat_map(|changes| &changes.caveats) {
            tracing::warn!("{caveat}");
        }
        job.plan.job.workers = 1;
        job.plan.pins.clear();
        match (job.taken, checkpoints.url()) {
            (CheckpointId::NONE, _) => {}
            (_, url) if job.has_read_everything() => {
                tracing::warn!("The job in {url} has read all its input; remove that to run it again.")
            }
            (number, url) => tracing::info!("Going on from checkpoint {number} in {url}."),
        }
        let setup = MasterSetup {
            name: name.to_owned(),
            checkpoints,
            keeps_state,
            savepoints: None,
            survivors: Vec::new(),
        };
        let (sender, events) = mpsc::channel();
        Ok(Self { master: Master::new(setup, job), sender, events, observer: None })
    }

    /// The same job, with an observer if one is given.
    pub fn observed_by(self, observer: Option<impl Observer + 'static>) -> Self {
        let Some(observer) = observer else { return self };
        observer.connect(self.sender.clone());
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// What stops the job with a last checkpoint, or at once if it is called again.
    pub fn interrupter(&self) -> impl Fn() + Send + use<> {
        let events = self.sender.clone();
        move || drop(events.send(MasterEvent::unanswered(Request::Interrupt)))
    }

    /// Runs the job to its end, and returns its last report. `watch` is shown each fresh report on the way.
    pub fn run(mut self, machine: Machine, mut watch: impl FnMut(&Report)) -> Report {
        let mut cluster = ThisProcess {
            machine,
            clock: Clock::start(),
            events: self.sender,
            orders: None,
            observer: self.observer.clone(),
        };
        drive(&mut self.master, &mut cluster, &self.events, |report| {
            if let Some(observer) = &self.observer {
                observer.show(report);
            }
            watch(report);
        });
        self.master.report().clone()
    }
}

/// A cluster of one slot.
struct ThisProcess {
    machine: Machine,
    clock: Clock,
    events: Sender<MasterEvent>,
    orders: Option<Sender<Order>>,
    observer: Option<Arc<dyn Observer>>,
}

impl Cluster for ThisProcess {
    fn now(&self) -> Duration {
        self.clock.now()
    }

    fn nonce(&mut self) -> u64 {
        rand::random()
    }

    fn log(&mut self, level: LogLevel, sentence: &str) {
        level.log(sentence);
        if let Some(observer) = &self.observer {
            observer.log(sentence);
        }
    }

    fn check_leadership(&mut self) -> Result<()> {
        Ok(())
    }

    fn available(&self, _: &Limits) -> Room {
        Room::alone(self.machine.cores, self.machine.memory_bytes)
    }

    fn has_free_slot(&self, _: Option<&str>) -> bool {
        self.orders.is_none()
    }

    fn launch(&mut self, worker: WorkerId, _: Option<&str>) -> Option<WorkerSlot> {
        let (sender, orders) = mpsc::channel();
        let events = self.events.clone();
        let notify = Box::new(move |notice| drop(events.send(MasterEvent::Notice(worker, notice))));
        (self.machine.start_worker)(WorkerKey { job: String::new(), worker }, orders, notify);
        self.orders = Some(sender);
        Some(WorkerSlot { supervisor: SUPERVISOR.into(), cores: self.machine.cores })
    }

    fn order(&mut self, _: WorkerId, order: Order) {
        if let Some(orders) = &self.orders {
            let _ = orders.send(order);
        }
    }

    fn release(&mut self, _: WorkerId) {
        self.orders = None;
    }

    fn must_leave(&self, _: WorkerId) -> bool {
        false
    }

    fn memory_limit(&self, _: WorkerId) -> u64 {
        (self.machine.memory_bytes as f64 * MEMORY_SHARE) as u64
    }

    fn clear_state_store(&mut self) {}
}
