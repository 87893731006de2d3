//! The first rows of each key in some order: Top-N, deduplication and `LIMIT`.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Divert, Emit, Result, RowKind};
use isobar_operator_state::{Key, Stored};
use isobar_types::{Type, Value};
use serde::{Deserialize, Serialize};

use crate::rows::{self, Output, Row, emit_difference};
use crate::{RowLayout, StateTtl};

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
    /// In order, up to the limit.
    pub(crate) top: Vec<Row>,
    /// Those past the limit, under [`Ties::ByValue`]. Each with its number of copies.
    pub(crate) rest: BTreeMap<Row, u64>,
    /// The watermark that closes the key's window, if it has one.
    pub(crate) closes: Option<i64>,
    pub(crate) bytes: usize,
}

impl Stored for Ranking {
    fn is_vacant(&self) -> bool {
        self.top.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.bytes
    }

    fn timer(&self) -> Option<i64> {
        self.closes
    }
}

impl Ranking {
    fn insert(&mut self, at: usize, row: Row, rank: &Rank) {
        self.bytes += row.size();
        if self.top.capacity() == 0 {
            self.top.reserve_exact(1);
        }
        let beyond = if at < rank.limit {
            let last = if self.top.len() == rank.limit { self.top.pop() } else { None };
            self.top.insert(at, row);
            last
        } else {
            Some(row)
        };
        match beyond {
            Some(row) if rank.ties == Ties::ByValue => *self.rest.entry(row).or_default() += 1,
            Some(row) => self.bytes -= row.size(),
            None => {}
        }
    }

    /// Whether the row was among the rest.
    fn remove_from_rest(&mut self, row: &Row) -> bool {
        let Some(copies) = self.rest.get_mut(row) else { return false };
        *copies -= 1;
        if *copies == 0 {
            self.rest.remove(row);
        }
        true
    }

    /// A row that has outlived its time-to-live is not there.
    fn remove(&mut self, row: &Row) {
        if !self.remove_from_rest(row) {
            let Ok(at) = self.top.binary_search(row) else { return };
            self.top.remove(at);
            if let Some(next) = self.rest.keys().next().cloned() {
                self.remove_from_rest(&next);
                self.top.push(next);
            }
        }
        self.bytes -= row.size();
    }
}

impl Rank {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "rank";

    fn output<'a>(&self, batches: &'a mut Vec<Batch>) -> Output<'a> {
        let place = self.numbered.then_some(Type::BigInt);
        Output::new(self.keeping.kinds.iter().cloned().chain(place).collect(), batches)
    }

    /// Under a time-to-live, what follows must hear that a key's one row is alive, even if it is the same.
    fn emit_or_refresh(&self, before: &[Row], after: &[Row], output: &mut Output) {
        let refreshes = self.limit == 1 && self.offset == 0 && self.lifetime.ttl().is_some();
        if refreshes && let ([old], [new]) = (before, after) {
            let place = self.numbered.then_some(Value::from(1));
            output.push_values(RowKind::UpdateBefore, old.values(), place.clone());
            output.push_values(RowKind::UpdateAfter, new.values(), place);
        } else {
            self.emit(before, after, output);
        }
    }

    /// Emits the changes between two versions of a key's top.
    fn emit(&self, before: &[Row], after: &[Row], output: &mut Output) {
        if !self.numbered && self.limit > 1 && !after.starts_with(before) {
            let [before, after] =
                [before, after].map(|top| top.iter().skip(self.offset).map(Row::values).collect());
            return emit_difference(before, after, output);
        }
        for at in self.offset..before.len().max(after.len()) {
            let place = self.numbered.then(|| Value::from(at as i64 + 1));
            let mut push = |change, row| output.push_values(change, row, place.clone());
            match (before.get(at).map(Row::values), after.get(at).map(Row::values)) {
                (Some(old), Some(new)) if old != new => {
                    push(RowKind::UpdateBefore, old);
                    push(RowKind::UpdateAfter, new);
                }
                (Some(old), None) => push(RowKind::Delete, old),
                (None, Some(new)) => push(RowKind::Insert, new),
                _ => {}
            }
        }
    }
}

impl Bolt for Rank {
    type Entry = Ranking;

    fn poll(&mut self, context: &mut Context<Ranking>) -> Result<Option<Duration>> {
        if self.ends_job {
            let key = Key::new(b"");
            let group = context.state.key_groups().of(key);
            let is_owner = context.state.owns(group);
            let count =
                is_owner.then(|| context.state.table(group).get(key).map_or(0, |ranking| ranking.top.len()));
            context.effects.set_satisfied(count >= Some(self.limit));
        }
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Ranking>) -> Result<()> {
        let mut late = Vec::new();
        let mut reader = self.keeping.reader(&batch);
        let mut output = self.output(context.effects.batches());
        let closing = self.window_time.map(|at| rows::times(&batch, at));
        let mut before = Vec::new();
        context.state.update_each(batch.rows_by_key().iter(), |_, rows, ranking| {
            // The top is copied when the first row may change it.
            let mut is_copied = false;
            let mut copy = |top: &Vec<Row>| {
                if closing.is_none() && !std::mem::replace(&mut is_copied, true) {
                    before.clone_from(top);
                }
            };
            for row in rows.iter().map(|row| *row as usize) {
                ranking.closes = closing.map(|times| times[row]);
                if ranking.closes.is_some_and(|time| time <= batch.watermark(row).max(context.watermark).0) {
                    late.push(row as u32);
                } else if self.ties == Ties::ByValue {
                    let whole = reader.row(row);
                    copy(&ranking.top);
                    match batch.kind(row).weight() {
                        1 => {
                            ranking.insert(ranking.top.partition_point(|other| *other <= whole), whole, self)
                        }
                        _ => ranking.remove(&whole),
                    }
                } else {
                    let key = reader.key(row);
                    let goes_after_ties = self.ties == Ties::Earlier;
                    let precedes = |other: &Row| other.key() < key || (goes_after_ties && other.key() == key);
                    let at = ranking.top.partition_point(precedes);
                    if at < self.limit {
                        copy(&ranking.top);
                        ranking.insert(at, reader.row(row), self);
                    }
                }
            }
            if is_copied {
                self.emit_or_refresh(&before, &ranking.top, &mut output);
            }
        });
        output.flush();
        context.effects.drop_late(late);
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Ranking>) -> Result<()> {
        let mut output = self.output(context.effects.batches());
        let has_more = context.state.fire(context.watermark.0, |_, ranking| {
            self.emit(&[], &std::mem::take(ranking).top, &mut output)
        });
        output.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }
}

#[cfg(test)]
mod tests;
