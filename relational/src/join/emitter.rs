//! Which rows each kind of join gives.

use std::sync::Arc;

use arrow::array::BooleanArray;
use isobar_dataflow::{Batch, Result, RowKind};

use super::pairs::{NO_ROW, Pairs};
use super::{Join, JoinInput, JoinKind, JoinRetention, LEFT};
use crate::rows::{BATCH_BYTES, BATCH_ROWS};

/// Takes rows by their positions in its [`Pairs`].
pub struct Emitter<'a> {
    join: &'a Join,
    pub pairs: Pairs<'a>,
    changes: Vec<RowKind>,
    /// For [`JoinKind::Mark`].
    marks: Vec<bool>,
}

impl<'a> Emitter<'a> {
    pub fn new(join: &'a Join, input: Option<&'a JoinInput<'a>>) -> Self {
        Self { join, pairs: Pairs::new(&join.sides, input), changes: Vec::new(), marks: Vec::new() }
    }

    /// What a row of this side gives with one of the other that it matches.
    #[inline]
    pub fn pair(&mut self, change: RowKind, side: usize, own: u32, other: u32) {
        match self.join.kind {
            JoinKind::Inner => self.push(change, side, own, other),
            JoinKind::Semi | JoinKind::Mark => {}
            _ => self.push(unpaired(change), side, own, other),
        }
    }

    /// What one row gives by itself, if anything.
    #[inline]
    pub fn single(&mut self, change: RowKind, side: usize, row: u32, is_matched: bool) {
        match (self.join.kind, side) {
            (JoinKind::Semi, LEFT) if is_matched => {}
            (JoinKind::Mark, LEFT) => self.marks.push(is_matched),
            (kind, _) if kind.preserves(side) && !is_matched => {}
            _ => return,
        }
        self.push(unpaired(change), side, row, NO_ROW);
    }

    /// The same for a row that may yet find a match.
    #[inline]
    pub fn provisional(&mut self, change: RowKind, side: usize, row: u32, is_matched: bool) {
        if is_matched || self.join.retention == JoinRetention::Forever {
            self.single(change, side, row, is_matched);
        }
    }

    #[inline]
    fn push(&mut self, change: RowKind, side: usize, own: u32, other: u32) {
        self.pairs.push(side, own, other);
        self.changes.push(change);
    }

    pub fn finish(self, batches: &mut Vec<Batch>) -> Result<()> {
        let Self { join, pairs, changes, marks } = self;
        let rows = changes.len();
        if rows == 0 {
            return Ok(());
        }
        let width =
            if join.kind.gives_pairs() { join.wanted.len() } else { join.sides[LEFT].keeping.kinds.len() };
        let mut columns = pairs.into_columns(&join.wanted[..width])?;
        if join.kind == JoinKind::Mark {
            columns.push(Arc::new(BooleanArray::from(marks)));
        }
        let kinds = changes.iter().any(|change| *change != RowKind::Insert).then_some(changes);
        let whole = Batch { kinds, ..Batch::new(columns, rows) };
        let each = rows.div_ceil(rows.div_ceil(BATCH_ROWS).max(whole.bytes().div_ceil(BATCH_BYTES)));
        batches.extend((0..rows).step_by(each).map(|start| whole.slice(start, each.min(rows - start))));
        Ok(())
    }
}

/// Other rows come between the halves of an update, or one half is missing.
#[inline]
fn unpaired(change: RowKind) -> RowKind {
    if change.weight() > 0 { RowKind::Insert } else { RowKind::Delete }
}
