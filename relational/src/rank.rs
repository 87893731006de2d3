//! The first rows of each key in some order: Top-N, deduplication and `LIMIT`.
//!
//! The bolt here keeps the rows, and its `journal` tells how a batch has changed the result.

mod journal;

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Converter, Divert, Emit, KeyGroup, Result};
use isobar_operator_state::{Key, KeyedState, List, Runs, Stored, Table};
use isobar_types::Type;
use serde::{Deserialize, Serialize};

use crate::rows::{self, Output, Reader, Row};
use crate::stored::version_1;
use crate::{RowLayout, StateTtl};
use journal::Journal;

/// Top-N for each key.
///
/// A row of its output is the kept columns, and then its place if that is asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rank {
    /// The columns that it emits, and the order that it ranks by.
    pub keeping: RowLayout,
    /// The rows after this many, and up to `limit`, are in the result.
    pub offset: usize,
    /// The last place that is in the result, counted from 1.
    pub limit: usize,
    /// Whether each row's place is emitted with it.
    pub numbered: bool,
    /// How it ranks rows with the same sort key.
    pub ties: Ties,
    /// The column with the last millisecond of the key's window. Nothing is emitted until it closes.
    pub window_time: Option<usize>,
    /// How long a key that gets no rows is kept.
    pub lifetime: StateTtl,
    /// Whether it takes the first rows of an input that never ends, and so ends its job once it has them.
    #[serde(default)]
    pub ends_job: bool,
}

/// Which of two rows with the same sort key comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ties {
    /// The one that arrived first.
    Earlier,
    /// The one that arrived last.
    Later,
    /// For an updating input. The rows past the limit are kept too, since they may move up.
    ByValue,
}

/// One key's rows.
#[derive(Clone, Default)]
pub struct Ranking {
    /// Each is a [`Row`]. They are in order, and go past the limit only under [`Ties::ByValue`].
    pub(crate) rows: List,
    /// The watermark that closes the key's window, if it has one.
    pub(crate) closes: Option<i64>,
}

impl Stored for Ranking {
    fn is_vacant(&self) -> bool {
        self.rows.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.rows.heap_bytes()
    }

    fn timer(&self) -> Option<i64> {
        self.closes
    }

    fn release(&mut self, runs: &mut Runs) {
        self.rows.clear(runs);
    }

    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        version_1::ranking(bytes)
    }
}

impl Rank {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "rank";

    /// Whether nothing depends on how soon it takes a batch.
    pub(crate) fn can_wait(&self) -> bool {
        self.window_time.is_none() && !self.ends_job
    }

    fn output<'a>(&self, batches: &'a mut Vec<Batch>) -> Output<'a> {
        let place = self.numbered.then_some(Type::BigInt);
        Output::new(self.keeping.kinds.iter().cloned().chain(place).collect(), batches)
    }

    /// Leaves out the rows of one key that others of the same batch would push past the limit.
    fn keep_best(&self, rows: &mut Vec<u32>, reader: &Reader) {
        if rows.len() <= self.limit {
            return;
        }
        let order = |one: &u32, other: &u32| {
            let by_arrival = if self.ties == Ties::Later { other.cmp(one) } else { one.cmp(other) };
            reader.compare(*one as usize, *other as usize).then(by_arrival)
        };
        if self.limit == 1 {
            rows[0] = rows.iter().copied().min_by(order).unwrap_or_default();
        } else {
            rows.select_nth_unstable_by(self.limit, order);
        }
        rows.truncate(self.limit);
        rows.sort_unstable();
    }

    /// Takes a row that will not be retracted, if it is within the limit.
    fn insert(
        &self,
        row: usize,
        reader: &mut Reader,
        list: &mut List,
        runs: &mut Runs,
        journal: &mut Journal,
    ) {
        let key = reader.key(row);
        let precedes = |other: &[u8]| {
            let order = Row::read(other).key.cmp(key);
            order.is_lt() || (order.is_eq() && self.ties == Ties::Earlier)
        };
        let is_last = list.last(runs).is_none_or(precedes);
        let at = if is_last { list.len() } else { list.partition_point(runs, precedes) };
        if at < self.limit {
            journal.insert(list, runs, at, reader.row(row));
            list.remove(runs, self.limit..list.len());
        }
    }

    /// Takes a change. A row that has outlived its time-to-live is not there to retract.
    fn apply(row: Row, weight: i64, list: &mut List, runs: &mut Runs, journal: &mut Journal) {
        let at = list.partition_point(runs, |other| Row::read(other) < row);
        if weight > 0 {
            journal.insert(list, runs, at, row);
        } else if list.get(runs, at).map(Row::read) == Some(row) {
            journal.remove(list, runs, at);
        }
    }
}

