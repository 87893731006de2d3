//! The latest lines that a job's master logged and its workers printed.

use std::collections::VecDeque;

use isobar_types::{Type, Value, text, time};

const MAX_LINES: usize = 5000;
/// A line's time is given to the millisecond.
const TIME_DIGITS: u8 = 3;

#[derive(Default)]
pub struct Log {
    pub(super) lines: VecDeque<String>,
    /// How many lines there have ever been.
    pub(super) count: u64,
}

impl Log {
    pub fn add(&mut self, line: &str) {
        let mut stamped = String::new();
        let now = Value::from(time::truncate(time::now(), TIME_DIGITS));
        text::write_result(&Type::Timestamp(TIME_DIGITS), &now, &mut stamped);
        self.lines.push_back(format!("{stamped} {line}"));
        self.lines.drain(..self.lines.len().saturating_sub(MAX_LINES));
        self.count += 1;
    }

    /// Puts the lines that were stored before those that have come since.
    pub(super) fn prepend(&mut self, mut earlier: Self) {
        earlier.lines.append(&mut self.lines);
        self.lines = earlier.lines;
        self.count += earlier.count;
    }

    /// The last `most` of the lines after the first `seen`, and the count of all. A `seen` from the future is from
    /// before a crash that lost some lines.
    pub fn after(&self, seen: u64, most: usize) -> (Vec<String>, u64) {
        let unseen = most.min(self.count.checked_sub(seen).unwrap_or(self.count) as usize);
        (self.lines.iter().skip(self.lines.len().saturating_sub(unseen)).cloned().collect(), self.count)
    }
}
