//! The last checkpoint in which each sink had output, and whether that has been committed.
//!
//! A manifest cannot tell either: it is written before the commit, and says nothing once it is damaged.

use std::collections::BTreeMap;

use isobar_dataflow::{OutputStatus, Result};
use isobar_operator_state::{StateError, Storage, envelope};
use serde::{Deserialize, Serialize};

use crate::checkpoints::JobSnapshot;

pub const FILE: &str = "output";
const VERSION: u8 = 2;

/// By the sink's lineage. It is stored as it is, in JSON.
#[derive(Default, Serialize, Deserialize)]
pub struct OutputLog(BTreeMap<String, Entry>);

#[derive(Serialize, Deserialize)]
struct Entry {
    checkpoint: u64,
    is_committed: bool,
}

impl OutputLog {
    /// One that is missing or damaged is empty, which leaves each sink to its own checks.
    pub fn read(storage: &Storage) -> Result<Self> {
        let read = |bytes: Vec<u8>| {
            Ok(serde_json::from_slice(envelope::open(VERSION, &bytes)?.1).unwrap_or_default())
        };
        match storage.get(FILE, None).and_then(read) {
            Err(StateError::Damaged(_)) => Ok(Self::default()),
            log => Ok(log?),
        }
    }

    /// Notes the sinks that have output in this checkpoint, if any do.
    pub fn note(&mut self, snapshot: &JobSnapshot, is_committed: bool, storage: &Storage) -> Result<()> {
        let pending =
            Vec::from_iter(snapshot.components.iter().filter(|state| state.output == OutputStatus::Pending));
        if pending.is_empty() {
            return Ok(());
        }
        for sink in pending {
            self.0.insert(sink.lineage.clone(), Entry { checkpoint: snapshot.taken.0, is_committed });
        }
        let json = serde_json::to_vec(self).expect("invariant: the log is plain data");
        Ok(storage.put(FILE, envelope::seal(VERSION, &json))?)
    }

    /// Adds what has become known since the checkpoint was taken. `is_fallback` says that a later one is damaged.
    pub fn update(&self, snapshot: &mut JobSnapshot, is_fallback: bool) {
        for state in &mut snapshot.components {
            match self.0.get(&state.lineage) {
                Some(last) if last.checkpoint > snapshot.taken.0 && is_fallback => {
                    state.output = OutputStatus::Superseded
                }
                Some(last) if last.checkpoint == snapshot.taken.0 && last.is_committed => {
                    state.output = OutputStatus::Committed
                }
                _ => {}
            }
        }
        if let Some(before) = &mut snapshot.rollback {
            self.update(before, is_fallback);
        }
    }
}
