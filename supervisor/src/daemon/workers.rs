//! The supervisor's thread: it starts and kills workers as the leader says, and passes messages both ways.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::time::Instant;

use isobar_coordination::{Instruction, Launch, Notice, SupervisorEvent, SupervisorResources, WorkerKey};

use crate::daemon::metrics::Metrics;
use crate::daemon::process::WorkerProcess;
use crate::exchange::Network;

type ToLeader = Box<dyn Fn(SupervisorEvent) + Send>;

pub enum Event {
    /// Each leader has a term of its own, and only the latest is obeyed.
    Leader(u64, ToLeader),
    Instruction(u64, Instruction),
    Notice(WorkerKey, Notice),
    /// The leader of this term cannot be heard any more.
    LeaderLost(u64),
    Leave(Departure),
}

/// The supervisor must be gone by the deadline, and says on `done` when it can go.
pub struct Departure {
    pub deadline: Instant,
    pub done: Sender<()>,
}

pub struct Workers {
    offer: SupervisorResources,
    network: Network,
    events: Sender<Event>,
    metrics: Metrics,
    running: BTreeMap<WorkerKey, Running>,
    leader: Option<Leader>,
    departure: Option<Departure>,
}

struct Running {
    process: WorkerProcess,
    /// Where its peers reach it. Empty until it has said.
    address: String,
}

struct Leader {
    term: u64,
    send: ToLeader,
    /// Until it says farewell, a launch may be on its way.
    may_launch: bool,
}

impl Workers {
    /// The workers' notices go to `events`, from where they must come back to [`Workers::handle`].
    pub fn new(
        offer: SupervisorResources,
        network: Network,
        events: Sender<Event>,
        metrics: Metrics,
    ) -> Self {
        Self { offer, network, events, metrics, running: BTreeMap::new(), leader: None, departure: None }
    }

    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Leader(term, send) => {
                let workers = self.running.iter().map(|(key, worker)| (key.clone(), worker.address.clone()));
                send(SupervisorEvent::Hello(self.offer.clone(), workers.collect()));
                self.leader = Some(Leader { term, send, may_launch: true });
                self.announce_departure();
            }
            Event::Instruction(term, _) if self.leader.as_ref().is_none_or(|leader| leader.term != term) => {}
            Event::Instruction(_, Instruction::Launch(launch)) => self.launch(*launch),
            Event::Instruction(_, Instruction::Kill(key)) => self.end(&key),
            Event::Instruction(_, Instruction::Order(key, order)) => {
                if let Some(Running { process, .. }) = self.running.get(&key) {
                    process.order(order);
                }
            }
            Event::Instruction(_, Instruction::Refused(why)) => {
                tracing::warn!("Nimbus does not take this supervisor: {why}.");
            }
            Event::Instruction(_, Instruction::Farewell) => {
                if let Some(leader) = &mut self.leader {
                    leader.may_launch = false;
                }
            }
            Event::Notice(key, notice) => self.on_notice(key, notice),
            Event::LeaderLost(term) => drop(self.leader.take_if(|leader| leader.term == term)),
            Event::Leave(departure) => {
                self.departure = Some(departure);
                self.announce_departure();
            }
        }
        let is_idle = self.running.is_empty() && self.leader.as_ref().is_none_or(|leader| !leader.may_launch);
        if let Some(departure) = self.departure.as_ref().filter(|_| is_idle) {
            let _ = departure.done.send(());
        }
    }

    fn announce_departure(&self) {
        if let Some((leader, departure)) = self.leader.as_ref().zip(self.departure.as_ref()) {
            (leader.send)(SupervisorEvent::Leaving(
                departure.deadline.saturating_duration_since(Instant::now()),
            ));
        }
    }

    fn launch(&mut self, launch: Launch) {
        let key = launch.key.clone();
        let events = self.events.clone();
        let sender = key.clone();
        let on_notice = move |notice| drop(events.send(Event::Notice(sender.clone(), notice)));
        match WorkerProcess::start(launch, self.network.clone(), on_notice) {
            Ok(process) => {
                tracing::info!("Started worker {} of {} as process {}.", key.worker, key.job, process.id());
                self.metrics.started.inc();
                self.running.insert(key, Running { process, address: String::new() });
            }
            Err(error) => self.notify_leader(key, Notice::Lost(format!("it could not be started: {error}"))),
        }
    }

    fn on_notice(&mut self, key: WorkerKey, mut notice: Notice) {
        match (&mut notice, self.running.get_mut(&key)) {
            (Notice::Printed(_), _) => {}
            (_, None) => return,
            (Notice::Ready(address), Some(worker)) => worker.address.clone_from(address),
            (Notice::Measured(measurement), _) => self.metrics.observe(&key, measurement.usage),
            (Notice::Lost(why), Some(Running { process, .. })) => {
                *why = format!("{why}, and its process ended with {}", process.kill());
                tracing::warn!("Worker {} of {} is gone: {why}.", key.worker, key.job);
                self.metrics.lost.inc();
                self.end(&key);
            }
            _ => {}
        }
        self.notify_leader(key, notice);
    }

    fn end(&mut self, key: &WorkerKey) {
        self.running.remove(key);
        self.metrics.forget(key);
    }

    fn notify_leader(&self, key: WorkerKey, notice: Notice) {
        if let Some(leader) = &self.leader {
            (leader.send)(SupervisorEvent::Notice(key, notice));
        }
    }
}
