//! The latest lines that a job's master said and its workers printed.

use std::collections::VecDeque;

use isobar_types::{Type, Value, text, time};

use crate::api::Logs;

const MAX_LINES: usize = 5000;

#[derive(Default)]
pub struct Log {
    lines: VecDeque<String>,
    /// How many lines there have ever been.
    count: u64,
}

impl Log {
    pub fn add(&mut self, line: &str) {
        let mut stamped = String::new();
        text::write_result(&Type::Timestamp(3), &Value::from(time::truncate(time::now(), 3)), &mut stamped);
        self.lines.push_back(format!("{stamped} {line}"));
        self.lines.drain(..self.lines.len().saturating_sub(MAX_LINES));
        self.count += 1;
    }

    /// A count from the future is an earlier leader's, whose lines are gone.
    pub fn after(&self, seen: u64, most: usize) -> Logs {
        let unseen = most.min(self.count.checked_sub(seen).unwrap_or(self.count) as usize);
        Logs {
            lines: self.lines.iter().skip(self.lines.len().saturating_sub(unseen)).cloned().collect(),
            next: self.count,
        }
    }
}
