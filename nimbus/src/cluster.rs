//! All that a master needs of the world, so that a simulation can stand in for it.

use std::time::Duration;

use isobar_coordination::Order;
use isobar_dataflow::Result;
use isobar_optimizer::{Limits, Room};
use isobar_protocol::WorkerId;

use crate::Plan;

/// Where a worker runs.
#[derive(Clone, Debug)]
pub struct WorkerSlot {
    /// The name of the supervisor that started it.
    pub supervisor: String,
    /// The cores of that supervisor's machine, which all its workers share.
    pub cores: f64,
}

/// A worker that an earlier leader left running.
pub struct SurvivingWorker {
    /// The id that the earlier leader gave it.
    pub id: WorkerId,
    /// Where it runs.
    pub slot: WorkerSlot,
    /// Where its peers reach it, as `HOST:PORT`.
    pub address: String,
}

/// How much a line of a job's log matters.
#[derive(Clone, Copy)]
pub enum LogLevel {
    /// The job does what it should.
    Info,
    /// Something has gone wrong, whether or not the job recovers.
    Warning,
}

impl LogLevel {
    /// Writes the sentence to the process's log, at this level.
    pub fn log(self, sentence: &str) {
        match self {
            Self::Info => tracing::info!("{sentence}"),
            Self::Warning => tracing::warn!("{sentence}"),
        }
    }
}

/// The clock, the log and the workers, as one job's master sees them.
pub trait Cluster {
    /// The time since the Unix epoch. It never goes back.
    fn now(&self) -> Duration;
    /// A random number.
    fn nonce(&mut self) -> u64;
    /// Adds a line to the job's log.
    fn log(&mut self, level: LogLevel, sentence: &str);

    /// Fails if another nimbus leads, or may.
    fn check_leadership(&mut self) -> Result<()>;

    /// Lets the cluster know how many workers the job wants, and on which machines it must have one.
    fn request_slots(&mut self, _plan: &Plan) {}
    /// Lets a cluster that can grow know how many workers the job expects to want soon.
    fn foresee_workers(&mut self, _workers: Option<usize>) {}
    /// The resources that the job could have, beside the others.
    fn available(&self, limits: &Limits) -> Room;
    /// Whether a worker could be launched now, on the named supervisor or else on any.
    fn has_free_slot(&self, supervisor: Option<&str>) -> bool;
    /// Starts a worker, on the named supervisor or else on any. `None` if no slot is free there.
    fn launch(&mut self, worker: WorkerId, supervisor: Option<&str>) -> Option<WorkerSlot>;
    /// Sends an order without waiting. If the worker is gone, a notice says so later.
    fn order(&mut self, worker: WorkerId, order: Order);
    /// Ends a worker at once, and frees its slot.
    fn release(&mut self, worker: WorkerId);

    /// Lets the cluster know how many cores the worker could get, so that it avoids a machine with a noisy neighbour.
    fn note_cores(&mut self, _worker: WorkerId, _cores: f64) {}
    /// Whether the worker's tasks should go to another machine.
    fn must_leave(&self, worker: WorkerId) -> bool;
    /// Whether the worker's machine is about to go, so that there is no more time to wait for a place elsewhere.
    fn must_stop(&self, _worker: WorkerId) -> bool {
        false
    }
    /// The bytes of memory that the worker's machine can spare it.
    fn memory_limit(&self, worker: WorkerId) -> u64;
    /// Removes whatever the job has left in the state store.
    fn clear_state_store(&mut self);
}
