//! The rows that a join keeps for one key.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use isobar_operator_state::{SWEEPS_PER_TTL, Stored};

use super::JoinSide;

/// A row that waits for the other side's rows to come.
#[derive(Clone)]
pub struct BufferedRow {
    /// The row's event time in an interval join, or when it came if state has a time-to-live.
    pub time: i64,
    /// Its kept columns, in the encoding of keys.
    pub values: Box<[u8]>,
    /// How many rows of the other side it matches.
    pub matches: u64,
}

impl BufferedRow {
    fn size(&self) -> usize {
        size_of::<Self>() + self.values.len()
    }
}

/// One key's rows of the left side and of the right.
#[derive(Clone, Default)]
pub struct JoinState {
    /// A side that is updated is sorted by value, and one with event time by that.
    pub rows: [VecDeque<BufferedRow>; 2],
    /// The watermark at which the next row can have no more matches.
    pub timer: Option<i64>,
    /// When rows were last held against the time-to-live.
    pub(crate) expired_at: i64,
    pub(crate) bytes: usize,
}

impl Stored for JoinState {
    fn is_vacant(&self) -> bool {
        self.rows.iter().all(VecDeque::is_empty)
    }

    fn heap_bytes(&self) -> usize {
        self.bytes
    }

    fn timer(&self) -> Option<i64> {
        self.timer
    }
}

/// The positions of the rows with these times, or of all.
pub fn within(rows: &VecDeque<BufferedRow>, times: Option<RangeInclusive<i64>>) -> Range<usize> {
    let Some(times) = times else { return 0..rows.len() };
    let start = rows.partition_point(|kept| kept.time < *times.start());
    start..rows.partition_point(|kept| kept.time <= *times.end()).max(start)
}

impl JoinState {
    pub fn insert(&mut self, side: usize, kept: BufferedRow, description: &JoinSide) {
        let rows = &mut self.rows[side];
        let at = match (description.updating, description.time) {
            (true, _) => rows.partition_point(|other| other.values <= kept.values),
            (_, Some(_)) => rows.partition_point(|other| other.time <= kept.time),
            _ => rows.len(),
        };
        // Most keys never get a second row.
        if rows.capacity() == 0 {
            rows.reserve_exact(1);
        }
        self.bytes += kept.size();
        rows.insert(at, kept);
    }

    /// Whether the row was there.
    pub fn remove(&mut self, side: usize, values: &[u8]) -> bool {
        let Ok(at) = self.rows[side].binary_search_by(|kept| (*kept.values).cmp(values)) else {
            return false;
        };
        self.bytes -= self.rows[side][at].size();
        self.rows[side].remove(at);
        true
    }

    pub fn pop_if(&mut self, side: usize, is_past: impl Fn(&BufferedRow) -> bool) -> Option<BufferedRow> {
        self.rows[side].pop_front_if(|kept| is_past(kept)).inspect(|kept| self.bytes -= kept.size())
    }

    /// The table forgets only keys that are left alone, and a busy key's rows grow old too.
    pub fn expire_rows(&mut self, now: i64, ttl: i64) {
        if now - self.expired_at >= ttl / SWEEPS_PER_TTL as i64 {
            self.expired_at = now;
            for rows in &mut self.rows {
                // A row that came before the job had a time-to-live counts from now.
                for kept in rows.iter_mut().filter(|kept| kept.time == 0) {
                    kept.time = now;
                }
                rows.retain(|kept| now - kept.time <= ttl);
            }
            self.bytes = self.rows.iter().flatten().map(BufferedRow::size).sum();
        }
    }
}
