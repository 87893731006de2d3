//! The rows that a join keeps for one key.

use std::ops::{Range, RangeInclusive};

use isobar_dataflow::{Result, RowConverter};
use isobar_operator_state::{List, Runs, SWEEPS_PER_TTL, Stored};

use super::JoinSide;
use crate::rows::convert_list;
use crate::stored::version_1;

/// A record's first byte has these bits for the numbers that follow it, in this order. One that is absent is zero.
const HAS_MATCHES: u8 = 1;
const HAS_TIME: u8 = 2;

/// A row that waits for the other side's rows to come.
#[derive(Clone, Copy)]
pub struct BufferedRow<'a> {
    /// How many rows of the other side it matches, if the join's result depends on that.
    pub matches: Option<u64>,
    /// The row's event time in an interval join, or when it came if state has a time-to-live.
    pub time: Option<i64>,
    /// Its kept columns, in the encoding of keys.
    pub values: &'a [u8],
}

impl<'a> BufferedRow<'a> {
    #[inline]
    pub fn read(record: &'a [u8]) -> Self {
        let mut values = &record[1..];
        let mut number = |flag: u8| {
            let (bits, rest) = values.split_first_chunk().filter(|_| record[0] & flag != 0)?;
            values = rest;
            Some(*bits)
        };
        let matches = number(HAS_MATCHES).map(u64::from_le_bytes);
        let time = number(HAS_TIME).map(i64::from_le_bytes);
        Self { matches, time, values }
    }

    /// Gives `write` the pieces of its record.
    #[inline]
    pub fn write<T>(self, write: impl FnOnce(&[&[u8]]) -> T) -> T {
        let flags = self.matches.map_or(0, |_| HAS_MATCHES) | self.time.map_or(0, |_| HAS_TIME);
        let mut header = [flags; 17];
        let mut length = 1;
        for bits in
            [self.matches.map(u64::to_le_bytes), self.time.map(i64::to_le_bytes)].into_iter().flatten()
        {
            header[length..length + bits.len()].copy_from_slice(&bits);
            length += bits.len();
        }
        write(&[&header[..length], self.values])
    }

    /// Adds to the matches of a record that has them. Returns how many it had before, and has now.
    #[inline]
    pub fn count_match(record: &mut [u8], weight: i64) -> (u64, u64) {
        let before = BufferedRow::read(record).matches.expect("invariant: the side counts its matches");
        let now = before.saturating_add_signed(weight);
        record[1..=size_of::<u64>()].copy_from_slice(&now.to_le_bytes());
        (before, now)
    }
}

/// One key's rows of the left side and of the right.
#[derive(Clone, Default)]
pub struct JoinState {
    /// Each is a [`BufferedRow`]. A side that is updated is sorted by value, and one with event time by that.
    pub rows: [List; 2],
    /// The watermark at which the next row can have no more matches.
    pub timer: Option<i64>,
    /// When rows were last held against the time-to-live.
    pub(crate) expired_at: i64,
}

impl Stored for JoinState {
    fn is_vacant(&self) -> bool {
        self.rows.iter().all(List::is_empty)
    }

    fn heap_bytes(&self) -> usize {
        self.rows.iter().map(List::heap_bytes).sum()
    }

    fn timer(&self) -> Option<i64> {
        self.timer
    }

    fn release(&mut self, runs: &mut Runs) {
        for rows in &mut self.rows {
            rows.clear(runs);
        }
    }

    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        version_1::join_state(bytes)
    }
}

impl JoinState {
    /// The positions of a side's rows with these times, or of all.
    #[inline]
    pub fn within(&self, runs: &mut Runs, side: usize, times: Option<RangeInclusive<i64>>) -> Range<usize> {
        let rows = &self.rows[side];
        let Some(times) = times else { return 0..rows.len() };
        let start = rows.partition_point(runs, |kept| BufferedRow::read(kept).time < Some(*times.start()));
        start
            ..rows.partition_point(runs, |kept| BufferedRow::read(kept).time <= Some(*times.end())).max(start)
    }

    #[inline]
    pub fn insert(&mut self, runs: &mut Runs, side: usize, kept: BufferedRow, description: &JoinSide) {
        let rows = &mut self.rows[side];
        kept.write(|pieces| match (description.updating, description.time) {
            (true, _) => {
                rows.insert_sorted(runs, pieces, |other| BufferedRow::read(other).values <= kept.values)
            }
            (_, Some(_)) => {
                rows.insert_sorted(runs, pieces, |other| BufferedRow::read(other).time <= kept.time)
            }
            _ => rows.push(runs, pieces),
        });
    }

    /// Gives a side's rows the present columns. `is_sorted` says that it is one that is updated.
    pub fn convert(
        &mut self,
        runs: &mut Runs,
        side: usize,
        converter: &RowConverter,
        is_sorted: bool,
    ) -> Result<()> {
        let put = |rows: &mut List, runs: &mut Runs, record: &[u8]| {
            let values = BufferedRow::read(record).values;
            rows.insert_sorted(runs, &[record], |other| {
                !is_sorted || BufferedRow::read(other).values <= values
            });
        };
        convert_list(
            &mut self.rows[side],
            runs,
            converter,
            |record| Some(BufferedRow::read(record).values),
            put,
        )
    }

    /// The position of the oldest copy of a row, on a side that is updated.
    pub fn find(&self, runs: &mut Runs, side: usize, values: &[u8]) -> Option<usize> {
        let rows = &self.rows[side];
        let at = rows.partition_point(runs, |kept| BufferedRow::read(kept).values < values);
        (BufferedRow::read(rows.get(runs, at)?).values == values).then_some(at)
    }

    /// The table forgets only keys that are left alone, and a busy key's rows grow old too.
    pub fn expire_rows(&mut self, runs: &mut Runs, now: i64, ttl: i64) {
        if now - self.expired_at < ttl / SWEEPS_PER_TTL as i64 {
            return;
        }
        self.expired_at = now;
        for rows in &mut self.rows {
            let mut kept = List::default();
            let mut record = Vec::new();
            while let Some(first) = rows.first() {
                first.clone_into(&mut record);
                rows.remove(runs, 0..1);
                let row = BufferedRow::read(&record);
                // A row that came before the job had a time-to-live counts from now.
                let time = row.time.filter(|time| *time != 0).unwrap_or(now);
                if now - time <= ttl {
                    BufferedRow { time: Some(time), ..row }.write(|pieces| kept.push(runs, pieces));
                }
            }
            *rows = kept;
        }
    }
}
