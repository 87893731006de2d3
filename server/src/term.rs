//! One term as leader: takes the jobs over, and carries messages between their masters and the supervisors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use isobar_coordination::{Directory, Notice, RecordKind, SupervisorEvent, WorkerKey};
use isobar_dataflow::Result;
use isobar_nimbus::master::Request;
use isobar_nimbus::master::driver::Event;
use isobar_nimbus::scheduling::machines::{Instruct, Machines};
use isobar_nimbus::scheduling::packing;
use parking_lot::{Condvar, Mutex};

use crate::Config;
use crate::hosted::{Hosted, Record};
use crate::preview::Rehearsal;

/// How long a new leader waits for the supervisors that are alive, whose workers it could then take over.
const ROLL_CALL: Duration = Duration::from_secs(3);
/// At most one worker is moved for the sake of packing in this time.
const REPACKING: Duration = Duration::from_secs(60);

pub struct Term {
    pub config: Arc<Config>,
    pub directory: Arc<dyn Directory>,
    pub machines: Mutex<Machines>,
    /// Signalled when a supervisor has come, or a worker has gone.
    pub machines_changed: Condvar,
    /// By name.
    pub jobs: Mutex<BTreeMap<String, Arc<Hosted>>>,
    /// By id.
    pub rehearsals: Mutex<BTreeMap<String, Rehearsal>>,
    /// Held while a job is added, replaced or removed.
    pub admission: Mutex<()>,
    open: AtomicBool,
    over: AtomicBool,
    next_link: AtomicU64,
}

/// What a supervisor's messages are given to.
pub struct Link(Weak<Term>, u64);

impl Link {
    /// Never waits for long, since it runs on the network's thread.
    pub fn hear(&self, bulletin: std::result::Result<SupervisorEvent, String>) {
        let Some(term) = self.0.upgrade() else { return };
        match bulletin {
            Ok(SupervisorEvent::Hello(offer, workers)) => {
                let (name, mut machines) = (offer.name.clone(), term.machines.lock());
                if machines.welcome(self.1, offer, workers) {
                    tracing::info!("The supervisor {name} has joined.");
                }
                if term.is_open() {
                    machines.kill_unclaimed();
                }
                term.machines_changed.notify_all();
            }
            Ok(SupervisorEvent::Notice(key, notice)) => {
                term.machines.lock().observe(&key, &notice);
                term.deliver(&key, notice);
            }
            Err(why) => {
                let Some(room) = term.machines.lock().lose(self.1) else { return };
                tracing::warn!("The supervisor {} is gone: {why}.", room.offer.name);
                room.workers.keys().for_each(|key| {
                    term.deliver(key, Notice::Lost(format!("its supervisor is gone: {why}")))
                });
                term.machines_changed.notify_all();
            }
        }
    }
}

impl Term {
    pub fn new(config: Arc<Config>, directory: Arc<dyn Directory>) -> Result<Arc<Self>> {
        let mut machines = Machines::default();
        directory.read(RecordKind::Drained)?.iter().for_each(|(name, _)| machines.set_drained(name, true));
        Ok(Arc::new(Self {
            config,
            directory,
            machines: machines.into(),
            machines_changed: Condvar::new(),
            jobs: Mutex::default(),
            rehearsals: Mutex::default(),
            admission: Mutex::default(),
            open: AtomicBool::new(false),
            over: AtomicBool::new(false),
            next_link: AtomicU64::new(0),
        }))
    }

    /// `start` is given what hears the supervisor, and returns what instructs it.
    pub fn connect(self: &Arc<Self>, start: impl FnOnce(Link) -> Instruct) {
        let (link, mut machines) = (self.next_link.fetch_add(1, Ordering::Relaxed), self.machines.lock());
        machines.links.insert(link, start(Link(Arc::downgrade(self), link)));
    }

    /// Waits a while for this many supervisors, and then starts a master for each job that has not ended.
    pub fn open(self: &Arc<Self>, supervisors: usize) -> Result<()> {
        let deadline = Instant::now() + ROLL_CALL;
        self.machines_changed.wait_while_until(
            &mut self.machines.lock(),
            |it| it.rooms.len() < supervisors,
            deadline,
        );
        for (name, bytes) in self.directory.read(RecordKind::Jobs)? {
            match Record::read(&bytes) {
                Ok(record) => Hosted::take_over(self, &name, record),
                Err(error) => tracing::error!(
                    "The record of the job {name} cannot be read, so it does not run: {error}."
                ),
            }
        }
        let mut machines = self.machines.lock();
        machines.kill_unclaimed();
        self.open.store(true, Ordering::SeqCst);

        let term = Arc::downgrade(self);
        std::thread::spawn(move || {
            let wake = || std::thread::sleep(REPACKING);
            std::iter::repeat_with(wake).map_while(|()| term.upgrade()).for_each(|term| term.repack());
        });
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.open.load(Ordering::SeqCst)
    }

    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::SeqCst)
    }

    pub fn abdicate(&self) {
        self.over.store(true, Ordering::SeqCst);
        self.jobs.lock().values().for_each(|job| job.send(Event::Abdicate));
        *self.machines.lock() = Machines::default();
        self.directory.resign();
    }

    pub fn suspend(&self) {
        self.over.store(true, Ordering::SeqCst);
        let (reply, replies) = mpsc::channel();
        self.jobs.lock().values().for_each(|job| job.send(Event::Ask(Request::Interrupt, reply.clone())));
        drop(reply);
        replies
            .into_iter()
            .filter_map(std::result::Result::err)
            .for_each(|refusal| tracing::warn!("{refusal}."));
    }

    fn deliver(&self, key: &WorkerKey, notice: Notice) {
        if let Some(rehearsal) = self.rehearsals.lock().get(&key.job) {
            return rehearsal.hear(key.worker, notice);
        }
        if let Some(job) = self.jobs.lock().values().find(|job| job.id == key.job) {
            match notice {
                Notice::Printed(line) => job.log.lock().add(&line),
                notice => job.send(Event::Notice(key.worker, notice)),
            }
        }
    }

    fn repack(&self) {
        let has_pins =
            |job: &&Arc<Hosted>| job.report.lock().components.iter().any(|it| it.pinned_to.is_some());
        let jobs: Vec<_> = self.jobs.lock().values().filter(has_pins).cloned().collect();
        let fixed = BTreeSet::from_iter(jobs.iter().map(|job| job.id.as_str()));
        let mut machines = self.machines.lock();
        machines.evicted = packing::worth_moving(&Vec::from_iter(machines.rooms.values().cloned()), &fixed);
    }
}
