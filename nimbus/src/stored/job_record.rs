//! What a server keeps of a job besides its checkpoints: JSON in an envelope.

mod report;

use isobar_dataflow::{Error, Result};
use isobar_operator_state::envelope;
use isobar_stored::{StoredAs, stored};

use crate::Report;

/// A report as it is stored, in a job's record or with its history.
pub type StoredReport = report::Report;

/// Version 1 lacks the fields that have a default.
const VERSION: u8 = 2;

/// What a new leader needs to find a job again.
pub struct JobRecord {
    /// Names the job's checkpoints and workers. Unlike the job's name, it is never used again.
    pub id: String,
    /// Set once the job has ended.
    pub report: Option<Report>,
}

stored!(struct StoredRecord for JobRecord { id: String, report: Option<report::Report> });

impl JobRecord {
    /// Fails if the bytes are damaged, or of a newer format.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let (_, json) = envelope::open(VERSION, bytes)?;
        let stored: StoredRecord =
            serde_json::from_slice(json).map_err(|error| Error::Failed(error.to_string()))?;
        stored.load().map_err(|error| Error::Failed(error.to_string()))
    }

    /// The record in the current format.
    pub fn write(&self) -> Vec<u8> {
        let json = serde_json::to_vec(&StoredRecord::store(self)).expect("invariant: a record is plain data");
        envelope::seal(VERSION, &json)
    }
}
