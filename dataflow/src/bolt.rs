//! What a bolt must do, and how the runtime holds one together with its state.

use isobar_operator_state::{KeyedState, State, Stored};
use serde::{Deserialize, Serialize};

use crate::{Batch, Result, Watermark};

/// A pure function from rows to rows.
pub trait Transform: Send + Sync + 'static {
    fn apply(&self, batch: Batch) -> Result<Batch>;
}

/// One task's share of a processing step.
///
/// Whatever affects later output must live in [`Context::state`]: the runtime moves keys between
/// tasks at any time, and does not tell the bolt.
pub trait Bolt: Send + 'static {
    /// What the bolt keeps for each key.
    type Entry: Stored;

    /// Under a fields grouping, `batch.keys` holds the key of each row.
    fn process(&mut self, batch: Batch, context: &mut Context<Self::Entry>) -> Result<()>;

    /// Called when the watermark has risen, or keys have arrived from another task.
    fn advance(&mut self, _context: &mut Context<Self::Entry>) -> Result<()> {
        Ok(())
    }

    /// The promise that the bolt can pass on, once it has advanced to `input`.
    fn output_watermark(&self, input: Watermark) -> Watermark {
        input
    }

    /// For a sink that shows its output only once a checkpoint covers it.
    fn on_event(&mut self, _event: Event, _context: &mut Context<Self::Entry>) -> Result<()> {
        Ok(())
    }
}

/// The stages of a two-phase commit.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The job starts from a checkpoint, perhaps an empty one. What that checkpoint covers must be
    /// committed, and what was written after it discarded.
    Recover(&'a Lineage),
    /// The state is about to be saved. With `closing`, all output so far must be ready to commit.
    Prepare { closing: bool },
    /// Every checkpoint prepared so far is complete.
    Commit,
}

/// Tells one component's output from all others, and from that of its own earlier runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// The same for as long as the component's state lives in one job.
    pub id: String,
    /// Rises with each recovery.
    pub epoch: u64,
}

/// Makes output durable. It runs off the executor, and the checkpoint waits for it.
pub type Flush = Box<dyn FnOnce() -> Result<()> + Send>;

pub struct Context<'a, V> {
    pub state: &'a mut KeyedState<V>,
    pub watermark: Watermark,
    pub effects: &'a mut Effects,
}

/// What one call to a bolt produced.
#[derive(Default)]
pub struct Effects {
    pub batches: Vec<Batch>,
    /// Rows dropped because their windows had closed.
    pub late_rows: u64,
    /// Rows that a sink wrote.
    pub written_rows: u64,
    pub flushes: Vec<Flush>,
}

impl Effects {
    pub fn emit(&mut self, batch: Batch) {
        if batch.rows > 0 {
            self.batches.push(batch);
        }
    }
}

/// A bolt and its state, with the entry type erased.
pub trait BoltInstance: Send {
    fn process(&mut self, batch: Batch, watermark: Watermark, effects: &mut Effects) -> Result<()>;
    fn advance(&mut self, watermark: Watermark, effects: &mut Effects) -> Result<()>;
    fn output_watermark(&self, input: Watermark) -> Watermark;
    fn on_event(&mut self, event: Event, watermark: Watermark, effects: &mut Effects) -> Result<()>;
    fn state(&mut self) -> &mut dyn State;
}

pub(crate) struct Instance<B: Bolt> {
    pub bolt: B,
    pub state: KeyedState<B::Entry>,
}

impl<B: Bolt> BoltInstance for Instance<B> {
    fn process(&mut self, batch: Batch, watermark: Watermark, effects: &mut Effects) -> Result<()> {
        self.bolt.process(batch, &mut Context { state: &mut self.state, watermark, effects })
    }

    fn advance(&mut self, watermark: Watermark, effects: &mut Effects) -> Result<()> {
        self.bolt.advance(&mut Context { state: &mut self.state, watermark, effects })
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        self.bolt.output_watermark(input)
    }

    fn on_event(&mut self, event: Event, watermark: Watermark, effects: &mut Effects) -> Result<()> {
        self.bolt.on_event(event, &mut Context { state: &mut self.state, watermark, effects })
    }

    fn state(&mut self) -> &mut dyn State {
        &mut self.state
    }
}

/// A transform as a bolt of its own, so that it can have its own executors.
pub(crate) struct Stateless<T>(pub T);

impl<T: Transform> Bolt for Stateless<T> {
    type Entry = ();

    fn process(&mut self, batch: Batch, context: &mut Context<()>) -> Result<()> {
        context.effects.emit(self.0.apply(batch)?);
        Ok(())
    }
}
