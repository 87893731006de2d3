//! A server's process, which leads alone for good, or stands by and leads in turn with others.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use isobar_coordination::wire::{self, Caller, Connection};
use isobar_coordination::{Directory, Instruction, NimbusAddress, Security, SupervisorEvent, ZooKeeper};
use isobar_dataflow::{Error, Result};
use isobar_nimbus::Refusal;
use parking_lot::Mutex;

use crate::config::Config;
use crate::term::Term;

/// A server of many jobs. It runs them only while it leads.
pub struct Nimbus {
    config: Arc<Config>,
    /// While it leads, or is taking over.
    term: Mutex<Option<Arc<Term>>>,
    /// Another nimbus, if ZooKeeper says that it leads.
    leader: Mutex<Option<NimbusAddress>>,
    /// Its own, if it is one of a cluster's.
    url: OnceLock<String>,
}

impl Nimbus {
    /// One that does not lead yet.
    pub fn new(config: Config) -> Arc<Self> {
        Arc::new(Self {
            config: config.into(),
            term: Mutex::default(),
            leader: Mutex::default(),
            url: OnceLock::new(),
        })
    }

    /// Leads for good, with one supervisor in this process, which `attach` connects.
    pub fn lead_alone<I: Fn(Instruction) + Send + 'static>(
        &self,
        directory: impl Directory + 'static,
        attach: impl FnOnce(Box<dyn Fn(SupervisorEvent) + Send>) -> I,
    ) -> Result<()> {
        let term = Term::new(self.config.clone(), Arc::new(directory))?;
        term.connect(true, |connection| {
            Box::new(attach(Box::new(move |event| connection.on_event(Ok(event)))))
        });
        *self.term.lock() = Some(term.clone());
        term.open(1)
    }

    /// Takes supervisors' connections whenever this nimbus leads. Returns the address that was bound.
    pub fn listen_for_supervisors(
        self: &Arc<Self>,
        address: SocketAddr,
        security: &Security,
    ) -> Result<SocketAddr> {
        let nimbus = self.clone();
        let accept = move |caller: Caller, socket: Connection| {
            if let Some(term) = nimbus.term.lock().clone() {
                term.connect(caller.is_compatible, |connection| {
                    let outbox = socket.start(move |event| connection.on_event(event));
                    Box::new(move |instruction| outbox.send(&instruction))
                });
            }
        };
        wire::listen(address, security, accept).map_err(|error| Error::Final(error.to_string()))
    }

    /// Stands by and leads in turn. Returns only if ZooKeeper will never take part.
    pub fn run_for_leader(self: &Arc<Self>, zookeeper: &ZooKeeper, contact: &NimbusAddress) -> Error {
        self.url.get_or_init(|| contact.url.clone());
        self.follow_leader(zookeeper.clone(), contact.clone());
        loop {
            let leadership = match zookeeper.lead(contact) {
                Ok(leadership) => Arc::new(leadership),
                Err(error) => return error,
            };
            tracing::info!("This nimbus leads.");
            let led = Term::new(self.config.clone(), leadership.clone()).and_then(|term| {
                *self.term.lock() = Some(term.clone());
                term.open(leadership.members()?.len())
            });
            match &led {
                Ok(()) => leadership.wait_for_end(),
                Err(error) => tracing::warn!("{error}."),
            }
            self.step_down();
            tracing::warn!("This nimbus no longer leads.");
            if let Err(error @ Error::Final(_)) = led {
                return error;
            }
        }
    }

    /// Keeps track of which other nimbus leads, on a thread of its own.
    fn follow_leader(self: &Arc<Self>, zookeeper: ZooKeeper, own: NimbusAddress) {
        let nimbus = self.clone();
        std::thread::spawn(move || {
            zookeeper.follow(None, |leader| *nimbus.leader.lock() = leader.filter(|leader| *leader != own))
        });
    }

    /// Steps down. If the next leader is of another release, the jobs first stop at a checkpoint for it to go on from.
    pub fn hand_over(&self) {
        let term = self.term.lock().clone();
        match term {
            Some(term) if term.is_successor_compatible() => term.archive(true),
            Some(term) => {
                tracing::info!("The next leader is of another release, so the jobs stop at a checkpoint.");
                term.suspend();
            }
            None => {}
        }
        self.step_down();
    }

    /// Leaves the jobs running, and lets a standby lead at once.
    fn step_down(&self) {
        let term = self.term.lock().take();
        if let Some(term) = term {
            term.step_down();
        }
    }

    /// Ends every job with a checkpoint, from which it goes on when the server starts again.
    pub fn suspend(&self) {
        let term = self.term.lock().take();
        if let Some(term) = term {
            term.suspend();
        }
    }

    /// Its own URL, if it is one of a cluster's.
    pub(crate) fn url(&self) -> Option<&String> {
        self.url.get()
    }

    /// The leader's URL, while this one stands by.
    pub(crate) fn other_leader(&self) -> Option<String> {
        if self.leading().is_ok() {
            return None;
        }
        self.leader.lock().as_ref().map(|leader| leader.url.clone())
    }

    /// Its term, once that has taken the jobs over.
    pub(crate) fn leading(&self) -> std::result::Result<Arc<Term>, Refusal> {
        let term = self.term.lock().clone().filter(|term| term.is_open());
        term.ok_or_else(|| Refusal::Unavailable("no nimbus leads now; is ZooKeeper running?".into()))
    }
}
