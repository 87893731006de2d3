//! One machine's share of a cluster: starts and watches workers, and carries messages between them
//! and the leader. It decides nothing, so its workers flow on while there is no leader.

pub(crate) mod metrics;
pub(crate) mod process;

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use isobar_coordination::wire::Connection;
use isobar_coordination::{
    Contact, Instruction, Launch, Notice, Offer, SupervisorEvent, WorkerKey, ZooKeeper,
};
use isobar_dataflow::Error;

use crate::daemon::metrics::Metrics;
use crate::daemon::process::WorkerProcess;
use crate::exchange::Network;

const REDIAL: Duration = Duration::from_millis(200);

type Tell = Box<dyn Fn(SupervisorEvent) + Send>;

/// A handle on the supervisor's thread.
#[derive(Clone)]
pub struct Supervisor {
    events: Sender<Event>,
    name: String,
    network: Network,
    metrics: Metrics,
}

enum Event {
    /// Each leader has a term of its own, and only the latest is obeyed.
    Leader(u64, Tell),
    Instruction(u64, Instruction),
    Notice(WorkerKey, Notice),
}

/// What the thread that finds the leader waits for.
enum Finding {
    Leader(Contact),
    Lost(u64, String),
    Never(Error),
}

impl Supervisor {
    pub fn start(offer: Offer, network: Network) -> Self {
        let (events, queue) = mpsc::channel();
        let handle = Self {
            events: events.clone(),
            name: offer.name.clone(),
            network: network.clone(),
            metrics: Metrics::new(),
        };
        let mut machine = Workers {
            offer,
            network,
            events,
            metrics: handle.metrics.clone(),
            running: BTreeMap::new(),
            leader: None,
        };
        std::thread::spawn(move || queue.into_iter().for_each(|event| machine.handle(event)));
        handle
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.metrics.render()
    }

    /// Whether it reaches the leader that it follows.
    pub fn is_connected(&self) -> bool {
        self.metrics.connected.get() > 0
    }

    /// Serves a nimbus in this process. Returns the way to instruct the supervisor.
    pub fn attach(
        &self,
        tell: impl Fn(SupervisorEvent) + Send + 'static,
    ) -> impl Fn(Instruction) + Send + Sync + 'static {
        let events = self.events.clone();
        let _ = events.send(Event::Leader(0, Box::new(tell)));
        move |instruction| drop(events.send(Event::Instruction(0, instruction)))
    }

    /// Serves whichever nimbus leads. Returns only if ZooKeeper will never say.
    pub fn follow(&self, zookeeper: ZooKeeper) -> Error {
        let (findings, found) = mpsc::channel();
        let (name, finder) = (self.name.clone(), findings.clone());
        std::thread::spawn(move || {
            let tell = |leader: Option<Contact>| {
                leader.into_iter().for_each(|it| drop(finder.send(Finding::Leader(it))))
            };
            let _ = finder.send(Finding::Never(zookeeper.follow(Some(&name), tell)));
        });
        let (mut leader, mut connected, mut term, mut told) = (None, false, 0, String::new());
        let mut warn = |trouble: String| {
            if std::mem::replace(&mut told, trouble.clone()) != trouble {
                tracing::warn!("{trouble}");
            }
        };
        loop {
            for finding in found.recv_timeout(REDIAL).into_iter().chain(found.try_iter()) {
                match finding {
                    Finding::Leader(contact) => connected &= leader.replace(contact.clone()) == Some(contact),
                    Finding::Lost(lost, why) if lost == term => {
                        connected = false;
                        warn(format!("Out of touch with nimbus: {why}. The workers carry on."));
                    }
                    Finding::Lost(..) => {}
                    Finding::Never(error) => return error,
                }
            }
            if let Some(contact) = leader.as_ref().filter(|_| !connected) {
                term += 1;
                match self.accuracy_value(contact, term, findings.clone()) {
                    Ok(()) => connected = true,
                    Err(why) => warn(format!("Nimbus is out of reach: {why}.")),
                }
            }
            self.metrics.connected.set(connected.into());
        }
    }

    fn accuracy_value(&self, leader: &Contact, term: u64, findings: Sender<Finding>) -> Result<(), String> {
        let connection =
            Connection::accuracy_value(&leader.control, &self.network.security, self.name.clone())
                .map_err(|error| error.to_string())?;
        let events = self.events.clone();
        let outbox = connection.start(move |instruction| match instruction {
            Ok(instruction) => drop(events.send(Event::Instruction(term, instruction))),
            Err(why) => drop(findings.send(Finding::Lost(term, why.to_string()))),
        });
        let _ = self.events.send(Event::Leader(term, Box::new(move |bulletin| outbox.send(&bulletin))));
        Ok(())
    }
}

struct Workers {
    offer: Offer,
    network: Network,
    events: Sender<Event>,
    metrics: Metrics,
    /// With the address of each, once it has given one.
    running: BTreeMap<WorkerKey, (WorkerProcess, String)>,
    leader: Option<(u64, Tell)>,
}

impl Workers {
    fn handle(&mut self, event: Event) {
        match event {
            Event::Leader(term, tell) => {
                let workers = self.running.iter().map(|(key, (_, address))| (key.clone(), address.clone()));
                tell(SupervisorEvent::Hello(self.offer.clone(), workers.collect()));
                self.leader = Some((term, tell));
            }
            Event::Instruction(term, _)
                if self.leader.as_ref().is_none_or(|(current, _)| *current != term) => {}
            Event::Instruction(_, Instruction::Launch(launch)) => self.launch(*launch),
            Event::Instruction(_, Instruction::Kill(key)) => self.end(&key),
            Event::Instruction(_, Instruction::Order(key, order)) => {
                if let Some((process, _)) = self.running.get(&key) {
                    process.order(order);
                }
            }
            Event::Instruction(_, Instruction::Refused(why)) => {
                tracing::warn!("Nimbus does not take this supervisor: {why}.");
            }
            Event::Notice(key, notice) => self.pass_on(key, notice),
        }
    }

    fn launch(&mut self, launch: Launch) {
        let (key, events) = (launch.key.clone(), self.events.clone());
        let name = key.clone();
        let hear = move |notice| drop(events.send(Event::Notice(name.clone(), notice)));
        match WorkerProcess::start(launch, self.network.clone(), hear) {
            Ok(process) => {
                tracing::info!("Started worker {} of {} as process {}.", key.worker, key.job, process.id());
                self.metrics.started.inc();
                self.running.insert(key, (process, String::new()));
            }
            Err(error) => self.tell(key, Notice::Lost(format!("it could not be started: {error}"))),
        }
    }

    fn pass_on(&mut self, key: WorkerKey, mut notice: Notice) {
        match (&mut notice, self.running.get_mut(&key)) {
            (Notice::Printed(_), _) => {}
            (_, None) => return,
            (Notice::Ready(address), Some((_, known))) => known.clone_from(address),
            (Notice::Measured(measurement), _) => self.metrics.observe(&key, measurement.usage),
            (Notice::Lost(why), Some((process, _))) => {
                *why = format!("{why}, and its process ended with {}", process.kill());
                tracing::warn!("Worker {} of {} is gone: {why}.", key.worker, key.job);
                self.metrics.lost.inc();
                self.end(&key);
            }
            _ => {}
        }
        self.tell(key, notice);
    }

    fn end(&mut self, key: &WorkerKey) {
        self.running.remove(key);
        self.metrics.forget(key);
    }

    fn tell(&self, key: WorkerKey, notice: Notice) {
        if let Some((_, tell)) = &self.leader {
            tell(SupervisorEvent::Notice(key, notice));
        }
    }
}
