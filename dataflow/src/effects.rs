//! What a bolt can do besides changing its state.
//!
//! A bolt imports only the traits of its kind: most [`Emit`] rows and [`Divert`] those that are bad or late, a sink
//! must [`Commit`], and one that works outside its calls must [`Wait`]. The runtime reads the result in `output`.

mod output;

use std::time::Duration;

use isobar_types::Field;

use crate::{Batch, Due, Receipt, Reject, Result};
pub use output::{BoltOutput, Flush};

/// Collects what one call to a bolt does.
#[derive(Default)]
pub struct Effects(pub(crate) BoltOutput);

/// Sends rows on.
pub trait Emit {
    /// An empty batch is dropped.
    fn emit(&mut self, batch: Batch);

    /// Those emitted in this call, for a builder that adds to them.
    fn batches(&mut self) -> &mut Vec<Batch>;

    /// Gives back rows of this call because the output is growing large. They are the next that the bolt gets.
    fn defer(&mut self, rows: Option<Batch>);

    /// Counts the rows that a [`Combiner`](crate::Combiner) had merged into those of this call.
    fn count_merged(&mut self, rows: u64);

    /// Says whether timers are left to fire. If so, the bolt advances again before anything else.
    fn set_has_more(&mut self, has_more: bool);

    /// Says whether the bolt will emit nothing more, whatever its input is.
    fn set_satisfied(&mut self, is_satisfied: bool);
}

impl Emit for Effects {
    fn emit(&mut self, batch: Batch) {
        if batch.rows > 0 {
            self.0.batches.push(batch);
        }
    }

    fn batches(&mut self) -> &mut Vec<Batch> {
        &mut self.0.batches
    }

    fn defer(&mut self, rows: Option<Batch>) {
        self.0.unfinished = rows;
    }

    fn count_merged(&mut self, rows: u64) {
        self.0.merged_rows += rows;
    }

    fn set_has_more(&mut self, has_more: bool) {
        self.0.has_more = has_more;
    }

    fn set_satisfied(&mut self, is_satisfied: bool) {
        self.0.is_satisfied = is_satisfied;
    }
}

/// Takes bad and late rows out of the main flow.
pub trait Divert {
    /// Drops these rows of this call because their windows have closed.
    fn drop_late(&mut self, rows: impl IntoIterator<Item = u32>);

    /// Counts more late rows, of which only the number is known.
    fn count_late(&mut self, rows: u64);

    /// Whether bad rows have a table to go to. If not, the first one must fail the job.
    fn has_dead_letters(&self) -> bool;

    /// Those that this call has found, on their way to that table.
    fn bad_rows(&mut self) -> &mut Vec<Reject>;

    /// Tries the rows together, and diverts those that fail alone. `fields` describes them, if it can.
    fn isolate_bad_rows<T>(
        &mut self,
        batch: &Batch,
        fields: &[Field],
        attempt: &mut impl FnMut(&Batch) -> Result<T>,
    ) -> Result<Vec<T>>;

    /// The rows that `apply` can take, transformed. The others are diverted.
    fn transform(&mut self, batch: Batch, apply: impl Fn(Batch) -> Result<Batch>) -> Result<Batch>;
}

impl Divert for Effects {
    #[inline]
    fn drop_late(&mut self, rows: impl IntoIterator<Item = u32>) {
        self.0.late.extend(rows);
    }

    #[inline]
    fn count_late(&mut self, rows: u64) {
        self.0.late_rows += rows;
    }

    fn has_dead_letters(&self) -> bool {
        self.0.diverts
    }

    fn bad_rows(&mut self) -> &mut Vec<Reject> {
        &mut self.0.bad
    }

    fn isolate_bad_rows<T>(
        &mut self,
        batch: &Batch,
        fields: &[Field],
        attempt: &mut impl FnMut(&Batch) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.0.isolate_bad_rows(batch, fields, attempt)
    }

    fn transform(&mut self, batch: Batch, apply: impl Fn(Batch) -> Result<Batch>) -> Result<Batch> {
        self.0.transform(batch, apply)
    }
}

/// Ties a sink's output to checkpoints.
pub trait Commit {
    /// Counts rows that have left the job.
    fn count_written(&mut self, rows: u64);

    /// Says whether output is waiting for a checkpoint, and would like one before it is due.
    fn set_wants_checkpoint(&mut self, wants: bool);

    /// Says whether the checkpoint being prepared covers output that must not be written twice.
    fn set_has_output(&mut self, has_output: bool);

    /// Says whether the sink has found that several tasks could get another result than one.
    fn set_needs_one_task(&mut self, needs: bool);

    /// Has the checkpoint being prepared wait for this.
    fn flush(&mut self, flush: Flush);
}

impl Commit for Effects {
    fn count_written(&mut self, rows: u64) {
        self.0.written_rows += rows;
    }

    fn set_wants_checkpoint(&mut self, wants: bool) {
        self.0.wants_checkpoint = wants;
    }

    fn set_has_output(&mut self, has_output: bool) {
        self.0.has_output = has_output;
    }

    fn set_needs_one_task(&mut self, needs: bool) {
        self.0.needs_one_task = needs;
    }

    fn flush(&mut self, flush: Flush) {
        self.0.flushes.push(flush);
    }
}

/// Accounts for work that happens outside the call, as in a subprocess or a service.
pub trait Wait {
    /// Time in this call that does not count as work.
    fn add_idle(&mut self, time: Duration);

    /// Time that counts as work, though it was spent outside this call.
    fn add_occupied(&mut self, time: Duration);

    /// Says when the rows behind the latest output were due, if those are not the rows of this call.
    fn add_due(&mut self, due: Due);

    /// Takes receipts for tracked rows. They leave after the batches.
    fn acknowledge(&mut self, receipts: &mut Vec<Receipt>);

    /// Says whether output is being kept back. If so, the bolt is told to settle when a batch would have left.
    fn set_lingers(&mut self, lingers: bool);
}

impl Wait for Effects {
    fn add_idle(&mut self, time: Duration) {
        self.0.idle += time;
    }

    fn add_occupied(&mut self, time: Duration) {
        self.0.occupied += time;
    }

    fn add_due(&mut self, due: Due) {
        self.0.due = Some(Due { first: self.0.due.unwrap_or(due).first, ..due });
    }

    fn acknowledge(&mut self, receipts: &mut Vec<Receipt>) {
        self.0.receipts.append(receipts);
    }

    fn set_lingers(&mut self, lingers: bool) {
        self.0.lingers = lingers;
    }
}
