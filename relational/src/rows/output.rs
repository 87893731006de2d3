//! Collects a bolt's output rows into batches.

use isobar_dataflow::{Batch, RowKind, decode_rows, encode_key};
use isobar_types::{Type, Value};

/// Rows are turned into columns this many at a time, or once they take this much memory.
pub const BATCH_ROWS: usize = 8192;
pub const BATCH_BYTES: usize = 4 << 20;

/// Rows of bytes, end to end.
#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Packed {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        self.push_pieces(&[row]);
    }

    #[inline]
    pub fn push_pieces(&mut self, pieces: &[&[u8]]) {
        for piece in pieces {
            self.bytes.extend_from_slice(piece);
        }
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub fn get(&self, at: usize) -> &[u8] {
        &self.bytes[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|at| self.get(at))
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}

/// Takes rows in the encoding of keys, and appends batches of them to a list.
pub struct Output<'a> {
    kinds: Vec<Type>,
    /// Which columns go into the batches, if not all.
    wanted: Option<&'a [bool]>,
    batches: &'a mut Vec<Batch>,
    rows: Packed,
    changes: Vec<RowKind>,
}

impl<'a> Output<'a> {
    pub fn new(kinds: Vec<Type>, batches: &'a mut Vec<Batch>) -> Self {
        Self { kinds, wanted: None, batches, rows: Packed::default(), changes: Vec::new() }
    }

    /// Leaves out the columns that are not `wanted`.
    pub fn only(self, wanted: &'a [bool]) -> Self {
        Self { wanted: Some(wanted), ..self }
    }

    /// Adds a row whose values are encoded already, in some pieces.
    #[inline]
    pub fn push(&mut self, change: RowKind, pieces: &[&[u8]]) {
        self.rows.push_pieces(pieces);
        self.changes.push(change);
        if self.rows.len() == BATCH_ROWS || self.rows.bytes() >= BATCH_BYTES {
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
        self.rows.bytes.extend_from_slice(first);
        // A chain of iterators is walked faster by `for_each` than by `for`.
        rest.into_iter().for_each(|value| encode_key(&value, &mut self.rows.bytes));
        self.push(change, &[]);
    }

    /// Adds the changes that lead from one version of a row to the next, each followed by the values in `rest`. A row
    /// that stays the same gives none, unless it `repeats`.
    #[inline]
    pub fn push_change(&mut self, before: Option<&[u8]>, after: Option<&[u8]>, rest: &[u8], repeats: bool) {
        match (before, after) {
            (Some(old), Some(new)) if repeats || old != new => {
                self.push(RowKind::UpdateBefore, &[old, rest]);
                self.push(RowKind::UpdateAfter, &[new, rest]);
            }
            (Some(old), None) => self.push(RowKind::Delete, &[old, rest]),
            (None, Some(new)) => self.push(RowKind::Insert, &[new, rest]),
            _ => {}
        }
    }

    /// Must follow the last row.
    pub fn flush(&mut self) {
        if self.changes.is_empty() {
            return;
        }
        let rows = self.rows.iter().collect();
        let columns = decode_rows(&self.kinds, |at| self.wanted.is_none_or(|wanted| wanted[at]), rows);
        let changes = std::mem::take(&mut self.changes);
        let kinds = changes.iter().any(|change| *change != RowKind::Insert).then_some(changes);
        self.batches.push(Batch { kinds, ..Batch::new(columns, self.rows.len()) });
        self.rows.clear();
    }
}
