//! Which rows each kind of join gives.

use isobar_dataflow::{Batch, RowKind};
use isobar_types::Type;

use super::{Join, JoinKind, JoinRetention, LEFT, left_then_right, pair_kinds};
use crate::rows::Output;

pub struct Emitter<'a> {
    join: &'a Join,
    output: Output<'a>,
    /// A row of NULLs for each side.
    nulls: [Vec<u8>; 2],
}

impl<'a> Emitter<'a> {
    pub fn new(join: &'a Join, batches: &'a mut Vec<Batch>) -> Self {
        let kinds = match join.kind {
            JoinKind::Semi => join.sides[LEFT].keeping.kinds.clone(),
            JoinKind::Mark => [&join.sides[LEFT].keeping.kinds[..], &[Type::Boolean]].concat(),
            _ => pair_kinds(&join.sides),
        };
        let nulls = join.sides.each_ref().map(|side| vec![0; side.keeping.kinds.len()]);
        Self { join, output: Output::new(kinds, batches).only(&join.wanted), nulls }
    }

    pub fn pair(&mut self, change: RowKind, rows: [&[u8]; 2]) {
        match self.join.kind {
            JoinKind::Inner => self.output.push(change, &rows),
            JoinKind::Semi | JoinKind::Mark => {}
            _ => self.output.push(unpaired(change), &rows),
        }
    }

    /// What one row gives by itself, if anything.
    pub fn single(&mut self, change: RowKind, side: usize, values: &[u8], is_matched: bool) {
        match (self.join.kind, side) {
            (JoinKind::Semi, LEFT) if is_matched => self.output.push(unpaired(change), &[values]),
            (JoinKind::Mark, LEFT) => self.output.push_values(unpaired(change), values, [is_matched.into()]),
            (kind, _) if kind.preserves(side) && !is_matched => {
                self.output.push(unpaired(change), &left_then_right(side, values, &self.nulls[1 - side]));
            }
            _ => {}
        }
    }

    /// The same for a row that may yet find a match.
    pub fn provisional(&mut self, change: RowKind, side: usize, values: &[u8], is_matched: bool) {
        if is_matched || self.join.retention == JoinRetention::Forever {
            self.single(change, side, values, is_matched);
        }
    }

    pub fn flush(&mut self) {
        self.output.flush();
    }
}

/// Other rows come between the halves of an update, or one half is missing.
fn unpaired(change: RowKind) -> RowKind {
    if change.weight() > 0 { RowKind::Insert } else { RowKind::Delete }
}
