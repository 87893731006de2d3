//! What a bolt must do. `instance` pairs one with its state, in the form that the runtime calls.

pub(crate) mod instance;

use std::time::Duration;

use isobar_operator_state::{KeyGroup, KeyedState, Stored, Table};
use serde::{Deserialize, Serialize};

use crate::{Batch, Converter, Effects, Gauge, Result, TaskInfo, Watermark};

/// A pure function from rows to rows.
pub trait Transform: Send + Sync + 'static {
    /// The same rows must always give the same result, since a batch that fails is tried again in parts.
    fn apply(&self, batch: Batch) -> Result<Batch>;
}

/// The partial step of a keyed bolt, which a sender runs so that fewer rows cross the exchange.
///
/// It keeps nothing between batches, so markers, barriers and watermarks need not wait for it.
pub trait Combiner: Send + 'static {
    /// Takes a batch with its keys. Gives one with one more column, in which a row may stand for several of its key.
    /// Gives `None` if that would save too few rows.
    fn combine(&self, batch: &Batch) -> Result<Option<Batch>>;
}

/// One task's share of a processing step.
///
/// Whatever affects later output must live in [`Context::state`]: the runtime moves keys between
/// tasks at any time, and does not tell the bolt.
pub trait Bolt: Send + 'static {
    /// What the bolt keeps for each key.
    type Entry: Stored;

    /// Whether its columns of text may come as [dictionaries](isobar_types::dictionary).
    const TAKES_DICTIONARIES: bool = false;

    /// Comes first, and must not wait. A bolt that starts subprocesses returns their gauge.
    fn open(&mut self, _task_info: TaskInfo) -> Result<Option<Gauge>> {
        Ok(None)
    }

    /// Does what the clock or another thread has made due. Returns how soon to call it again, unless woken.
    fn poll(&mut self, _context: &mut Context<Self::Entry>) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// Handles a batch from any input. Under a fields grouping, `batch.keys` holds the key of each row.
    fn process(&mut self, batch: Batch, context: &mut Context<Self::Entry>) -> Result<()>;

    /// Called when the watermark has risen, or keys have arrived from another task.
    fn advance(&mut self, _context: &mut Context<Self::Entry>) -> Result<()> {
        Ok(())
    }

    /// The promise that the bolt can pass on, once it has advanced to `input`.
    fn output_watermark(&self, input: Watermark) -> Watermark {
        input
    }

    /// For a bolt with work in flight, and a sink that shows its output only once a checkpoint covers it.
    fn on_event(&mut self, _event: Event, _context: &mut Context<Self::Entry>) -> Result<()> {
        Ok(())
    }

    /// Brings a key group's state, which another plan stored, into the form that this bolt keeps.
    fn convert(
        &mut self,
        _converter: &Converter,
        _group: KeyGroup,
        _state: &mut KeyedState<Self::Entry>,
    ) -> Result<()> {
        Ok(())
    }

    /// The rows that it has emitted for a key group and not taken back, if it can tell them from its state.
    fn list_rows(&self, _table: &mut Table<Self::Entry>) -> Result<Vec<Batch>> {
        Ok(Vec::new())
    }
}

/// The turning points of a task's life, among them the stages of a two-phase commit.
#[derive(Clone, Copy)]
pub enum Event {
    /// The job starts from a checkpoint, perhaps an empty one. What that checkpoint covers must be
    /// committed, and what was written after it discarded.
    Recover(OutputStatus),
    /// The state is about to be saved.
    Prepare {
        /// Whether all output so far must be ready to commit.
        closing: bool,
    },
    /// Every checkpoint prepared so far is complete.
    Commit,
    /// Every task of the job has committed them, so a sink may tell others that its output is there.
    Announce,
    /// The task has settled, and now gives some of its key groups away.
    HandOver,
    /// All work in flight must end now, and its output be emitted. The bolt may wait for that.
    /// This and [`Event::Close`] also come while a task owns no key group.
    Settle,
    /// The task has settled, and gets no more rows or polls.
    Close,
}

/// How a sink's output stands to a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutputStatus {
    /// All that the checkpoint covers is known to be out.
    #[default]
    Committed,
    /// Some of it may be still to commit.
    Pending,
    /// A later checkpoint, which cannot be read, had more.
    Superseded,
}

impl OutputStatus {
    /// Fails if going on would write rows to `place` twice.
    pub fn check(self, place: &str) -> Result<()> {
        if self != Self::Superseded {
            return Ok(());
        }
        Err(crate::Error::Final(format!(
            "{place} has output from after the last checkpoint that can be read, so going on would write it twice; \
             restore the newer checkpoint, or start the job afresh"
        )))
    }
}

/// What a bolt is lent for the length of one call.
pub struct Context<'a, V> {
    /// The entries of the key groups that the task owns now.
    pub state: &'a mut KeyedState<V>,
    /// How far all its inputs have come. It is [`Watermark::END`] once they have ended.
    pub watermark: Watermark,
    /// Takes the call's output.
    pub effects: &'a mut Effects,
}
