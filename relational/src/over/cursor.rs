//! Walks along a partition. Each row enters each frame once and leaves it once, however long the frame is.

use std::cmp::Ordering;

use isobar_types::Value;

use super::{Analytic, Frame, Over, Sequence};
use crate::Aggregate;
use crate::aggregate::Accumulator;
use crate::rows::{Row, Timeline};

/// Where a walk along a partition has come to. Positions are among the rows that are still there.
#[derive(Clone, Default)]
pub struct Cursor {
    pub(crate) position: usize,
    /// The row number, the rank and the dense rank of the last row, which are 0 before the first.
    pub(crate) number: i64,
    pub(crate) rank: i64,
    pub(crate) dense_rank: i64,
    /// One for each aggregate.
    pub(crate) frames: Vec<FrameState>,
}

/// The rows that are in a frame now, and their aggregate.
#[derive(Clone)]
pub(crate) struct FrameState {
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) accumulator: Accumulator,
}

fn aggregates(over: &Over) -> impl Iterator<Item = (&Aggregate, Frame)> {
    over.functions.iter().filter_map(|function| match function {
        Analytic::Aggregate(aggregate, frame) => Some((aggregate, *frame)),
        _ => None,
    })
}

impl Cursor {
    /// Of the next row.
    pub fn position(&self) -> usize {
        self.position
    }

    pub fn heap_bytes(&self) -> usize {
        self.frames.iter().map(|frame| size_of::<FrameState>() + frame.accumulator.heap_bytes()).sum()
    }

    /// Moves on to the next row. Returns its position, and the value of each function for it.
    pub fn step<'a>(&mut self, over: &Over, rows: &'a Timeline) -> (usize, Vec<Value<'a>>) {
        let at = self.position;
        let count = rows.len() as i64;
        if self.number == 0 {
            let accumulators =
                aggregates(over).map(|(aggregate, frame)| Accumulator::new(aggregate, frame.start.is_some()));
            self.frames =
                accumulators.map(|accumulator| FrameState { start: 0, end: 0, accumulator }).collect();
        }
        self.position += 1;
        self.number += 1;
        if at == 0 || over.sequence == Sequence::Arrival || rows[at - 1].1.key() != rows[at].1.key() {
            self.rank = self.number;
            self.dense_rank += 1;
        }
        let mut frames = self.frames.iter_mut();
        let value = |function: &Analytic| match function {
            Analytic::RowNumber => self.number.into(),
            Analytic::Rank => self.rank.into(),
            Analytic::DenseRank => self.dense_rank.into(),
            Analytic::PercentRank => ((self.rank - 1) as f64 / (count - 1).max(1) as f64).into(),
            Analytic::CumulativeShare => {
                (rows.partition_point(|(_, row)| row.key() <= rows[at].1.key()) as f64 / count as f64).into()
            }
            Analytic::Tile(tiles) => tile(at as i64, count, *tiles).into(),
            Analytic::Neighbour { column, places, otherwise, .. } => {
                match at.checked_add_signed(*places as isize).and_then(|at| rows.get(at)) {
                    Some((_, row)) => over.keeping.value(row, *column),
                    None => over.keeping.value(&rows[at].1, *otherwise),
                }
            }
            Analytic::Aggregate(aggregate, frame) => {
                let state = frames.next().expect("invariant: each aggregate has a frame");
                state.slide(over, aggregate, *frame, rows, at);
                state.accumulator.result(aggregate)
            }
        };
        (at, over.functions.iter().map(value).collect())
    }

    /// Drops the rows that no later step will read. The last stays, to tell whether the next is its peer.
    pub fn trim(&mut self, over: &Over, rows: &mut Timeline) {
        let behind = over.functions.iter().map(|function| match function {
            Analytic::Neighbour { places, .. } => places.unsigned_abs() as usize,
            _ => 0,
        });
        let framed = self.frames.iter().zip(aggregates(over));
        let framed =
            framed.map(|(state, (_, frame))| if frame.start.is_some() { state.start } else { state.end });
        let unread = framed.fold(self.position.saturating_sub(behind.fold(1, usize::max)), usize::min);
        rows.forget(unread);
        self.position -= unread;
        for state in &mut self.frames {
            state.start = state.start.saturating_sub(unread);
            state.end -= unread;
        }
    }
}

impl FrameState {
    /// Moves the frame to the row at `at`.
    fn slide(&mut self, over: &Over, aggregate: &Aggregate, frame: Frame, rows: &Timeline, at: usize) {
        // Where a row is, seen from a bound at this distance from the current row.
        let place = |other: usize, distance: i64| -> Ordering {
            match (frame.counts_rows, distance) {
                (true, _) => (other as i64 - at as i64).cmp(&distance),
                (false, 0) => rows[other].1.key().cmp(rows[at].1.key()),
                // NULLs are at the two ends, and are no distance from any value.
                (false, _) if [i64::MIN, i64::MAX].contains(&rows[at].0) => rows[other].0.cmp(&rows[at].0),
                (false, _) => rows[other].0.cmp(&rows[at].0.saturating_add(distance)),
            }
        };
        let mut apply =
            |row: &Row, weight| self.accumulator.add_row(aggregate, |at| over.keeping.value(row, at), weight);
        while self.end < rows.len() && frame.end.is_none_or(|end| place(self.end, end).is_le()) {
            apply(&rows[self.end].1, 1);
            self.end += 1;
        }
        while self.start < self.end && frame.start.is_some_and(|start| place(self.start, start).is_lt()) {
            apply(&rows[self.start].1, -1);
            self.start += 1;
        }
    }
}

/// If the rows do not divide evenly, the first tiles get one more.
fn tile(at: i64, rows: i64, tiles: i64) -> i64 {
    let size = rows / tiles;
    let larger = rows % tiles;
    1 + if at < larger * (size + 1) { at / (size + 1) } else { (at - larger) / size }
}
