//! What a bolt must do, and how the runtime holds one together with its state.

use std::time::Duration;

use isobar_operator_state::{KeyedState, State, Stored};
use serde::{Deserialize, Serialize};

use crate::{Batch, Due, Gauge, Receipt, Reject, Result, Site, Watermark};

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

    /// Comes first, and must not wait. A bolt that starts subprocesses returns their gauge.
    fn open(&mut self, _site: Site) -> Result<Option<Gauge>> {
        Ok(None)
    }

    /// Does what the clock or another thread has made due. Returns how soon to call it again, unless woken.
    fn poll(&mut self, _context: &mut Context<Self::Entry>) -> Result<Option<Duration>> {
        Ok(None)
    }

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

    /// For a bolt with work in flight, and a sink that shows its output only once a checkpoint covers it.
    fn on_event(&mut self, _event: Event, _context: &mut Context<Self::Entry>) -> Result<()> {
        Ok(())
    }
}

/// The turning points of a task's life, among them the stages of a two-phase commit.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The job starts from a checkpoint, perhaps an empty one. What that checkpoint covers must be
    /// committed, and what was written after it discarded.
    Recover(&'a Lineage, OutputStatus),
    /// The state is about to be saved. With `closing`, all output so far must be ready to commit.
    Prepare { closing: bool },
    /// Every checkpoint prepared so far is complete.
    Commit,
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

/// Tells one component's output from all others, and from that of its own earlier runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
    /// Rows that the bolt has put off because its output was growing large. They are the next that it gets.
    pub unfinished: Option<Batch>,
    /// The bolt has not fired all of its timers, and must advance again before anything else.
    pub has_more: bool,
    /// The bolt will emit nothing more, whatever its input is.
    pub is_satisfied: bool,
    /// The rows of this call that were dropped because their windows had closed.
    pub late: Vec<u32>,
    /// More such rows, of which only the number is known.
    pub late_rows: u64,
    /// Whether bad rows have a table to go to. If not, the first one fails the job.
    pub diverts: bool,
    pub bad: Vec<Reject>,
    /// A sink has output waiting for a checkpoint, and would like one before it is due.
    pub wants_checkpoint: bool,
    /// The checkpoint that a sink is preparing covers output that must not be written twice.
    pub has_output: bool,
    /// Rows that a sink wrote.
    pub written_rows: u64,
    pub flushes: Vec<Flush>,
    /// They leave after the batches.
    pub receipts: Vec<Receipt>,
    /// When the rows behind the batches were due, if those are not the rows of this call.
    pub due: Option<Due>,
    /// The bolt is keeping output back. It is told to [settle](Event::Settle) when a batch would have left.
    pub lingers: bool,
    /// Time that counts as work, though it was spent outside this call.
    pub occupied: Duration,
    /// Time in this call that does not count as work.
    pub idle: Duration,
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
    fn open(&mut self, site: Site) -> Result<Option<Gauge>>;
    fn poll(&mut self, watermark: Watermark, effects: &mut Effects) -> Result<Option<Duration>>;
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
    fn open(&mut self, site: Site) -> Result<Option<Gauge>> {
        self.bolt.open(site)
    }

    fn poll(&mut self, watermark: Watermark, effects: &mut Effects) -> Result<Option<Duration>> {
        self.bolt.poll(&mut Context { state: &mut self.state, watermark, effects })
    }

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
        let output = context.effects.transform(batch, |rows| self.0.apply(rows))?;
        context.effects.emit(output);
        Ok(())
    }
}
