//! The operators that put a key's rows in order: `OVER`, and the ranks that keep only the first few.

use std::rc::Rc;

use isobar_relational::{Analytic, Frame, Sequence, Ties};
use isobar_types::{SortKey, Type};

use super::{Column, Operation, Plan, TimeAttribute};

/// The `OVER` calls that share one window.
#[derive(Clone, PartialEq)]
pub struct Over {
    pub partition: Vec<usize>,
    pub order: Vec<SortKey>,
    pub functions: Vec<Analytic>,
    pub sequence: Sequence,
}

/// Top-N, deduplication or `LIMIT`: some of the first rows of each partition.
#[derive(Clone, PartialEq)]
pub struct Rank {
    pub partition: Vec<usize>,
    pub order: Vec<SortKey>,
    pub ties: Ties,
    /// The rows after this many, and up to `limit`, are in the result.
    pub offset: usize,
    pub limit: usize,
    /// The end of the window that it is partitioned by.
    pub window_end: Option<usize>,
}

impl Rank {
    /// Whether a later row can push out one that has been emitted.
    pub fn retracts(&self) -> bool {
        self.window_end.is_none() && !(self.order.is_empty() && self.ties == Ties::Earlier)
    }
}

impl Plan {
    /// The time column that `order` starts with, if rows need only wait for a watermark to be in that order.
    pub fn rising_time(&self, order: &[SortKey]) -> Option<usize> {
        let first = order.first().filter(|first| !first.descending && !self.updating)?.column;
        let attribute = self.columns[first].attribute;
        (attribute.is_event_time() || attribute == TimeAttribute::ProcessingTime).then_some(first)
    }

    /// The window's end, if these columns hold a window whose rows are final.
    pub fn window_among(&self, columns: &[usize]) -> Option<usize> {
        let with = |attribute| columns.iter().copied().find(|at| self.columns[*at].attribute == attribute);
        with(TimeAttribute::WindowStart).and(with(TimeAttribute::WindowEnd)).filter(|_| !self.updating)
    }

    /// Appends a column for each named function. Rows are revised only if they cannot be taken in order of
    /// time.
    pub fn over(
        self: &Rc<Self>,
        partition: Vec<usize>,
        order: Vec<SortKey>,
        functions: Vec<(String, Analytic)>,
    ) -> Rc<Self> {
        let (names, mut functions): (Vec<_>, Vec<_>) = functions.into_iter().unzip();
        let measured = functions.iter().any(Analytic::measures);
        let time = self.rising_time(&order).filter(|_| !functions.iter().any(Analytic::looks_ahead));
        let (input, sequence) = match time {
            Some(time) if self.columns[time].attribute == TimeAttribute::ProcessingTime && !measured => {
                for function in &mut functions {
                    without_peers(function);
                }
                (self.clone(), Sequence::Arrival)
            }
            Some(time) => (self.timed_by(time), Sequence::EventTime(time)),
            None => (self.clone(), Sequence::Revised { measured }),
        };
        let stays_time = |at| sequence == Sequence::Arrival || time == Some(at);
        let passed = input.columns.iter().enumerate().map(|(at, column)| column.delayed(stays_time(at)));
        let columns = passed
            .chain(
                names
                    .into_iter()
                    .zip(&functions)
                    .map(|(name, function)| Column::plain(name, function.kind())),
            )
            .collect();
        Self::new(Operation::Over(Over { partition, order, functions, sequence }), vec![input], columns)
    }

    /// Each partition's rows after the first `offset`, up to the `limit`th, which must be above `offset`.
    pub fn rank(
        self: &Rc<Self>,
        partition: Vec<usize>,
        mut order: Vec<SortKey>,
        offset: usize,
        limit: usize,
    ) -> Rc<Self> {
        let attribute = |key: &SortKey| self.columns[key.column].attribute;
        let ties = match order.iter().position(|key| attribute(key) == TimeAttribute::ProcessingTime) {
            _ if self.updating => Ties::ByValue,
            Some(arrival) if order.split_off(arrival)[0].descending => Ties::Later,
            None if matches!(&order[..], [only] if only.descending && attribute(only).is_event_time()) => {
                Ties::Later
            }
            _ => Ties::Earlier,
        };
        let rank = Rank { window_end: self.window_among(&partition), partition, order, ties, offset, limit };
        let stays_time = |column: &Column| match rank.window_end {
            Some(_) => column.attribute.is_of_window(),
            None => !rank.retracts(),
        };
        let passed = self.columns.iter().map(|column| column.delayed(stays_time(column)));
        let columns = passed.chain([Column::plain("ROW_NUMBER()", Type::BigInt)]).collect();
        Self::new(Operation::Rank(rank), vec![self.clone()], columns)
    }

    /// One of each row. Unlike a `GROUP BY`, this retracts nothing unless its input does.
    pub fn deduplicate(self: &Rc<Self>) -> Rc<Self> {
        self.rank((0..self.columns.len()).collect(), Vec::new(), 0, 1).select_columns(0..self.columns.len())
    }
}

/// No two rows arrive at once.
fn without_peers(function: &mut Analytic) {
    match function {
        Analytic::Rank | Analytic::DenseRank => *function = Analytic::RowNumber,
        Analytic::Aggregate(_, Frame { counts_rows, .. }) => *counts_rows = true,
        _ => {}
    }
}
