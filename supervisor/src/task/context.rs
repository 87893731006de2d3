//! What a task's body works with, whether that is a spout's or a bolt's.

use std::sync::Arc;
use std::time::Duration;

use isobar_coordination::{Counters, Notice};
use isobar_dataflow::{Moment, Result};
use isobar_operator_state::{KeyGroups, Storage};
use isobar_protocol::{RowCounts, TaskId};
use parking_lot::Mutex;

use crate::exchange::router::Router;
use crate::host::{Host, guarded};
use crate::task::mailbox::Mailbox;
use crate::task::meter::Meter;
use crate::task::output::Output;

/// What a spout's task and a bolt's have in common.
pub struct TaskContext {
    pub id: TaskId,
    /// Its component's.
    pub name: String,
    /// The job's.
    pub key_groups: KeyGroups,
    pub host: Arc<dyn Host>,
    pub router: Arc<Router>,
    /// Where the job's checkpoints are, if it keeps any.
    pub storage: Option<Storage>,
    pub mailbox: Arc<Mailbox>,
    pub meter: Arc<Mutex<Meter>>,
    pub output: Output,
    /// What this turn has done so far.
    pub counters: Counters,
    /// The part of it that was no work, such as waiting for a subprocess to start.
    pub idle: Duration,
    /// For nimbus, at the end of the turn.
    pub notices: Vec<Notice>,
    /// The totals that go into checkpoints, and move with the task's state.
    pub counts: RowCounts,
}

impl TaskContext {
    /// Adds to both this turn's counters and the totals.
    pub fn count(&mut self, rows: RowCounts) {
        self.counters.rows += rows;
        self.counts += rows;
    }

    /// Runs `work` off the executors. Its failure is the job's.
    pub fn in_background(&self, work: impl FnOnce() -> Result<()> + Send + 'static) {
        let host = self.host.clone();
        let id = self.id;
        let fail = move |error| host.notify(Notice::TaskFailed(id, error));
        self.host.background(id, Box::new(move || guarded(work).unwrap_or_else(fail)));
    }
}

/// What came of asking a task's body to work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Worked {
    /// It did, and may have more.
    Yes,
    /// It has nothing to do until it is woken, or until the given time.
    No(Option<Moment>),
}
