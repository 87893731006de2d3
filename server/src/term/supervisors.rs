//! The leader's dealings with its supervisors: it passes their notices on, drains them, and repacks them.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use isobar_coordination::wire::Disconnect;
use isobar_coordination::{Notice, RecordKind, SupervisorEvent, SupervisorResources, WorkerKey};
use isobar_nimbus::Refusal;
use isobar_nimbus::master::MasterEvent;
use isobar_nimbus::scheduling::{ConnectionId, Instruct, SupervisorState, SupervisorStatus};

use super::Term;
use crate::api::SupervisorReport;

/// At most one worker is moved for the sake of packing in this time.
const REPACK_INTERVAL: Duration = Duration::from_secs(60);
/// Nothing signals that a pin has changed, so a drain also looks again this often.
const DRAIN_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What one supervisor's messages are given to. It does not keep its term alive.
pub struct SupervisorConnection {
    term: Weak<Term>,
    id: ConnectionId,
    /// Whether the supervisor has this release's version of the wire.
    is_compatible: bool,
}

impl SupervisorConnection {
    /// Never waits for long, since it runs on the network's thread.
    pub fn on_event(&self, event: Result<SupervisorEvent, Disconnect>) {
        let Some(term) = self.term.upgrade() else { return };
        match event {
            Ok(SupervisorEvent::Hello(offer, workers)) => term.on_hello(self, offer, workers),

            Ok(SupervisorEvent::Leaving(time)) => {
                if let Some(supervisor) = term.pool.lock().note_leaving(self.id, time) {
                    tracing::info!("The supervisor {} is leaving.", supervisor.offer.name);
                }
            }
            Ok(SupervisorEvent::Notice(..)) if !self.is_compatible => {}
            Ok(SupervisorEvent::Notice(key, notice)) => {
                term.pool.lock().observe(&key, &notice);
                term.deliver(&key, notice);
            }
            Err(why) => term.on_disconnect(self.id, &why),
        }
    }
}

impl Term {
    /// `start` is given what receives the supervisor's messages, and returns what instructs it.
    pub fn connect(
        self: &Arc<Self>,
        is_compatible: bool,
        start: impl FnOnce(SupervisorConnection) -> Instruct,
    ) {
        let id = ConnectionId(self.next_connection.fetch_add(1, Ordering::Relaxed));
        // The lock comes first, so that the supervisor's hello waits until there is a way to answer it.
        let mut pool = self.pool.lock();
        pool.connect(id, start(SupervisorConnection { term: Arc::downgrade(self), id, is_compatible }));
    }

    fn on_hello(
        &self,
        connection: &SupervisorConnection,
        offer: SupervisorResources,
        workers: Vec<(WorkerKey, String)>,
    ) {
        let name = offer.name.clone();
        let mut pool = self.pool.lock();
        match pool.register(connection.id, offer, workers, connection.is_compatible) {
            true if connection.is_compatible => tracing::info!("The supervisor {name} has joined."),
            true => {
                tracing::warn!("The supervisor {name} is of another release, so it gets no work; upgrade it.")
            }
            false => {}
        }
        if self.is_open() {
            pool.kill_unclaimed();
        }
        self.pool_changed.notify_all();
    }

    fn on_disconnect(&self, connection: ConnectionId, why: &Disconnect) {
        let Some(supervisor) = self.pool.lock().disconnect(connection) else { return };
        match supervisor.status == SupervisorStatus::Leaving && supervisor.workers.is_empty() {
            true => tracing::info!("The supervisor {} has left.", supervisor.offer.name),
            false => tracing::warn!("The supervisor {} is gone: {why}.", supervisor.offer.name),
        }
        for key in supervisor.workers.keys() {
            self.deliver(key, Notice::Lost(format!("its supervisor is gone: {why}")));
        }
        self.pool_changed.notify_all();
    }

    fn deliver(&self, key: &WorkerKey, notice: Notice) {
        if let Some(preview) = self.previews.lock().get(&key.job) {
            return preview.on_notice(key.worker, notice);
        }
        if let Some(job) = self.jobs.lock().values().find(|job| job.id == key.job) {
            match notice {
                Notice::Printed(line) => job.log.lock().add(&line),
                notice => job.send(MasterEvent::Notice(key.worker, notice)),
            }
        }
    }

    /// In the order of their names.
    pub fn supervisors(&self) -> Vec<SupervisorReport> {
        let mut reports: Vec<_> = self.pool.lock().supervisors().map(report_of).collect();
        reports.sort_by(|a, b| a.name.cmp(&b.name));
        reports
    }

    /// Draining waits until the supervisor is empty, or what is left on it has nowhere to go.
    pub fn drain(&self, name: &str, drained: bool) -> Result<Vec<SupervisorReport>, Refusal> {
        let is_connected = self.supervisors().iter().any(|supervisor| supervisor.name == name);
        if !is_connected && !self.pool.lock().is_drained(name) {
            return Err(Refusal::Unknown(format!(
                "there is no supervisor {name:?}; `isobar supervisors` lists them"
            )));
        }
        if drained {
            self.directory.put(RecordKind::Drained, name, &[])?;
        } else {
            self.directory.remove(RecordKind::Drained, name)?;
        }
        self.pool.lock().set_drained(name, drained);
        self.wait_until_drained(name)?;
        Ok(self.supervisors())
    }

    /// Returns at once if the supervisor takes work.
    fn wait_until_drained(&self, name: &str) -> Result<(), Refusal> {
        loop {
            let mut pool = self.pool.lock();
            let can_move = |job: &String| {
                let takes_it =
                    |other: &SupervisorState| other.has_slot() || (other.is_active() && other.runs(job));
                !pool.pins_of(job).iter().any(|pin| pin == name) && pool.supervisors().any(takes_it)
            };
            let (moving, stuck): (Vec<_>, Vec<_>) = pool
                .supervisors()
                .filter(|supervisor| {
                    supervisor.offer.name == name && supervisor.status == SupervisorStatus::Drained
                })
                .flat_map(|supervisor| supervisor.workers.keys())
                .map(|key| key.job.clone())
                .partition(can_move);
            match (moving.is_empty(), stuck.is_empty()) {
                (true, true) => return Ok(()),
                (true, false) => {
                    return Err(Refusal::Conflict(format!(
                        "{name} takes no new work, but {} must stay there until there is a free slot elsewhere and no pin holds it",
                        stuck.join(", ")
                    )));
                }
                (false, _) => _ = self.pool_changed.wait_for(&mut pool, DRAIN_POLL_INTERVAL),
            }
        }
    }

    /// On a thread that lasts for as long as the term does.
    pub(super) fn start_repacking(self: &Arc<Self>) {
        let term = Arc::downgrade(self);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(REPACK_INTERVAL);
                let Some(term) = term.upgrade() else { return };
                term.pool.lock().repack();
            }
        });
    }
}

fn report_of(supervisor: &SupervisorState) -> SupervisorReport {
    SupervisorReport {
        drained: !supervisor.is_active(),
        status: supervisor.status,
        ..SupervisorReport::new(&supervisor.offer, supervisor.workers.len(), supervisor.load())
    }
}
