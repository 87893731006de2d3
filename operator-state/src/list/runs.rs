//! The runs of all the long lists of one table. They are the entries of a second table, whose keys are numbers.

use serde::{Deserialize, Serialize};

use super::Run;
use crate::{Key, Result, Table};

/// Where a table keeps the parts of its long lists.
#[derive(Default)]
pub struct Runs {
    /// Most tables never have one.
    pub(crate) table: Option<Box<Table<Run>>>,
    last_id: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct RunId([u8; 8]);

impl Runs {
    pub(super) fn add(&mut self, run: Run) -> RunId {
        self.last_id += 1;
        let id = RunId(self.last_id.to_le_bytes());
        self.update(id, |empty| *empty = run);
        id
    }

    #[inline]
    pub(super) fn get(&mut self, id: RunId) -> &Run {
        self.table
            .get_or_insert_default()
            .get(Key::new(&id.0))
            .expect("invariant: a list's runs are in its table")
    }

    /// A run that is left empty is deleted.
    #[inline]
    pub(super) fn update<R>(&mut self, id: RunId, change: impl FnOnce(&mut Run) -> R) -> R {
        self.table.get_or_insert_default().update(Key::new(&id.0), change)
    }

    /// Brings them up to the records of a chunk. Returns how many those were.
    pub(crate) fn apply(&mut self, version: u8, records: &[u8]) -> Result<usize> {
        self.table.get_or_insert_default().apply_records(version, records, |key| {
            self.last_id = self.last_id.max(key.try_into().map_or(0, u64::from_le_bytes));
        })
    }
}
