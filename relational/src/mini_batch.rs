//! Gives a bolt that updates its results several batches at once, while they come fast and share their keys.
//!
//! It then visits each key once for all of them, and emits one change where it would have emitted one for each. Rows
//! wait no longer than the job's linger, and never across a checkpoint or a move.

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Converter, Emit, Event, KeyGroup, Result, Wait, Watermark};
use isobar_operator_state::{KeyedState, Table};

/// A batch with fewer rows shows that no more are pressing, and nothing waits behind it.
const FEWEST_ROWS: usize = 1024;
const MOST_ROWS: usize = 1 << 17;
const MOST_BYTES: usize = 16 << 20;
/// A move waits for the rows that are held, so they are to visit no more than about this many keys.
const MOST_KEYS: usize = 1 << 14;
/// With this many rows for each key and each row's worth of output, holding more would gain little.
const ROWS_PER_RESULT: usize = 32;
const BYTES_PER_RESULT: usize = 64;

/// A bolt, and the batches that wait for it.
pub struct MiniBatch<B> {
    bolt: B,
    /// Whether any may wait.
    holds: bool,
    held: Vec<Batch>,
    held_rows: usize,
    held_bytes: usize,
    /// The watermark when the first of them came.
    held_since: Option<Watermark>,
    wanted_rows: usize,
}

impl<B: Bolt> MiniBatch<B> {
    /// A bolt that `holds` may not tell its inputs apart, drop late rows, or put rows off.
    pub fn new(holds: bool, bolt: B) -> Self {
        Self { bolt, holds, held: Vec::new(), held_rows: 0, held_bytes: 0, held_since: None, wanted_rows: 0 }
    }

    fn release(&mut self, context: &mut Context<B::Entry>) -> Result<()> {
        if self.held_since.take().is_none() {
            return Ok(());
        }
        self.held_rows = 0;
        self.held_bytes = 0;
        let batch = Batch::concat(std::mem::take(&mut self.held))?;
        let rows = batch.rows;
        let updates_before = context.state.updates();
        context.effects.add_due(batch.due);
        self.bolt.process(batch, context)?;

        let keys = (context.state.updates() - updates_before) as usize;
        let emitted: usize = context.effects.batches().iter().map(Batch::bytes).sum();
        let enough_rows = ROWS_PER_RESULT * keys.max(emitted / BYTES_PER_RESULT);
        let most_rows =
            if keys > MOST_KEYS { rows * MOST_KEYS / keys } else { 2 * rows.max(self.wanted_rows) };
        self.wanted_rows = enough_rows.min(most_rows).min(MOST_ROWS);
        Ok(())
    }
}

impl<B: Bolt> Bolt for MiniBatch<B> {
    type Entry = B::Entry;
    const TAKES_DICTIONARIES: bool = B::TAKES_DICTIONARIES;

    fn poll(&mut self, context: &mut Context<Self::Entry>) -> Result<Option<Duration>> {
        self.bolt.poll(context)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Self::Entry>) -> Result<()> {
        let is_small = batch.rows < FEWEST_ROWS;
        if !self.holds || (is_small && self.held.is_empty()) {
            return self.bolt.process(batch, context);
        }
        // A combined batch has one more column than others.
        if self.held.last().is_some_and(|last| last.columns.len() != batch.columns.len()) {
            self.release(context)?;
        }
        self.held_since.get_or_insert(context.watermark);
        self.held_rows += batch.rows;
        self.held_bytes += batch.bytes();
        self.held.push(batch);
        if is_small || self.held_rows >= self.wanted_rows || self.held_bytes >= MOST_BYTES {
            return self.release(context);
        }
        context.effects.set_lingers(true);
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Self::Entry>) -> Result<()> {
        self.bolt.advance(context)
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        self.bolt.output_watermark(self.held_since.unwrap_or(input).min(input))
    }

    fn on_event(&mut self, event: Event, context: &mut Context<Self::Entry>) -> Result<()> {
        self.release(context)?;
        self.bolt.on_event(event, context)
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<Self::Entry>,
    ) -> Result<()> {
        self.bolt.convert(converter, group, state)
    }

    fn list_rows(&self, table: &mut Table<Self::Entry>) -> Result<Vec<Batch>> {
        self.bolt.list_rows(table)
    }
}

#[cfg(test)]
mod tests {
    use isobar_dataflow::RowKind;

    use super::*;
    use crate::testing::{Record, Task, aggregates, by_key};
    use crate::{GroupAggregate, StateTtl};

    const KEYS: usize = 500;

    fn task() -> Task {
        Task::new(
            GroupAggregate::KIND,
            &GroupAggregate(aggregates::unordered(false), StateTtl::default(), Default::default()),
        )
    }

    fn records(count: usize) -> Vec<Record> {
        let record = |number| Record {
            key: Some((number % KEYS) as i64),
            time: 0,
            value: Some(number as i64 % 7),
            kind: RowKind::Insert,
            input: 0,
            watermark: Watermark::START,
        };
        (0..count).map(record).collect()
    }

    #[test]
    fn only_large_batches_are_merged_and_the_result_is_the_same() {
        let records = records(40_000);
        let updates_of_a_key = |batch_rows| {
            let outcome = task().run_batches(&Vec::from_iter(records.chunks(batch_rows)));
            outcome.assert_table(by_key(&records).values().map(|group| aggregates::results(group)));
            outcome.changes.iter().filter(|change| change.kind.weight() > 0).count() / KEYS
        };
        assert_eq!(updates_of_a_key(1000), 40);
        assert_eq!(updates_of_a_key(2000), 5);
    }

    #[test]
    fn the_watermark_waits_for_the_rows_that_are_held() {
        let mut task = task();
        for step in 1..=2 {
            task.advance(Watermark(step));
            task.process(task.batch(&records(2000)));
        }
        assert_eq!(task.output_watermark(Watermark(9)), Watermark(2));
        task.settle();
        assert_eq!(task.output_watermark(Watermark(9)), Watermark(9));
    }
}
