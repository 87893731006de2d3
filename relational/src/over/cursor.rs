//! Walks along a partition. Each row enters each frame once and leaves it once, however long the frame is.

use std::cmp::Ordering;

use isobar_dataflow::{EarlierAccumulator, encode_key};
use isobar_operator_state::Runs;
use isobar_types::Value;

use super::{Analytic, Frame, Over, Sequence};
use crate::Aggregate;
use crate::aggregate::Accumulator;
use crate::rows::{TimedRow, Timeline};

/// The row that a step has come to, and its results.
#[derive(Default)]
pub struct Computed {
    record: Vec<u8>,
    /// In the encoding of keys.
    results: Vec<u8>,
}

impl Computed {
    /// The row's values, and then its results.
    pub fn pieces(&self) -> [&[u8]; 2] {
        [TimedRow::read(&self.record).row.values, &self.results]
    }
}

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

    /// Moves on to the next row, and computes each function for it.
    pub fn step(&mut self, over: &Over, rows: &Timeline, runs: &mut Runs, computed: &mut Computed) {
        let at = self.position;
        let count = rows.len() as i64;
        rows.0.get(runs, at).expect("invariant: a row waits").clone_into(&mut computed.record);
        let current = TimedRow::read(&computed.record);
        if self.number == 0 {
            let accumulators =
                aggregates(over).map(|(aggregate, frame)| Accumulator::new(aggregate, frame.start.is_some()));
            self.frames =
                accumulators.map(|accumulator| FrameState { start: 0, end: 0, accumulator }).collect();
        }
        self.position += 1;
        self.number += 1;
        if at == 0 || over.sequence == Sequence::Arrival || rows.at(runs, at - 1).row.key != current.row.key {
            self.rank = self.number;
            self.dense_rank += 1;
        }
        computed.results.clear();
        let mut frames = self.frames.iter_mut();
        for function in &over.functions {
            let value = match function {
                Analytic::RowNumber => self.number.into(),
                Analytic::Rank => self.rank.into(),
                Analytic::DenseRank => self.dense_rank.into(),
                Analytic::PercentRank => ((self.rank - 1) as f64 / (count - 1).max(1) as f64).into(),
                Analytic::CumulativeShare => {
                    (rows.partition_point(runs, |other| other.row.key <= current.row.key) as f64
                        / count as f64)
                        .into()
                }
                Analytic::Tile(tiles) => tile(at as i64, count, *tiles).into(),
                Analytic::Neighbour { column, places, otherwise, .. } => {
                    match at.checked_add_signed(*places as isize).and_then(|at| rows.get(runs, at)) {
                        Some(other) => over.keeping.value(other.row.values, *column),
                        None => over.keeping.value(current.row.values, *otherwise),
                    }
                }
                Analytic::Aggregate(aggregate, frame) => {
                    let state = frames.next().expect("invariant: each aggregate has a frame");
                    state.slide(over, (aggregate, *frame), rows, runs, (at, current));
                    state.accumulator.result(aggregate)
                }
            };
            encode_key(&value, &mut computed.results);
        }
    }

    /// Takes over the frames of an earlier plan. A new one starts at the next row.
    pub fn convert(&mut self, over: &Over, sources: &[Option<EarlierAccumulator>], runs: &mut Runs) {
        if self.number == 0 {
            return;
        }
        let convert = |((aggregate, frame), source): ((&Aggregate, Frame), &Option<EarlierAccumulator>)| {
            let Some(source) = source else {
                let accumulator = Accumulator::new(aggregate, frame.start.is_some());
                return FrameState { start: self.position, end: self.position, accumulator };
            };
            let old = &self.frames[source.position];
            FrameState { accumulator: old.accumulator.converted(aggregate, &source.argument, runs), ..*old }
        };
        let frames = aggregates(over).zip(sources).map(convert).collect();
        self.release(runs);
        self.frames = frames;
    }

    /// Frees the lists of its accumulators, before they are dropped.
    pub fn release(&mut self, runs: &mut Runs) {
        self.frames.iter_mut().for_each(|frame| frame.accumulator.release(runs));
    }

    /// Drops the rows that no later step will read. The last stays, to tell whether the next is its peer.
    pub fn trim(&mut self, over: &Over, rows: &mut Timeline, runs: &mut Runs) {
        let behind = over.functions.iter().map(|function| match function {
            Analytic::Neighbour { places, .. } => places.unsigned_abs() as usize,
            _ => 0,
        });
        let framed = self.frames.iter().zip(aggregates(over));
        let framed =
            framed.map(|(state, (_, frame))| if frame.start.is_some() { state.start } else { state.end });
        let unread = framed.fold(self.position.saturating_sub(behind.fold(1, usize::max)), usize::min);
        rows.forget(runs, unread);
        self.position -= unread;
        for state in &mut self.frames {
            state.start = state.start.saturating_sub(unread);
            state.end -= unread;
        }
    }
}

impl FrameState {
    /// Moves the frame to the current row, which is given with its position.
    fn slide(
        &mut self,
        over: &Over,
        (aggregate, frame): (&Aggregate, Frame),
        rows: &Timeline,
        runs: &mut Runs,
        (at, current): (usize, TimedRow),
    ) {
        // Where a row is, seen from a bound at this distance from the current row.
        let place = |position: usize, other: &TimedRow, distance: i64| -> Ordering {
            match (frame.counts_rows, distance) {
                (true, _) => (position as i64 - at as i64).cmp(&distance),
                (false, 0) => other.row.key.cmp(current.row.key),
                // NULLs are at the two ends, and are no distance from any value.
                (false, _) if [i64::MIN, i64::MAX].contains(&current.time) => other.time.cmp(&current.time),
                (false, _) => other.time.cmp(&current.time.saturating_add(distance)),
            }
        };
        while let Some(entering) = rows.get(runs, self.end)
            && frame.end.is_none_or(|end| place(self.end, &entering, end).is_le())
        {
            if let Some(value) = self.add(over, aggregate, entering, 1) {
                self.accumulator.add_with_runs(aggregate, value, 1, runs);
            }
            self.accumulator.overflow_if_large(aggregate, runs);
            self.end += 1;
        }
        while let Some(start) = frame.start.filter(|_| self.start < self.end)
            && let Some(leaving) = rows.get(runs, self.start)
            && place(self.start, &leaving, start).is_lt()
        {
            if let Some(value) = self.add(over, aggregate, leaving, -1) {
                self.accumulator.add_with_runs(aggregate, value, -1, runs);
            }
            self.start += 1;
        }
    }

    /// Adds a row, or takes it out again. An overflow needs the runs that the row is in, so for one it gives back a copy of the value.
    #[inline]
    fn add(
        &mut self,
        over: &Over,
        aggregate: &Aggregate,
        row: TimedRow,
        weight: i64,
    ) -> Option<Value<'static>> {
        let value = aggregate.argument_of(|at| over.keeping.value(row.row.values, at))?;
        if matches!(self.accumulator, Accumulator::Overflow(_)) {
            return Some(value.into_owned());
        }
        self.accumulator.add(aggregate, value, weight);
        None
    }
}

/// If the rows do not divide evenly, the first tiles get one more.
fn tile(at: i64, rows: i64, tiles: i64) -> i64 {
    let size = rows / tiles;
    let larger = rows % tiles;
    1 + if at < larger * (size + 1) { at / (size + 1) } else { (at - larger) / size }
}
