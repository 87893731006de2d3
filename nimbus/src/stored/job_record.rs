//! What a server keeps of a job besides its checkpoints: JSON in an envelope.

mod report;

use isobar_dataflow::Result;
use isobar_operator_state::envelope;
use isobar_stored::{StoredAs, stored};

use crate::Report;

const VERSION: u8 = 1;

pub struct Record {
    pub id: String,
    /// Set once the job has ended.
    pub report: Option<Report>,
}

stored!(struct Version1 for Record { id: String, report: Option<report::Report> });

impl Record {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let (_, json) = envelope::open(VERSION, bytes)?;
        let stored: Version1 = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        Ok(stored.load()?)
    }

    pub fn write(&self) -> Vec<u8> {
        let json = serde_json::to_vec(&Version1::store(self)).expect("invariant: a record is plain data");
        envelope::seal(VERSION, &json)
    }
}
