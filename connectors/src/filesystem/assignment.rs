//! Which of a source's tasks reads a file. Each task lists the folder by itself, and they all come to the same answer.
//!
//! Mostly the file's name decides. A watched file on a disk may be renamed, copied or replaced by a longer one, and must
//! stay with the task that knows how far it has been read. Its first record survives all of that, and so decides.

use std::collections::HashMap;
use std::io::Read;

use isobar_dataflow::{KeyGroup, Share};
use isobar_operator_state::Key;

use super::file::{FileEntry, OpenFile};
use super::ranges::ByteRange;
use super::text_reader::text_of;
use crate::format::{Cutter, FileFormat};

/// A file whose first record does not end within this much text goes to the first group.
const HEAD_BYTES: u64 = 64 << 10;

/// One task's view of who reads what.
#[derive(Default)]
pub struct Assignment {
    pub share: Share,
    /// That of the table, if it is watched.
    watched_format: Option<FileFormat>,
    /// By their ids, the files of the last listing that go by their contents.
    known: HashMap<u64, Known>,
}

#[derive(Clone, Copy)]
struct Known {
    size: u64,
    modified: i64,
    group: KeyGroup,
    /// Whether the file has been this task's at any time.
    was_own: bool,
}

impl Assignment {
    pub fn new(share: Share, watched_format: Option<FileFormat>) -> Self {
        Self { share, watched_format, known: HashMap::new() }
    }

    fn goes_by_contents(&self, entry: &FileEntry) -> bool {
        self.watched_format.is_some() && !self.share.is_whole() && !entry.is_object() && !entry.is_pipe()
    }

    /// Looks into the files of a listing that are new or have changed. One that cannot be opened is nobody's for now.
    pub fn note_listing(&mut self, entries: &[FileEntry]) {
        let mut known = HashMap::new();
        for entry in entries.iter().filter(|entry| self.goes_by_contents(entry)) {
            let before = self.known.get(&entry.id).copied();
            let look = || {
                // The first group's reader reports a file that may not be read.
                let group = match entry.open() {
                    Ok(file) if file.entry.id == entry.id => self.group_by_contents(&file),
                    Err(error) if error.kind() != std::io::ErrorKind::NotFound => KeyGroup::FIRST,
                    _ => return None,
                };
                let was_own =
                    self.share.owned.contains(&group) || before.is_some_and(|before| before.was_own);
                Some(Known { size: entry.size, modified: entry.modified, group, was_own })
            };
            let unchanged =
                before.filter(|before| (before.size, before.modified) == (entry.size, entry.modified));
            known.extend(unchanged.or_else(look).map(|found| (entry.id, found)));
        }
        self.known = known;
    }

    /// `None` while that is not known.
    pub fn group_of(&self, entry: &FileEntry, range: ByteRange) -> Option<KeyGroup> {
        match self.goes_by_contents(entry) {
            true => self.known.get(&entry.id).map(|known| known.group),
            false => Some(self.share.group_of(&entry.name(), range.number())),
        }
    }

    pub fn is_own(&self, entry: &FileEntry, range: ByteRange) -> bool {
        self.group_of(entry, range).is_some_and(|group| self.share.owned.contains(&group))
    }

    /// Whether the file is known to be another task's.
    pub fn is_foreign(&self, entry: &FileEntry) -> bool {
        self.group_of(entry, ByteRange::WHOLE).is_some_and(|group| !self.share.owned.contains(&group))
    }

    pub fn was_own(&self, entry: &FileEntry) -> bool {
        self.known.get(&entry.id).is_some_and(|known| known.was_own)
    }

    /// A file may have got its first record since it was listed.
    pub fn is_still_own(&self, file: &OpenFile) -> bool {
        !self.goes_by_contents(&file.entry) || self.share.owned.contains(&self.group_by_contents(file))
    }

    fn group_by_contents(&self, file: &OpenFile) -> KeyGroup {
        let mark = match &self.watched_format {
            None => None,
            Some(FileFormat::Parquet(_) | FileFormat::Avro(_)) => {
                file.fingerprint(file.entry.size).ok().map(|hash| hash.to_le_bytes().to_vec())
            }
            Some(FileFormat::Text(format)) => {
                let mut head = Vec::new();
                // What cannot be read is for the file's reader to report.
                if let Ok(text) = text_of(file.stream(0), &file.entry.path, format) {
                    let _ = text.take(HEAD_BYTES).read_to_end(&mut head);
                }
                Cutter::first_record(format, &head, (head.len() as u64) < HEAD_BYTES)
            }
        };
        mark.map_or(KeyGroup::FIRST, |mark| self.share.key_groups.of(Key::new(&mark)))
    }
}
