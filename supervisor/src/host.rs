//! Everything that a task needs from the world outside it. A real machine provides it, and so does the simulation.

use std::time::Duration;

use isobar_coordination::{Notice, Usage};
use isobar_dataflow::{Error, Moment, Result};
use isobar_operator_state::{Storage, Transit};
use isobar_protocol::{TaskId, WorkerId};

use crate::exchange::frame::Frame;

pub type Work = Box<dyn FnOnce() + Send>;

pub trait Host: Send + Sync {
    /// The job's clock.
    fn now(&self) -> Moment;
    /// The CPU time that the calling thread has used.
    fn thread_cpu(&self) -> Duration;
    /// What the whole process has used.
    fn usage(&self) -> Usage;
    /// Runs `work` some time, on some thread.
    fn spawn(&self, work: Work);
    /// Runs `work`, which may block, after all that was given here for the same task before it.
    fn background(&self, task: TaskId, work: Work);
    /// Tells nimbus.
    fn notify(&self, notice: Notice);
    /// Sends to another worker, without waiting.
    fn send(&self, to: WorkerId, frame: Frame);
    /// The store through which state moves between workers, if they have one in common.
    fn shared_store(&self) -> Option<&dyn Transit>;
    /// The place of the job's checkpoints.
    fn open_storage(&self, url: &str) -> Result<Storage>;
}

/// Turns a panic into a failure of the job, and takes the secrets out of any failure.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    Error::catching(work).map_err(Error::masked)
}
