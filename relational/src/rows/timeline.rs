//! One key's rows in order: by time, then by their sort keys, then by arrival.

use std::collections::VecDeque;
use std::ops::Deref;

use super::Row;

#[derive(Clone, Default)]
pub struct Timeline {
    pub(crate) rows: VecDeque<(i64, Row)>,
    pub(crate) bytes: usize,
}

impl Deref for Timeline {
    type Target = VecDeque<(i64, Row)>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl Timeline {
    pub fn insert(&mut self, time: i64, row: Row) {
        self.bytes += row.size();
        let precedes = |(other_time, other): &(i64, Row)| (*other_time, other.key()) <= (time, row.key());
        match self.rows.back().is_none_or(precedes) {
            true => self.rows.push_back((time, row)),
            false => self.rows.insert(self.rows.partition_point(precedes), (time, row)),
        }
    }

    /// Puts the row after all that have its time, whatever their sort keys.
    pub fn append(&mut self, time: i64, row: Row) {
        self.bytes += row.size();
        self.rows.insert(self.rows.partition_point(|(other, _)| *other <= time), (time, row));
    }

    /// Takes out one copy of the row, if there is any.
    pub fn remove(&mut self, time: i64, row: &Row) {
        let first =
            self.rows.partition_point(|(other_time, other)| (*other_time, other.key()) < (time, row.key()));
        let mut peers = self.rows.range(first..).take_while(|(_, other)| other.key() == row.key());
        if let Some(offset) = peers.position(|(_, other)| other == row) {
            self.rows.remove(first + offset);
            self.bytes -= row.size();
        }
    }

    /// Drops the first `count` rows.
    pub fn forget(&mut self, count: usize) {
        self.bytes -= self.rows.drain(..count).map(|(_, row)| row.size()).sum::<usize>();
    }

    pub fn time(&self, at: usize) -> Option<i64> {
        self.rows.get(at).map(|(time, _)| *time)
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes + self.rows.len() * size_of::<i64>()
    }
}
