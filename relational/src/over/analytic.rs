//! The functions that `OVER` can follow.

use isobar_types::Type;
use serde::{Deserialize, Serialize};

use crate::Aggregate;

/// A window function. Rows with the same sort key are peers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Analytic {
    /// `ROW_NUMBER`: the row's place, from 1.
    RowNumber,
    /// `RANK`: the place of the first of the row's peers.
    Rank,
    /// `DENSE_RANK`: how many different sort keys there are up to the row's.
    DenseRank,
    /// `PERCENT_RANK`: the share of the other rows that come before the row's peers.
    PercentRank,
    /// `CUME_DIST`: the share of all rows that come up to the last of the row's peers.
    CumulativeShare,
    /// `NTILE`: the number of the row's bucket, of this many.
    Tile(i64),
    /// `LEAD` and `LAG`: a column of another row.
    Neighbour {
        /// The column to read in that row.
        column: usize,
        /// That column's type.
        kind: Type,
        /// How many places on that row is. It is negative for `LAG`.
        places: i64,
        /// The column of this row to give if there is no such row.
        otherwise: usize,
    },
    /// An aggregate over the rows of a frame.
    Aggregate(Aggregate, Frame),
}

/// The rows that an aggregate covers, by their distance from the current one. `None` is unbounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Whether distances are in rows, or else in the value that rows are ordered by.
    pub counts_rows: bool,
    /// Of the first row that it covers. It is negative for `PRECEDING`.
    pub start: Option<i64>,
    /// Of the last row that it covers. It is positive for `FOLLOWING`.
    pub end: Option<i64>,
}

impl Analytic {
    /// The type of its result.
    pub fn kind(&self) -> Type {
        match self {
            Self::PercentRank | Self::CumulativeShare => Type::Double,
            Self::Neighbour { kind, .. } => kind.clone(),
            Self::Aggregate(aggregate, _) => aggregate.result.clone(),
            _ => Type::BigInt,
        }
    }

    /// Whether later rows can change a row's value.
    pub fn looks_ahead(&self) -> bool {
        match self {
            Self::RowNumber | Self::Rank | Self::DenseRank => false,
            Self::PercentRank | Self::CumulativeShare | Self::Tile(_) => true,
            Self::Neighbour { places, .. } => *places > 0,
            Self::Aggregate(_, frame) => frame.end.is_none_or(|end| end > 0),
        }
    }

    /// Whether its frame is measured in the value that rows are ordered by.
    pub fn measures(&self) -> bool {
        let has_distance =
            |frame: &Frame| [frame.start, frame.end].iter().any(|bound| bound.unwrap_or(0) != 0);
        matches!(self, Self::Aggregate(_, frame) if !frame.counts_rows && has_distance(frame))
    }

    /// How far back in time it reads, if that is limited.
    pub(super) fn lookback(&self) -> Option<i64> {
        match self {
            Self::Aggregate(_, Frame { counts_rows: false, start, .. }) => start.map(|start| -start),
            _ => None,
        }
    }

    /// The same function over columns that have moved.
    pub fn with_columns(&self, position: &mut impl FnMut(usize) -> usize) -> Self {
        match self.clone() {
            Self::Neighbour { column, kind, places, otherwise } => {
                Self::Neighbour { column: position(column), kind, places, otherwise: position(otherwise) }
            }
            Self::Aggregate(aggregate, frame) => Self::Aggregate(aggregate.with_columns(position), frame),
            other => other,
        }
    }
}