impl Bolt for Rank {
    type Entry = Ranking;
    const TAKES_DICTIONARIES: bool = true;

    fn poll(&mut self, context: &mut Context<Ranking>) -> Result<Option<Duration>> {
        if self.ends_job {
            let key = Key::new(b"");
            let group = context.state.key_groups().of(key);
            let is_owner = context.state.owns(group);
            let count =
                is_owner.then(|| context.state.table(group).get(key).map_or(0, |ranking| ranking.rows.len()));
            context.effects.set_satisfied(count >= Some(self.limit));
        }
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Ranking>) -> Result<()> {
        let mut late = Vec::new();
        let mut reader = self.keeping.reader(&batch);
        let mut output = self.output(context.effects.batches());
        let closing = self.window_time.map(|at| rows::times(&batch, at));
        let mut journal = Journal::new(self);
        let mut chosen = Vec::new();
        context.state.update_each_with_runs(batch.rows_by_key().iter(), |_, rows, ranking, runs| {
            rows.clone_into(&mut chosen);
            if let Some(times) = closing {
                ranking.closes = Some(times[rows[0] as usize]);
                let is_late = |row: usize| times[row] <= batch.watermark(row).max(context.watermark).0;
                late.extend(chosen.extract_if(.., |row| is_late(*row as usize)));
            }
            if self.ties != Ties::ByValue {
                self.keep_best(&mut chosen, &reader);
            }
            for row in chosen.iter().map(|row| *row as usize) {
                if self.ties == Ties::ByValue {
                    Self::apply(
                        reader.row(row),
                        batch.kind(row).weight(),
                        &mut ranking.rows,
                        runs,
                        &mut journal,
                    );
                } else {
                    self.insert(row, &mut reader, &mut ranking.rows, runs, &mut journal);
                }
            }
            journal.emit(&ranking.rows, runs, &mut output);
        });
        output.flush();
        context.effects.drop_late(late);
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Ranking>) -> Result<()> {
        let mut output = self.output(context.effects.batches());
        let has_more = context.state.fire_with_runs(context.watermark.0, |_, ranking, runs| {
            Journal::emit_all(self, &ranking.rows, runs, &mut output);
            ranking.rows.clear(runs);
        });
        output.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<Ranking>,
    ) -> Result<()> {
        let Some(converter) = converter.rows(0) else { return Ok(()) };
        let put = |list: &mut List, runs: &mut Runs, record: &[u8]| match self.ties {
            Ties::ByValue => {
                list.insert_sorted(runs, &[record], |other| Row::read(other) <= Row::read(record))
            }
            _ => rows::append(list, runs, record),
        };
        state.table(group).rewrite_all(|ranking, runs| {
            rows::convert_list(
                &mut ranking.rows,
                runs,
                converter,
                |record| Some(Row::read(record).values),
                put,
            )
        })
    }

    fn list_rows(&self, table: &mut Table<Ranking>) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        let mut output = self.output(&mut batches);
        table.for_each(|_, ranking, runs| Journal::emit_all(self, &ranking.rows, runs, &mut output));
        output.flush();
        Ok(batches)
    }
}

#[cfg(test)]
mod tests;
