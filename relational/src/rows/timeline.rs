//! One key's rows in order: by time, then by their sort keys, then by arrival.

use isobar_dataflow::{Result, RowConverter};
use isobar_operator_state::{List, Runs};

use super::{Row, append, convert_list};

/// Each record is a time, and then a [`Row`].
#[derive(Clone, Default)]
pub struct Timeline(pub(crate) List);

#[derive(Clone, Copy)]
pub struct TimedRow<'a> {
    pub time: i64,
    pub row: Row<'a>,
}

impl<'a> TimedRow<'a> {
    #[inline]
    pub fn read(record: &'a [u8]) -> Self {
        let (time, row) = record.split_first_chunk().expect("invariant: a record starts with a time");
        Self { time: i64::from_le_bytes(*time), row: Row::read(row) }
    }

    pub fn to_record(self) -> Vec<u8> {
        [&self.time.to_le_bytes()[..], &self.row.to_record()].concat()
    }
}

impl Timeline {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    #[inline]
    pub fn first(&self) -> Option<TimedRow<'_>> {
        self.0.first().map(TimedRow::read)
    }

    #[inline]
    pub fn get<'a>(&'a self, runs: &'a mut Runs, at: usize) -> Option<TimedRow<'a>> {
        self.0.get(runs, at).map(TimedRow::read)
    }

    /// The same for a row that must be there.
    #[inline]
    pub fn at<'a>(&'a self, runs: &'a mut Runs, at: usize) -> TimedRow<'a> {
        self.get(runs, at).expect("invariant: a position is inside its timeline")
    }

    pub fn last<'a>(&'a self, runs: &'a mut Runs) -> Option<TimedRow<'a>> {
        self.0.last(runs).map(TimedRow::read)
    }

    #[inline]
    pub fn time(&self, runs: &mut Runs, at: usize) -> Option<i64> {
        self.get(runs, at).map(|timed| timed.time)
    }

    pub fn partition_point(&self, runs: &mut Runs, precedes: impl Fn(TimedRow) -> bool) -> usize {
        self.0.partition_point(runs, |record| precedes(TimedRow::read(record)))
    }

    #[inline]
    pub fn insert(&mut self, runs: &mut Runs, time: i64, row: Row) {
        self.insert_after(runs, time, row, |other| {
            other.time < time || (other.time == time && other.row.key <= row.key)
        });
    }

    /// Puts the row after all that have its time, whatever their sort keys.
    pub fn append(&mut self, runs: &mut Runs, time: i64, row: Row) {
        self.insert_after(runs, time, row, |other| other.time <= time);
    }

    #[inline]
    fn insert_after(&mut self, runs: &mut Runs, time: i64, row: Row, precedes: impl Fn(TimedRow) -> bool) {
        let pieces = [&time.to_le_bytes()[..], &row.header(), row.key, row.values];
        self.0.insert_sorted(runs, &pieces, |record| precedes(TimedRow::read(record)));
    }

    /// Takes out one copy of the row, if there is any.
    pub fn remove(&mut self, runs: &mut Runs, time: i64, row: Row) {
        let mut at = self.partition_point(runs, |other| (other.time, other.row.key) < (time, row.key));
        while let Some(peer) = self.get(runs, at).filter(|other| other.row.key == row.key) {
            if peer.row == row {
                return self.0.remove(runs, at..at + 1);
            }
            at += 1;
        }
    }

    /// Gives the present columns to each row that `has_values`, if there is a converter.
    pub fn convert(
        &mut self,
        runs: &mut Runs,
        converter: Option<&RowConverter>,
        has_values: impl Fn(Row) -> bool,
    ) -> Result<()> {
        let Some(converter) = converter else { return Ok(()) };
        convert_list(
            &mut self.0,
            runs,
            converter,
            |record| Some(TimedRow::read(record).row).filter(|row| has_values(*row)).map(|row| row.values),
            append,
        )
    }

    /// Drops the first `count` rows.
    #[inline]
    pub fn forget(&mut self, runs: &mut Runs, count: usize) {
        self.0.remove(runs, 0..count);
    }

    pub fn clear(&mut self, runs: &mut Runs) {
        self.0.clear(runs);
    }
}
