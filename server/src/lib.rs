//! A nimbus with many jobs, on one machine or as the leader of a cluster.
//!
//! While it leads, it has a `term`: the `machines` that have reached it, and a `host` thread for each
//! `hosted` job. `jobs` is what users can ask of a term, `api` is the same over HTTP, and `listener` guards that.
//! The `dashboard` and the `metrics` show the jobs of a `backend`, and their `history`.

pub mod api;
mod backend;
mod dashboard;
mod external_jobs;
mod history;
mod host;
mod hosted;
mod jobs;
mod listener;
mod local;
mod logs;
mod metrics;
mod preview;
mod term;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use isobar_coordination::wire::{self, Connection};
use isobar_coordination::{Contact, Directory, Instruction, Security, SupervisorEvent, ZooKeeper};
use isobar_dataflow::{Error, Result};
use isobar_operator_state::{RedisAddress, Storage};
use isobar_security::Sandbox;
use parking_lot::Mutex;

use api::{Draft, Explanation, Script};
pub(crate) use backend::JobBackend;
pub use external_jobs::ExternalJobs;
pub(crate) use hosted::Hosted;
use isobar_nimbus::{Plan, Refusal};
pub use jobs::check_name;
pub use listener::HttpListener;
pub use local::LocalDashboard;
use term::Term;

/// An error says what is wrong with the script.
pub trait Planner: Send + Sync {
    /// Also gives any warnings.
    fn plan(&self, script: &Script) -> std::result::Result<(Plan, Vec<String>), String>;
    /// The job writes nothing, and prints each row that it would write as a line of JSON.
    fn plan_preview(&self, script: &Script) -> std::result::Result<Plan, String>;
    fn explain(&self, draft: &Draft) -> Explanation;
}

pub struct Config {
    /// Where every job's checkpoints and savepoints are.
    pub storage: Storage,
    pub store: Option<RedisAddress>,
    pub sandbox: Sandbox,
    pub planner: Box<dyn Planner>,
}

impl Config {
    /// The folders of the storage that nimbus uses.
    pub const CHECKPOINTS: &str = "checkpoints";
    pub const SAVEPOINTS: &str = "savepoints";
    pub const SAMPLES: &str = "samples";
}

pub struct Nimbus {
    config: Arc<Config>,
    term: Mutex<Option<Arc<Term>>>,
    /// Another nimbus, if ZooKeeper says that it leads.
    leader: Mutex<Option<Contact>>,
    /// Its own, if it is one of a cluster's.
    url: OnceLock<String>,
}

impl Nimbus {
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
        term.connect(|link| Box::new(attach(Box::new(move |bulletin| link.hear(Ok(bulletin))))));
        *self.term.lock() = Some(term.clone());
        term.open(1)
    }

    /// Takes supervisors' calls whenever this nimbus leads. Returns the address that was bound.
    pub fn listen_for_supervisors(
        self: &Arc<Self>,
        address: SocketAddr,
        security: &Security,
    ) -> Result<SocketAddr> {
        let nimbus = self.clone();
        let accept = move |_, connection: Connection| {
            if let Some(term) = nimbus.term.lock().clone() {
                term.connect(|link| {
                    let outbox = connection.start(move |bulletin| link.hear(bulletin));
                    Box::new(move |instruction| outbox.send(&instruction))
                });
            }
        };
        wire::listen(address, security, accept).map_err(Error::Final)
    }

    /// Stands by and leads in turn. Returns only if ZooKeeper will never take part.
    pub fn stand(self: &Arc<Self>, zookeeper: &ZooKeeper, contact: &Contact) -> Error {
        self.url.get_or_init(|| contact.url.clone());
        let (nimbus, follower, own) = (self.clone(), zookeeper.clone(), contact.clone());
        std::thread::spawn(move || {
            follower.follow(None, |leader| *nimbus.leader.lock() = leader.filter(|it| *it != own))
        });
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

    /// Leaves the jobs running, and lets a standby lead at once.
    pub fn step_down(&self) {
        let term = self.term.lock().take();
        term.into_iter().for_each(|term| term.abdicate());
    }

    /// Ends every job with a checkpoint, from which it goes on when the server starts again.
    pub fn suspend(&self) {
        let term = self.term.lock().take();
        term.into_iter().for_each(|term| term.suspend());
    }

    fn leading(&self) -> std::result::Result<Arc<Term>, Refusal> {
        let term = self.term.lock().clone().filter(|term| term.is_open());
        term.ok_or_else(|| Refusal::Unavailable("no nimbus leads now; is ZooKeeper running?".into()))
    }
}
