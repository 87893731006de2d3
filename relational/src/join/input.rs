//! A batch of one side of a join, and which of its rows can match.

use arrow::array::Array;
use arrow::buffer::NullBuffer;
use isobar_dataflow::{Batch, Watermark};

use super::JoinSide;
use crate::rows;

pub struct JoinInput<'a> {
    pub batch: &'a Batch,
    /// 0 for the left, and 1 for the right.
    pub side: usize,
    /// Each row's event time, if the join uses it.
    pub times: Option<&'a [i64]>,
    /// Valid for the rows whose keys can match.
    matchable: Option<NullBuffer>,
    pub watermark: Watermark,
}

impl<'a> JoinInput<'a> {
    pub fn new(batch: &'a Batch, sides: &[JoinSide; 2], left_inputs: usize, watermark: Watermark) -> Self {
        let side = usize::from(batch.origin.input >= left_inputs);
        let nulls = sides[side].strict.iter().map(|at| batch.columns[*at].nulls());
        let matchable =
            nulls.fold(None, |all: Option<NullBuffer>, nulls| NullBuffer::union(all.as_ref(), nulls));
        let times = sides[side].time.map(|at| rows::times(batch, at));
        Self { batch, side, times, matchable, watermark }
    }

    pub fn is_late(&self, row: usize) -> bool {
        self.times.is_some_and(|times| rows::is_late(self.batch, row, times[row], self.watermark))
    }

    pub fn has_key(&self, row: usize) -> bool {
        self.matchable.as_ref().is_none_or(|matchable| matchable.is_valid(row))
    }

    pub fn can_match(&self, row: usize) -> bool {
        self.has_key(row) && !self.is_late(row)
    }
}
