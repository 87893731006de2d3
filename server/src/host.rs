//! The thread of a server's job, and the cluster as its master sees it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use isobar_coordination::{Instruction, Launch, Order, WorkerKey, store_prefix};
use isobar_dataflow::{Error, Result};
use isobar_nimbus::master::driver::{Clock, Event, drive};
use isobar_nimbus::master::{Master, Setup};
use isobar_nimbus::scheduling::cluster::{Cluster, Level, Seat, Survivor};
use isobar_nimbus::scheduling::sharing::{self, Claim};
use isobar_nimbus::{JobState, Report};
use isobar_operator_state::{Redis, Transit};
use isobar_optimizer::{Limits, Room};
use isobar_protocol::WorkerId;

use crate::Config;
use crate::hosted::Hosted;
use crate::term::Term;

const RETRY: Duration = Duration::from_millis(500);

impl Hosted {
    /// The master hears `first` before it does anything.
    pub fn start(self: &Arc<Self>, term: &Arc<Term>, first: Option<Event>) {
        let (sender, events) = mpsc::channel();
        first.into_iter().for_each(|event| drop(sender.send(event)));
        self.connect(sender);
        self.show(&Report::new(&self.name));
        let survivors = term.machines.lock().claim_survivors(&self.id);
        let host = self.host(term);
        std::thread::spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| host.run(&events, survivors)));
            if let Err(error) = outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))) {
                host.term.machines.lock().kill_job(&host.job.id);
                let failed = Report {
                    state: JobState::Failed,
                    error: Some(error.to_string()),
                    ..host.job.report.lock().clone()
                };
                host.publish(&failed);
            }
        });
    }

    /// Runs its master on this thread.
    pub fn drive(self: &Arc<Self>, term: &Arc<Term>, mut master: Master, events: &Receiver<Event>) {
        let publisher = self.host(term);
        drive(&mut master, &mut self.host(term), events, |report| publisher.publish(report));
    }

    fn host(self: &Arc<Self>, term: &Arc<Term>) -> Host {
        Host { term: term.clone(), job: self.clone(), clock: Clock::start() }
    }
}

struct Host {
    term: Arc<Term>,
    job: Arc<Hosted>,
    clock: Clock,
}

impl Host {
    fn run(&self, events: &Receiver<Event>, survivors: Vec<Survivor>) -> Result<()> {
        let config = self.term.config.clone();
        let snapshot = loop {
            match self.job.latest(&config) {
                Err(Error::Unavailable(_)) if self.term.is_over() => return Ok(()),
                Err(Error::Unavailable(why)) => self.job.report.lock().error = Some(why),
                read => break read?,
            }
            std::thread::sleep(RETRY);
        };
        let (name, savepoints) = (self.job.name.clone(), Some(config.storage.folder(Config::SAVEPOINTS)));
        let setup = Setup {
            name,
            checkpoints: self.job.checkpoints(&config),
            keeps_state: true,
            savepoints,
            survivors,
        };
        self.job.drive(&self.term, Master::new(setup, snapshot), events);
        Ok(())
    }

    /// An end is shown only once it is on record, unless it is the server that is ending.
    fn publish(&self, report: &Report) {
        if report.state.is_over() {
            self.term.machines.lock().claims.remove(&self.job.id);
            while !self.term.is_over() && self.job.record(&self.term, Some(report.clone())).is_err() {
                std::thread::sleep(RETRY);
            }
            match &report.error {
                Some(error) => self.log(Level::Warning, &format!("The job has failed: {error}.")),
                None => self.log(Level::Info, &format!("The job has {}.", report.state)),
            }
        }
        self.job.show(report);
    }

    fn log(&self, level: Level, sentence: &str) {
        level.log(&format!("{}: {sentence}", self.job.name));
        self.job.log.lock().add(sentence);
    }

    fn key(&self, worker: WorkerId) -> WorkerKey {
        WorkerKey { job: self.job.id.clone(), worker }
    }
}

impl Cluster for Host {
    fn now(&self) -> Duration {
        self.clock.now()
    }

    fn nonce(&mut self) -> u64 {
        rand::random()
    }

    fn say(&mut self, level: Level, sentence: &str) {
        self.log(level, sentence);
    }

    fn check_lead(&mut self) -> Result<()> {
        self.job.record(&self.term, None)
    }

    fn ask_for(&mut self, wanted: usize, limits: &Limits) {
        let claim = Claim { priority: limits.priority, least: limits.min_workers, wanted };
        self.term.machines.lock().claims.insert(self.job.id.clone(), claim);
    }

    fn room(&self, limits: &Limits) -> Room {
        let machines = self.term.machines.lock();
        sharing::share(
            &Vec::from_iter(machines.rooms.values()),
            &machines.claims,
            &self.job.id,
            limits.priority,
        )
    }

    fn has_room(&self, supervisor: Option<&str>) -> bool {
        self.term.machines.lock().choose(&self.job.id, supervisor).is_some()
    }

    fn launch(&mut self, worker: WorkerId, supervisor: Option<&str>) -> Option<Seat> {
        let Config { sandbox, store, .. } = &*self.term.config;
        self.term.machines.lock().launch(
            Launch { key: self.key(worker), sandbox: sandbox.clone(), store: store.clone() },
            supervisor,
        )
    }

    fn order(&mut self, worker: WorkerId, order: Order) {
        self.term.machines.lock().instruct(&self.key(worker), Instruction::Order(self.key(worker), order));
    }

    fn release(&mut self, worker: WorkerId) {
        self.term.machines.lock().kill(&self.key(worker));
        self.term.machines_changed.notify_all();
    }

    fn must_leave(&self, worker: WorkerId) -> bool {
        let (machines, key) = (self.term.machines.lock(), self.key(worker));
        let is_evicted = machines.evicted.as_ref() == Some(&key) && machines.choose(&key.job, None).is_some();
        is_evicted || machines.room_of(&key).is_some_and(|(_, room)| room.drained)
    }

    fn memory_room(&self, worker: WorkerId) -> u64 {
        let key = self.key(worker);
        self.term.machines.lock().room_of(&key).map_or(u64::MAX, |(_, room)| room.memory_for(&key))
    }

    /// What a store that is down still holds expires by itself.
    fn sweep(&mut self) {
        if let Some(address) = self.term.config.store.as_ref().filter(|_| !self.term.is_over()) {
            let _ = Redis::new(address).and_then(|store| store.sweep(&store_prefix(&self.job.id)));
        }
    }
}
