//! What a server keeps of a job besides its checkpoints: JSON in an envelope.
//!
//! The report is stored in the form that users read, whose later versions only add fields.

use isobar_dataflow::Result;
use isobar_operator_state::envelope;
use serde::{Deserialize, Serialize};

use crate::Report;

const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    /// Set once the job has ended.
    pub report: Option<Report>,
}

impl Record {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let (_, json) = envelope::open(VERSION, bytes)?;
        Ok(serde_json::from_slice(json).map_err(|error| error.to_string())?)
    }

    pub fn write(&self) -> Vec<u8> {
        envelope::seal(VERSION, &serde_json::to_vec(self).expect("invariant: a record is plain data"))
    }
}
