//! All that a master needs of the world, so that a simulation can stand in for it.

use std::time::Duration;

use isobar_coordination::Order;
use isobar_dataflow::Result;
use isobar_optimizer::{Limits, Room};
use isobar_protocol::WorkerId;

/// Where a worker runs.
#[derive(Clone, Debug)]
pub struct Seat {
    pub supervisor: String,
    pub cores: usize,
}

/// A worker that an earlier leader left running, with its address.
pub type Survivor = (WorkerId, Seat, String);

#[derive(Clone, Copy)]
pub enum Level {
    Info,
    Warning,
}

impl Level {
    pub fn log(self, sentence: &str) {
        match self {
            Self::Info => tracing::info!("{sentence}"),
            Self::Warning => tracing::warn!("{sentence}"),
        }
    }
}

pub trait Cluster {
    /// Since the Unix epoch. It never goes back.
    fn now(&self) -> Duration;
    fn nonce(&mut self) -> u64;
    fn say(&mut self, level: Level, sentence: &str);

    /// Fails if another nimbus leads, or may.
    fn check_lead(&mut self) -> Result<()>;

    /// Lets other jobs know how many workers this one wants.
    fn ask_for(&mut self, _workers: usize, _limits: &Limits) {}
    /// What the job could have, beside the others.
    fn room(&self, limits: &Limits) -> Room;
    /// Whether a worker could be launched now, on the named supervisor or else on any.
    fn has_room(&self, supervisor: Option<&str>) -> bool;
    fn launch(&mut self, worker: WorkerId, supervisor: Option<&str>) -> Option<Seat>;
    fn order(&mut self, worker: WorkerId, order: Order);
    fn release(&mut self, worker: WorkerId);

    /// Whether the worker's tasks should go to another machine.
    fn must_leave(&self, worker: WorkerId) -> bool;
    /// The memory that the worker's machine can spare it.
    fn memory_room(&self, worker: WorkerId) -> u64;
    /// Removes whatever the job has left in the state store.
    fn sweep(&mut self);
}
