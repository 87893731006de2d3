//! The runtime's side of a bolt's effects.

use std::time::Duration;

use isobar_security::secrets;
use isobar_types::Field;

use crate::{Batch, Due, Error, Receipt, Reject, Result, Trace};

/// Makes output durable. It runs off the executor, and the checkpoint waits for it.
pub type Flush = Box<dyn FnOnce() -> Result<()> + Send>;

/// What one call to a bolt produced, as the runtime reads it.
#[derive(Default)]
pub struct BoltOutput {
    /// The rows that were emitted, in order.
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
    /// Rows that came merged into others, and count as input all the same.
    pub merged_rows: u64,
    /// Whether bad rows have a table to go to. If not, the first one fails the job.
    pub diverts: bool,
    /// The rows that go to that table.
    pub bad: Vec<Reject>,
    /// A sink has output waiting for a checkpoint, and would like one before it is due.
    pub wants_checkpoint: bool,
    /// The checkpoint that a sink is preparing covers output that must not be written twice.
    pub has_output: bool,
    /// A sink has found that several tasks could get another result than one.
    pub needs_one_task: bool,
    /// Rows that a sink wrote.
    pub written_rows: u64,
    /// What the checkpoint being prepared must wait for.
    pub flushes: Vec<Flush>,
    /// They leave after the batches.
    pub receipts: Vec<Receipt>,
    /// When the rows behind the batches were due, if those are not the rows of this call.
    pub due: Option<Due>,
    /// The bolt is keeping output back. It is told to [settle](crate::Event::Settle) when a batch would have left.
    pub lingers: bool,
    /// Time that counts as work, though it was spent outside this call.
    pub occupied: Duration,
    /// Time in this call that does not count as work.
    pub idle: Duration,
}

impl BoltOutput {
    /// Tries the rows together. If that fails and bad rows have a table to go to, it tries each half,
    /// and so on down to the rows that fail alone. `fields` describes them, if it can.
    pub fn isolate_bad_rows<T>(
        &mut self,
        batch: &Batch,
        fields: &[Field],
        attempt: &mut impl FnMut(&Batch) -> Result<T>,
    ) -> Result<Vec<T>> {
        match attempt(batch) {
            Err(Error::Failed(_)) if self.diverts && batch.rows > 1 => {
                let half = batch.rows / 2;
                let mut done = self.isolate_bad_rows(&batch.slice(0, half), fields, attempt)?;
                done.extend(self.isolate_bad_rows(&batch.slice(half, batch.rows - half), fields, attempt)?);
                Ok(done)
            }
            Err(Error::Failed(cause)) if self.diverts && batch.rows == 1 => {
                self.bad.push(Reject { trace: Trace::of(batch, 0, fields), cause: secrets::mask(&cause) });
                Ok(Vec::new())
            }
            outcome => outcome.map(|done| vec![done]),
        }
    }

    /// The rows that a transform can take, transformed.
    pub fn transform(&mut self, batch: Batch, apply: impl Fn(Batch) -> Result<Batch>) -> Result<Batch> {
        if !self.diverts {
            return apply(batch);
        }
        let mut attempt = |rows: &Batch| match apply(rows.clone()) {
            // The row that it takes back failed too, and has been reported.
            Err(Error::Failed(_)) if rows.rows == 1 && rows.kind(0).weight() < 0 => Ok(None),
            outcome => outcome.map(Some),
        };
        Batch::concat(self.isolate_bad_rows(&batch, &[], &mut attempt)?.into_iter().flatten().collect())
    }
}
