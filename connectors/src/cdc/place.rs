//! How far a capture has come, as it is stored, and the changes between two such places.

use isobar_dataflow::Bookmark;
use serde::{Deserialize, Serialize};

use super::Cursor;
use super::row::Change;

#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    /// The end of some transaction. `None` until the log has been opened.
    pub log: Option<Bookmark>,
    /// How many of the changes after that have been released.
    pub passed: u64,
    pub snapshot: Snapshot,
    /// The names of the columns that the snapshot has read.
    pub columns: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Snapshot {
    /// The rows up to this one have been released.
    After(Cursor),
    Done,
    /// The job reads only the log.
    Skipped,
}

impl Place {
    /// Has the table copied again, unless the job never copies it.
    pub fn restart_snapshot(&mut self) {
        if self.snapshot != Snapshot::Skipped {
            self.snapshot = Snapshot::After(Cursor::new());
        }
    }
}

/// Some changes, all from the log or all from the snapshot. One with none tells of a new place.
pub struct Piece {
    pub start: Place,
    pub changes: Vec<Change>,
    /// For the snapshot, the place of each row.
    pub cursors: Vec<Cursor>,
    pub end: Place,
}

impl Piece {
    /// The place after this many of its changes.
    pub fn place_after(&self, count: usize) -> Place {
        match count.checked_sub(1).and_then(|last| self.cursors.get(last)) {
            _ if count >= self.changes.len() => self.end.clone(),
            Some(cursor) => Place { snapshot: Snapshot::After(cursor.clone()), ..self.start.clone() },
            None => Place { passed: self.start.passed + count as u64, ..self.start.clone() },
        }
    }
}
