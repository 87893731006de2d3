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
use crate::master::driver::{Clock, Event, drive};
use crate::master::{Master, Request, Setup};
use crate::scheduling::MEMORY_SHARE;
use crate::scheduling::cluster::{Cluster, Level, Seat};
use crate::{Plan, Refusal, Report};

/// What reports call the worker's supervisor, of which there is none.
pub const SUPERVISOR: &str = "this process";

/// Where a job keeps its checkpoints, and what it may do to those that it finds there.
pub struct Persistence {
    pub storage: Storage,
    /// Is read only if the storage is empty.
    pub savepoint: Option<Storage>,
    pub drop_state: bool,
}

pub type Notify = Box<dyn Fn(Notice) + Send + Sync>;

pub struct Machine {
    pub cores: usize,
    pub memory_bytes: u64,
    /// Starts a worker on another thread.
    pub start_worker: Box<dyn Fn(WorkerKey, Receiver<Order>, Notify)>,
}

/// Follows a local job, as a dashboard does.
pub trait Observer {
    /// Gives it the way to make requests of the job.
    fn connect(&self, events: Sender<Event>);

    /// Takes each fresh report.
    fn show(&self, report: &Report);

    /// Takes each sentence that the job's master says.
    fn log(&self, sentence: &str);
}

pub struct LocalJob {
    observer: Option<Arc<dyn Observer>>,
    master: Master,
    events: (Sender<Event>, Receiver<Event>),
}

impl LocalJob {
    /// Takes the storage over from any older copy of the job.
    pub fn new(
        name: &str,
        plan: &Plan,
        persistence: Option<Persistence>,
    ) -> std::result::Result<Self, Refusal> {
        let keeps_state = persistence.is_some();
        let nowhere = || Persistence { storage: Storage::in_memory(), savepoint: None, drop_state: false };
        let Persistence { storage, savepoint, drop_state } = persistence.unwrap_or_else(nowhere);
        let mut checkpoints = Checkpoints::new(storage);
        let (mut job, _) = checkpoints.prepare(plan, savepoint.as_ref(), drop_state)?;
        (job.plan.job.workers, job.plan.pins) = (1, Default::default());
        match (job.taken, checkpoints.storage.url()) {
            (CheckpointId::NONE, _) => {}
            (_, url) if job.has_read_everything() => {
                tracing::warn!("The job in {url} has read all its input; remove that to run it again.")
            }
            (number, url) => tracing::info!("Going on from checkpoint {number} in {url}."),
        }
        let setup = Setup {
            name: name.to_owned(),
            checkpoints,
            keeps_state,
            savepoints: None,
            survivors: Vec::new(),
        };
        Ok(Self { master: Master::new(setup, job), events: mpsc::channel(), observer: None })
    }

    /// The same job, with an observer if one is given.
    pub fn observed_by(self, observer: Option<impl Observer + 'static>) -> Self {
        let Some(observer) = observer else { return self };
        observer.connect(self.events.0.clone());
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// What stops the job with a last checkpoint, or at once if it is called again.
    pub fn interrupter(&self) -> impl Fn() + Send + use<> {
        let events = self.events.0.clone();
        move || drop(events.send(Event::Ask(Request::Interrupt, mpsc::channel().0)))
    }

    /// Shows `watch` each fresh report.
    pub fn run(mut self, machine: Machine, mut watch: impl FnMut(&Report)) -> Report {
        let (events, observer) = (self.events.0, self.observer.clone());
        let mut cluster = ThisProcess { machine, clock: Clock::start(), events, orders: None, observer };
        drive(&mut self.master, &mut cluster, &self.events.1, |report| {
            self.observer.iter().for_each(|job| job.show(report));
            watch(report);
        });
        self.master.report().clone()
    }
}

struct ThisProcess {
    machine: Machine,
    clock: Clock,
    events: Sender<Event>,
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

    fn say(&mut self, level: Level, sentence: &str) {
        level.log(sentence);
        self.observer.iter().for_each(|job| job.log(sentence));
    }

    fn check_lead(&mut self) -> Result<()> {
        Ok(())
    }

    fn room(&self, _: &Limits) -> Room {
        Room::alone(self.machine.cores, self.machine.memory_bytes)
    }

    fn has_room(&self, _: Option<&str>) -> bool {
        self.orders.is_none()
    }

    fn launch(&mut self, worker: WorkerId, _: Option<&str>) -> Option<Seat> {
        let ((orderer, orders), events) = (mpsc::channel(), self.events.clone());
        let notify = Box::new(move |notice| drop(events.send(Event::Notice(worker, notice))));
        (self.machine.start_worker)(WorkerKey { job: String::new(), worker }, orders, notify);
        self.orders = Some(orderer);
        Some(Seat { supervisor: SUPERVISOR.into(), cores: self.machine.cores })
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

    fn memory_room(&self, _: WorkerId) -> u64 {
        (self.machine.memory_bytes as f64 * MEMORY_SHARE) as u64
    }

    fn sweep(&mut self) {}
}
