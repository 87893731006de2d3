//! One machine's share of a cluster: starts and watches workers, and carries messages between them
//! and the leader. It decides nothing, so its workers flow on while there is no leader.
//!
//! This file keeps in touch with the leader. `workers` obeys it, starting a `process` for each worker, and
//! `metrics` counts how those fare.

mod metrics;
pub(crate) mod process;
mod workers;

use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use isobar_coordination::wire::Connection;
use isobar_coordination::{Instruction, NimbusAddress, SupervisorEvent, SupervisorResources, ZooKeeper};
use isobar_dataflow::Error;

use crate::daemon::metrics::Metrics;
use crate::daemon::workers::{Departure, Event, Workers};
use crate::exchange::Network;

/// A leader that is out of reach is tried again this often.
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// A handle on the supervisor's thread.
#[derive(Clone)]
pub struct Supervisor {
    events: Sender<Event>,
    name: String,
    network: Network,
    metrics: Metrics,
}

/// What the thread that finds the leader waits for.
enum LeaderNews {
    /// ZooKeeper names this one.
    Leader(NimbusAddress),
    /// The connection of this term has broken, for this reason.
    Lost(u64, String),
    /// ZooKeeper will never name one.
    Never(Error),
}

impl Supervisor {
    /// Starts the thread, which offers this machine to each leader. It has no leader until [`attach`](Self::attach)
    /// or [`follow`](Self::follow) gives it one.
    pub fn start(offer: SupervisorResources, network: Network) -> Self {
        let (events, queue) = mpsc::channel();
        let handle = Self {
            events: events.clone(),
            name: offer.name.clone(),
            network: network.clone(),

            metrics: Metrics::new(),
        };
        let mut workers = Workers::new(offer, network, events, handle.metrics.clone());
        std::thread::spawn(move || {
            for event in queue {
                workers.handle(event);
            }
        });
        handle
    }

    /// How its workers have fared, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.metrics.render()
    }

    /// Whether it reaches the leader that it follows.
    pub fn is_connected(&self) -> bool {
        self.metrics.connected.get() > 0
    }

    /// Asks the leader to move all work away, and waits for that. Returns whether it was done in time.
    pub fn leave(&self, grace_period: Duration) -> bool {
        let (done, is_done) = mpsc::channel();
        let _ = self.events.send(Event::Leave(Departure { deadline: Instant::now() + grace_period, done }));
        is_done.recv_timeout(grace_period).is_ok()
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
        let (news, inbox) = mpsc::channel();
        let name = self.name.clone();
        let finder = news.clone();
        std::thread::spawn(move || {
            let on_leader = |leader: Option<NimbusAddress>| {
                if let Some(contact) = leader {
                    let _ = finder.send(LeaderNews::Leader(contact));
                }
            };
            let _ = finder.send(LeaderNews::Never(zookeeper.follow(Some(&name), on_leader)));
        });
        let mut leader = None;
        let mut connected = false;
        let mut term = 0;
        let mut last_warning = String::new();
        let mut warn = |trouble: String| {
            if std::mem::replace(&mut last_warning, trouble.clone()) != trouble {
                tracing::warn!("{trouble}");
            }
        };
        loop {
            for item in inbox.recv_timeout(RECONNECT_PAUSE).into_iter().chain(inbox.try_iter()) {
                match item {
                    LeaderNews::Leader(contact) => {
                        if leader.as_ref() != Some(&contact) {
                            connected = false;
                        }
                        leader = Some(contact);
                    }
                    LeaderNews::Lost(lost, why) if lost == term => {
                        connected = false;
                        let _ = self.events.send(Event::LeaderLost(term));
                        warn(format!("Out of touch with nimbus: {why}. The workers carry on."));
                    }
                    LeaderNews::Lost(..) => {}
                    LeaderNews::Never(error) => return error,
                }
            }
            if let Some(contact) = leader.as_ref().filter(|_| !connected) {
                term += 1;
                match self.connect(contact, term, news.clone()) {
                    Ok(()) => connected = true,
                    Err(why) => warn(format!("Nimbus is out of reach: {why}.")),
                }
            }
            self.metrics.connected.set(connected.into());
        }
    }

    /// Takes instructions from this leader from now on. `news` is told when the connection is lost.
    fn connect(&self, leader: &NimbusAddress, term: u64, news: Sender<LeaderNews>) -> Result<(), Error> {
        let connection = Connection::connect(&leader.control, &self.network.security, self.name.clone())
            .map_err(|why| Error::Unavailable(why.to_string()))?;
        let events = self.events.clone();
        let outbox = connection.start(move |instruction| match instruction {
            Ok(instruction) => drop(events.send(Event::Instruction(term, instruction))),
            Err(why) => drop(news.send(LeaderNews::Lost(term, why.to_string()))),
        });
        let _ = self.events.send(Event::Leader(term, Box::new(move |event| outbox.send(&event))));
        Ok(())
    }
}
