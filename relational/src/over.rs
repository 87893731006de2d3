//! `OVER` windows: each row with values that are computed from its neighbours in its partition.
//!
//! `analytic` describes the functions, `cursor` computes them row by row, and the bolt here decides when.

mod analytic;
pub(crate) mod cursor;

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Converter, Divert, Emit, KeyGroup, Result, RowKind, Watermark};
use isobar_operator_state::{KeyedState, Runs, Stored, Table};
use isobar_types::Value;
use serde::{Deserialize, Serialize};

use crate::rows::{self, Output, Packed, Timeline, emit_difference};
use crate::stored::version_1;
use crate::{RowLayout, StateTtl};
pub use analytic::{Analytic, Frame};
use cursor::{Computed, Cursor};

/// Window functions that share one partitioning and order.
///
/// A row of its output is the kept columns, and then one for each function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Over {
    /// The columns that it keeps, and the order within a partition.
    pub keeping: RowLayout,
    /// Their columns are positions among the kept ones.
    pub functions: Vec<Analytic>,
    /// When a row's place in its partition is known.
    pub sequence: Sequence,
    /// Which columns of the output are emitted.
    pub wanted: Vec<bool>,
    /// How long a partition that gets no rows is kept.
    pub lifetime: StateTtl,
}

/// How a partition's rows get into their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sequence {
    /// They arrive in it.
    Arrival,
    /// Each waits until the watermark has passed the time in this column.
    EventTime(usize),
    /// They never do for certain, so all are kept, and the partition is computed again when it changes.
    Revised {
        /// Whether a frame measures distances in the first sort key.
        measured: bool,
    },
}

/// One key's rows, and how far along them the results have been emitted.
#[derive(Clone, Default)]
pub struct Partition {
    /// Those that are still needed, and then those that wait.
    pub(crate) rows: Timeline,
    pub(crate) cursor: Cursor,
    pub(crate) timer: Option<i64>,
}

impl Stored for Partition {
    fn is_vacant(&self) -> bool {
        self.rows.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.rows.heap_bytes() + self.cursor.heap_bytes()
    }

    fn timer(&self) -> Option<i64> {
        self.timer
    }

    fn release(&mut self, runs: &mut Runs) {
        self.rows.clear(runs);
        self.cursor.release(runs);
    }

    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        version_1::partition(bytes)
    }
}

impl Over {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "over";

    /// How many microseconds after its last row a partition can be forgotten, if ever.
    pub fn memory(&self) -> Option<i64> {
        let longest =
            self.functions.iter().try_fold(0, |longest, function| Some(function.lookback()?.max(longest)));
        longest.filter(|_| matches!(self.sequence, Sequence::EventTime(_)))
    }

    fn output<'a>(&'a self, batches: &'a mut Vec<Batch>) -> Output<'a> {
        let kinds = self.keeping.kinds.iter().cloned().chain(self.functions.iter().map(Analytic::kind));
        Output::new(kinds.collect(), batches).only(&self.wanted)
    }

    /// Whether nothing depends on how soon it takes a batch.
    pub(crate) fn can_wait(&self) -> bool {
        matches!(self.sequence, Sequence::Revised { .. })
    }

    /// Emits the first row that waits.
    fn emit_next(
        &self,
        partition: &mut Partition,
        runs: &mut Runs,
        computed: &mut Computed,
        output: &mut Output,
    ) {
        let Partition { rows, cursor, .. } = partition;
        cursor.step(self, rows, runs, computed);
        output.push(RowKind::Insert, &computed.pieces());
    }

    /// For the next row that waits, or else for when the partition can be forgotten.
    fn reset_timer(&self, partition: &mut Partition, runs: &mut Runs) {
        let next = partition.rows.time(runs, partition.cursor.position());
        let end = || Some(partition.rows.last(runs)?.time.saturating_add(self.memory()?));
        partition.timer = next.or_else(end).map(rows::passed);
    }

