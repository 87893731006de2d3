//! What one task knows of the ranges that have been read.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::filesystem::file::FileEntry;
use crate::filesystem::position::{RangeRecord, TextEnd};
use crate::filesystem::ranges::ByteRange;

#[derive(Default)]
pub struct FinishedRanges {
    /// Those that this task's position holds. It is only added to, so that a position is just its length.
    own: Arc<Mutex<Vec<RangeRecord>>>,
    /// By the id of their file and their end, where the text after each range starts, whoever has read it.
    ends: BTreeMap<(u64, u64), TextEnd>,
}

impl FinishedRanges {
    pub fn note(&mut self, record: RangeRecord, is_own: bool) {
        self.ends.extend(record.end.map(|end| ((record.id, record.range.until), end)));
        if is_own {
            self.own.lock().push(record);
        }
    }

    /// The nearest place before the range from which its text can be read on.
    pub fn end_before(&self, file: &FileEntry, range: ByteRange) -> Option<TextEnd> {
        self.ends.range((file.id, 0)..=(file.id, range.from)).next_back().map(|(_, end)| *end)
    }

    /// Gives its own as they are now, whenever it is called.
    pub fn snapshot(&self) -> impl Fn() -> Vec<RangeRecord> + Send + use<> {
        let records = self.own.clone();
        let length = self.own.lock().len();
        move || records.lock()[..length].to_vec()
    }
}
