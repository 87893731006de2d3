//! The rows that a join keeps for one key.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use isobar_operator_state::{SPANS_TO_LIVE, Stored};

use super::JoinSide;

#[derive(Clone)]
pub struct Kept {
    /// The row's event time in an interval join, or when it came if state has a time-to-live.
    pub time: i64,
    pub values: Box<[u8]>,
    /// How many rows of the other side it matches.
    pub matches: u64,
}

impl Kept {
    fn size(&self) -> usize {
        size_of::<Self>() + self.values.len()
    }
}

#[derive(Clone, Default)]
pub struct Sides {
    /// A side that is updated is sorted by value, and one with event time by that.
    pub rows: [VecDeque<Kept>; 2],
    pub timer: Option<i64>,
    /// When rows were last held against the time-to-live.
    pub(crate) swept: i64,
    pub(crate) bytes: usize,
}

impl Stored for Sides {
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
pub fn within(rows: &VecDeque<Kept>, times: Option<RangeInclusive<i64>>) -> Range<usize> {
    let Some(times) = times else { return 0..rows.len() };
    let start = rows.partition_point(|kept| kept.time < *times.start());
    start..rows.partition_point(|kept| kept.time <= *times.end()).max(start)
}

impl Sides {
    pub fn insert(&mut self, side: usize, kept: Kept, spec: &JoinSide) {
        let rows = &mut self.rows[side];
        let at = match (spec.updating, spec.time) {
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
        let at = self.rows[side].binary_search_by(|kept| (*kept.values).cmp(values));
        at.ok().and_then(|at| self.rows[side].remove(at)).inspect(|kept| self.bytes -= kept.size()).is_some()
    }

    pub fn pop_if(&mut self, side: usize, is_past: impl Fn(&Kept) -> bool) -> Option<Kept> {
        self.rows[side].pop_front_if(|kept| is_past(kept)).inspect(|kept| self.bytes -= kept.size())
    }

    /// The table forgets only keys that are left alone, and a busy key's rows grow old too.
    pub fn forget_the_old(&mut self, now: i64, ttl: i64) {
        if now - self.swept >= ttl / SPANS_TO_LIVE as i64 {
            self.swept = now;
            for rows in &mut self.rows {
                // A row that came before the job had a time-to-live counts from now.
                for kept in rows.iter_mut().filter(|kept| kept.time == 0) {
                    kept.time = now;
                }
                rows.retain(|kept| now - kept.time <= ttl);
            }
            self.bytes = self.rows.iter().flatten().map(Kept::size).sum();
        }
    }
}
