//! Joins two streams by key. Each side's rows are kept for those of the other that are still to come.
//!
//! Regular, interval, window and lookup joins differ only in their [`JoinRetention`]. If rows are kept for
//! ever, a row with no match is emitted at once and retracted when one comes. Otherwise it is emitted when
//! it can have no match any more, so the result is final.
//!
//! `bolt` does the joining. `input` tells which rows of a batch can match, and `state` holds one key's rows. `emitter`
//! knows which rows each [`JoinKind`] gives, and `pairs` makes columns of them. `listing` gives them all again. `temporal`
//! is a bolt of its own, for joins with a versioned table.

mod bolt;
mod emitter;
mod input;
mod listing;
mod pairs;
pub(crate) mod state;
pub(crate) mod temporal;

use std::ops::RangeInclusive;

use isobar_dataflow::Watermark;
use serde::{Deserialize, Serialize};

use crate::{Expr, RowLayout, StateTtl, rows};
pub(crate) use bolt::Joiner;
use input::JoinInput;
use state::{BufferedRow, JoinState};
pub use temporal::TemporalJoin;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    /// The pairs that match.
    Inner,
    /// Those, and the left rows with no match beside NULLs.
    Left,
    /// Those, and the right rows with no match beside NULLs.
    Right,
    /// Those, and the rows of both sides with no match beside NULLs.
    Full,
    /// The left rows that have a match.
    Semi,
    /// Every left row, and whether it has a match.
    Mark,
}

impl JoinKind {
    /// Whether the result has the right side's columns.
    pub fn gives_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Mark)
    }

    /// Whether the rows of that side, 0 or 1, are in the result even without a match.
    pub fn preserves(self, side: usize) -> bool {
        matches!((self, side), (Self::Full, _) | (Self::Left | Self::Mark, LEFT) | (Self::Right, RIGHT))
    }

    /// Whether what a row of that side gives depends on its having any match.
    fn counts_matches(self, side: usize) -> bool {
        self.preserves(side) || (self == Self::Semi && side == LEFT)
    }
}

/// How long a join keeps a row for the other side's rows to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinRetention {
    /// Until it is retracted or outlives the time-to-live, as in a regular join.
    Forever,
    /// A right row's time, less a left row's, must be within these bounds.
    Interval {
        /// The least difference, in microseconds. It is included.
        lower: i64,
        /// The greatest difference, in microseconds. It is included.
        upper: i64,
    },
    /// The right side ends and has no watermark. So once there is one, left rows need not be kept.
    Lookup,
}

/// What a join needs to know of its left or its right rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinSide {
    /// The columns that it keeps of them.
    pub keeping: RowLayout,
    /// The key columns in which NULL matches nothing.
    pub strict: Vec<usize>,
    /// The column of event time, for [`JoinRetention::Interval`] and a [`TemporalJoin`].
    pub time: Option<usize>,
    /// Whether rows may be retracted.
    pub updating: bool,
}

/// A regular, interval, window or lookup join.
///
/// A row of its output is the kept columns of the left side, and then those of the right or the mark.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    /// Which rows it gives.
    pub kind: JoinKind,
    /// How long it keeps rows.
    pub retention: JoinRetention,
    /// The left and the right.
    pub sides: [JoinSide; 2],
    /// How many of the bolt's inputs make up the left side.
    pub left_inputs: usize,
    /// Which kept columns the rest of the condition reads, and that condition over them alone.
    pub residual: Option<(Vec<bool>, Expr)>,
    /// Which columns of the output are emitted.
    pub wanted: Vec<bool>,
    /// How long a row is kept at most.
    pub lifetime: StateTtl,
}

impl Join {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "join";

    /// The times of the other side's rows that this row can match, if that is limited.
    fn matching_times(&self, input: &JoinInput, row: usize) -> Option<RangeInclusive<i64>> {
        let time = input.times?[row];
        let JoinRetention::Interval { lower, upper } = self.retention else { return None };
        let (lower, upper) = if input.side == LEFT { (lower, upper) } else { (-upper, -lower) };
        Some(time.saturating_add(lower)..=time.saturating_add(upper))
    }

    /// The watermark from which a row can have no more matches.
    #[inline]
    fn expiry(&self, side: usize, time: Option<i64>) -> Option<i64> {
        match (self.retention, side) {
            (JoinRetention::Interval { upper, .. }, LEFT) => Some(rows::passed(time?.saturating_add(upper))),
            (JoinRetention::Interval { lower, .. }, _) => Some(rows::passed(time?.saturating_sub(lower))),
            (JoinRetention::Lookup, LEFT) => Some(rows::passed(Watermark::START.0)),
            _ => None,
        }
    }

    fn reset_timer(&self, buffers: &mut JoinState) {
        let expiry = |side: usize| self.expiry(side, BufferedRow::read(buffers.rows[side].first()?).time);
        buffers.timer = [LEFT, RIGHT].into_iter().filter_map(expiry).min();
    }
}

#[cfg(test)]
mod tests;
