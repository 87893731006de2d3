//! Whole rows as bolts keep them, and as they give them out again.
//!
//! A [`Reader`] takes each row out of a batch, and `timeline` keeps one key's rows in order. `output` turns rows into
//! batches again, and `changes` gives the changelog between two sets of them. `conversion` gives stored rows other
//! columns. The rules of lateness are here too.

mod changes;
mod conversion;
mod output;
pub(crate) mod timeline;

use std::borrow::Cow;
use std::cmp::Ordering;

use isobar_dataflow::{
    Batch, Divert, Effects, KeyEncoder, Reject, Result, Trace, Watermark, decode_key, encode_key,
};
use isobar_types::column::ColumnReader;
use isobar_types::{SortKey, Type, Value, column, unavailable};
use serde::{Deserialize, Serialize};

pub use changes::emit_difference;
pub use conversion::{append, convert_list};
pub use output::{BATCH_BYTES, BATCH_ROWS, Output, Packed};
pub use timeline::{TimedRow, Timeline};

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
        let order =
            self.order.iter().map(|key| (*key, ColumnReader::new(&batch.columns[key.column]))).collect();
        Reader { order, encoder, bytes: Vec::new() }
    }

    /// An upsert, with the `old` row's values for those that it left out. `None` if there is no old row to give them.
    pub(crate) fn completed<'a>(&self, new: &'a [u8], old: Option<&[u8]>) -> Option<Cow<'a, [u8]>> {
        if !unavailable::may_be_among(new) {
            return Some(new.into());
        }
        let mut bytes = Vec::new();
        for (at, value) in decode_key(&self.kinds, new).enumerate() {
            let value = if unavailable::is_placeholder(&value) { self.value(old?, at) } else { value };
            encode_key(&value, &mut bytes);
        }
        Some(bytes.into())
    }

    /// The value at a position among the kept columns of a row.
    #[inline]
    pub(crate) fn value<'a>(&self, values: &'a [u8], at: usize) -> Value<'a> {
        decode_key(&self.kinds, values).nth(at).unwrap_or_default()
    }
}

/// A row as a list holds it. Its record is the length of its sort key, that key, and its values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row<'a> {
    pub key: &'a [u8],
    /// In the encoding of keys.
    pub values: &'a [u8],
}

impl<'a> Row<'a> {
    #[inline]
    pub fn read(record: &'a [u8]) -> Self {
        let (length, rest) = record.split_first_chunk().expect("invariant: a record starts with a length");
        let (key, values) = rest.split_at(u32::from_le_bytes(*length) as usize);
        Self { key, values }
    }

    /// What its record starts with.
    #[inline]
    pub fn header(self) -> [u8; 4] {
        (self.key.len() as u32).to_le_bytes()
    }

    pub fn to_record(self) -> Vec<u8> {
        [&self.header(), self.key, self.values].concat()
    }
}

/// Takes rows out of one batch.
pub struct Reader<'a> {
    order: Vec<(SortKey, ColumnReader<'a>)>,
    encoder: KeyEncoder<'a>,
    bytes: Vec<u8>,
}

impl Reader<'_> {
    #[inline]
    pub fn key(&mut self, row: usize) -> &[u8] {
        self.bytes.clear();
        for (key, column) in &self.order {
            key.write(&column.get(row), &mut self.bytes);
        }
        &self.bytes
    }

    /// How two rows compare by their sort keys. That is quicker than encoding those.
    #[inline]
    pub fn compare(&self, one: usize, other: usize) -> Ordering {
        let orders = self.order.iter().map(|(key, column)| key.compare(column, one, other));
        orders.into_iter().find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    #[inline]
    pub fn values(&mut self, row: usize) -> &[u8] {
        self.bytes.clear();
        self.encoder.write(row, &mut self.bytes);
        &self.bytes
    }

    #[inline]
    pub fn row(&mut self, row: usize) -> Row<'_> {
        let key_length = self.key(row).len();
        self.encoder.write(row, &mut self.bytes);
        let (key, values) = self.bytes.split_at(key_length);
        Row { key, values }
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
