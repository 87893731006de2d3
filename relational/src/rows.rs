//! Whole rows as bolts keep them, and as they give them out again.
//!
//! A [`Reader`] takes each [`Row`] out of a batch, and `timeline` keeps one key's rows in order. `output` turns rows into
//! batches again, and `changes` gives the changelog between two sets of them. The rules of lateness are here too.

mod changes;
mod output;
pub(crate) mod timeline;

use std::sync::Arc;

use isobar_dataflow::{
    Batch, Divert, Effects, KeyEncoder, Reject, Result, Trace, Watermark, decode_key, encode_key,
};
use isobar_types::{SortKey, Type, Value, column, unavailable};
use serde::{Deserialize, Serialize};

pub use changes::emit_difference;
pub use output::Output;
pub use timeline::Timeline;

/// Which of its input's columns a bolt keeps, and what it sorts the rows by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RowLayout {
    /// Positions in the input.
    pub columns: Vec<usize>,
    /// The type of each of those columns.
    pub kinds: Vec<Type>,
    /// Its columns are positions in the input, and need not be kept.
    pub order: Vec<SortKey>,
}

impl RowLayout {
    pub(crate) fn reader<'a>(&'a self, batch: &'a Batch) -> Reader<'a> {
        let encoder = KeyEncoder::new(self.columns.iter().map(|at| &batch.columns[*at]));
        Reader { order: &self.order, batch, encoder, bytes: Vec::new() }
    }

    /// An upsert, with the `old` row's values for those that it left out. `None` if there is no old row to give them.
    pub(crate) fn completed(&self, new: Row, old: Option<&Row>) -> Option<Row> {
        if !unavailable::may_be_among(new.values()) {
            return Some(new);
        }
        let mut bytes = new.key().to_vec();
        for (at, value) in decode_key(&self.kinds, new.values()).enumerate() {
            let value = if unavailable::is_placeholder(&value) { self.value(old?, at) } else { value };
            encode_key(&value, &mut bytes);
        }
        Some(Row { bytes: bytes.into(), key_length: new.key_length })
    }

    /// The value at a position among the kept columns.
    pub(crate) fn value<'a>(&self, row: &'a Row, at: usize) -> Value<'a> {
        decode_key(&self.kinds, row.values()).nth(at).unwrap_or_default()
    }
}

/// A row's sort key, and then its values in the encoding of keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub(crate) bytes: Arc<[u8]>,
    pub(crate) key_length: u32,
}

impl Row {
    /// Stands where a row was deleted. It has no values, and a key that no row has.
    pub fn tombstone() -> Self {
        Self { bytes: [0].into(), key_length: 1 }
    }

    /// Only for a bolt whose rows have no sort keys.
    pub fn is_tombstone(&self) -> bool {
        !self.key().is_empty()
    }

    pub fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length as usize]
    }

    pub fn values(&self) -> &[u8] {
        &self.bytes[self.key_length as usize..]
    }

    /// The memory that it takes, in bytes.
    pub fn size(&self) -> usize {
        const ARC_COUNTERS: usize = 2 * size_of::<usize>();
        size_of::<Self>() + ARC_COUNTERS + self.bytes.len()
    }
}

/// Takes rows out of one batch.
pub struct Reader<'a> {
    order: &'a [SortKey],
    batch: &'a Batch,
    encoder: KeyEncoder<'a>,
    bytes: Vec<u8>,
}

impl Reader<'_> {
    pub fn key(&mut self, row: usize) -> &[u8] {
        self.bytes.clear();
        for key in self.order {
            key.write(&Value::at(&self.batch.columns[key.column], row), &mut self.bytes);
        }
        &self.bytes
    }

    pub fn values(&mut self, row: usize) -> &[u8] {
        self.bytes.clear();
        self.encoder.write(row, &mut self.bytes);
        &self.bytes
    }

    pub fn row(&mut self, row: usize) -> Row {
        let key_length = self.key(row).len() as u32;
        self.encoder.write(row, &mut self.bytes);
        Row { bytes: self.bytes.as_slice().into(), key_length }
    }
}

/// Treats the upserts that could not be [completed](RowLayout::completed) as bad rows.
pub fn reject_incomplete(batch: &Batch, rows: &[usize], effects: &mut Effects) -> Result<()> {
    for row in rows {
        let cause = unavailable::explain("a column");
        if !effects.has_dead_letters() {
            return Err(cause.into());
        }
        effects.bad_rows().push(Reject { trace: Trace::of(batch, *row, &[]), cause });
    }
    Ok(())
}

/// A column of event time, in microseconds.
pub fn times(batch: &Batch, column: usize) -> &[i64] {
    column::integers(&batch.columns[column]).values()
}

/// A row at the watermark is still on time, since `WATERMARK FOR ts AS ts` is common, and so are equal times.
pub fn is_late(batch: &Batch, row: usize, time: i64, watermark: Watermark) -> bool {
    time < batch.watermark(row).max(watermark).0
}

/// The watermark from which no more rows with this time are on time.
pub fn passed(time: i64) -> i64 {
    time.saturating_add(1)
}

/// What a bolt can promise if it may still emit rows that are this far behind those to come.
pub fn held_back(input: Watermark, delay: i64) -> Watermark {
    Watermark(input.0.saturating_sub(passed(delay)))
}
