//! Collects a bolt's output rows into batches.

use isobar_dataflow::{Batch, RowKind, decode_rows, encode_key};
use isobar_types::{Type, Value};

/// Rows are turned into columns this many at a time, or once they take this much memory.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

/// Takes rows in the encoding of keys, and appends batches of them to a list.
pub struct Output<'a> {
    kinds: Vec<Type>,
    /// Which columns go into the batches, if not all.
    wanted: Option<&'a [bool]>,
    batches: &'a mut Vec<Batch>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    changes: Vec<RowKind>,
}

impl<'a> Output<'a> {
    pub fn new(kinds: Vec<Type>, batches: &'a mut Vec<Batch>) -> Self {
        Self { kinds, wanted: None, batches, bytes: Vec::new(), ends: Vec::new(), changes: Vec::new() }
    }

    /// Leaves out the columns that are not `wanted`.
    pub fn only(self, wanted: &'a [bool]) -> Self {
        Self { wanted: Some(wanted), ..self }
    }

    /// Adds a row whose values are encoded already, in some pieces.
    #[inline]
    pub fn push(&mut self, change: RowKind, pieces: &[&[u8]]) {
        for piece in pieces {
            self.bytes.extend_from_slice(piece);
        }
        self.ends.push(self.bytes.len());
        self.changes.push(change);
        if self.ends.len() == BATCH_ROWS || self.bytes.len() >= BATCH_BYTES {
            self.flush();
        }
    }

    /// Adds a row of which only the first values are encoded.
    pub fn push_values<'v>(
        &mut self,
        change: RowKind,
        first: &[u8],
        rest: impl IntoIterator<Item = Value<'v>>,
    ) {
        self.bytes.extend_from_slice(first);
        // A chain of iterators is walked faster by `for_each` than by `for`.
        rest.into_iter().for_each(|value| encode_key(&value, &mut self.bytes));
        self.push(change, &[]);
    }

    /// Must follow the last row.
    pub fn flush(&mut self) {
        if self.ends.is_empty() {
            return;
        }
        let starts = std::iter::once(&0).chain(&self.ends);
        let rows = starts.zip(&self.ends).map(|(start, end)| &self.bytes[*start..*end]).collect();
        let columns = decode_rows(&self.kinds, |at| self.wanted.is_none_or(|wanted| wanted[at]), rows);
        let changes = std::mem::take(&mut self.changes);
        let kinds = changes.iter().any(|change| *change != RowKind::Insert).then_some(changes);
        self.batches.push(Batch { kinds, ..Batch::new(columns, self.ends.len()) });
        self.bytes.clear();
        self.ends.clear();
    }
}