    /// Each row of a partition with its results, in the encoding of keys.
    fn whole_result(&self, rows: &Timeline, runs: &mut Runs, computed: &mut Computed) -> Packed {
        let mut cursor = Cursor::default();
        let mut result = Packed::default();
        for _ in 0..rows.len() {
            cursor.step(self, rows, runs, computed);
            result.push_pieces(&computed.pieces());
        }
        cursor.release(runs);
        result
    }

    /// A number that rises along the partition, by which frames are measured.
    fn coordinate(&self, batch: &Batch, row: usize) -> i64 {
        let key = self.keeping.order[0];
        match Value::at(&batch.columns[key.column], row).integer() {
            Some(number) if key.descending => !number,
            Some(number) => number,
            None if key.nulls_first => i64::MIN,
            None => i64::MAX,
        }
    }
}

impl Bolt for Over {
    type Entry = Partition;
    const TAKES_DICTIONARIES: bool = true;

    fn poll(&mut self, context: &mut Context<Partition>) -> Result<Option<Duration>> {
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Partition>) -> Result<()> {
        let mut late = Vec::new();
        let mut reader = self.keeping.reader(&batch);
        let mut output = self.output(context.effects.batches());
        let computed = &mut Computed::default();
        context.state.update_each_with_runs(batch.rows_by_key().iter(), |_, rows, partition, runs| {
            let rows = rows.iter().map(|row| *row as usize);
            match self.sequence {
                Sequence::Arrival => {
                    for row in rows {
                        partition.rows.insert(runs, 0, reader.row(row));
                        self.emit_next(partition, runs, computed, &mut output);
                    }
                    partition.cursor.trim(self, &mut partition.rows, runs);
                }
                Sequence::EventTime(column) => {
                    let times = rows::times(&batch, column);
                    for row in rows {
                        if rows::is_late(&batch, row, times[row], context.watermark) {
                            late.push(row as u32);
                        } else {
                            partition.rows.insert(runs, times[row], reader.row(row));
                        }
                    }
                    self.reset_timer(partition, runs);
                }
                Sequence::Revised { measured } => {
                    let before = self.whole_result(&partition.rows, runs, computed);
                    for row in rows {
                        let coordinate = if measured { self.coordinate(&batch, row) } else { 0 };
                        match batch.kind(row).weight() {
                            1 => partition.rows.insert(runs, coordinate, reader.row(row)),
                            _ => partition.rows.remove(runs, coordinate, reader.row(row)),
                        }
                    }
                    let after = self.whole_result(&partition.rows, runs, computed);
                    let [before, after] = [&before, &after].map(|result| result.iter().collect());
                    emit_difference(before, after, &mut output);
                }
            }
        });
        output.flush();
        context.effects.drop_late(late);
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Partition>) -> Result<()> {
        let mut output = self.output(context.effects.batches());
        let computed = &mut Computed::default();
        let has_more = context.state.fire_with_runs(context.watermark.0, |_, partition, runs| {
            let Some(time) = partition.rows.time(runs, partition.cursor.position()) else {
                return std::mem::take(partition).release(runs);
            };
            while partition.rows.time(runs, partition.cursor.position()) == Some(time) {
                self.emit_next(partition, runs, computed, &mut output);
            }
            partition.cursor.trim(self, &mut partition.rows, runs);
            self.reset_timer(partition, runs);
        });
        output.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        if matches!(self.sequence, Sequence::EventTime(_)) { rows::held_back(input, 0) } else { input }
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<Partition>,
    ) -> Result<()> {
        state.table(group).rewrite_all(|partition, runs| {
            if let Some(sources) = &converter.accumulators {
                partition.cursor.convert(self, sources, runs);
            }
            partition.rows.convert(runs, converter.rows(0), |_| true)
        })
    }

    fn list_rows(&self, table: &mut Table<Partition>) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        let mut output = self.output(&mut batches);
        table.for_each(|_, partition, runs| {
            for row in self.whole_result(&partition.rows, runs, &mut Computed::default()).iter() {
                output.push(RowKind::Insert, &[row]);
            }
        });
        output.flush();
        Ok(batches)
    }
}

#[cfg(test)]
mod tests;
