//! A checkpoint's manifest: JSON in an envelope.
//!
//! Its types are in `state`, `plan` and `topology`. `version_1` upgrades the JSON of the first format.

mod plan;
mod state;
mod topology;
mod version_1;

use isobar_dataflow::{Error, Result, Topology};
use isobar_operator_state::envelope;
use isobar_stored::{LoadError, StoredAs};
use serde::{Deserialize, Serialize};

use crate::checkpoints::JobSnapshot;

const VERSION: u8 = 2;

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// Tells its writer's from another's with the same contents.
    nonce: u64,
    snapshot: state::JobSnapshot,
}

/// `nonce` must be one that no other master would choose.
pub fn write(snapshot: &JobSnapshot, nonce: u64) -> Vec<u8> {
    let manifest = Manifest { nonce, snapshot: StoredAs::store(snapshot) };
    envelope::seal(VERSION, &serde_json::to_vec(&manifest).expect("invariant: a manifest is plain data"))
}

/// `url` is what an error calls it.
pub fn read(bytes: &[u8], url: &str) -> Result<JobSnapshot> {
    let (version, json) = envelope::open(VERSION, bytes).map_err(|error| error.in_file(url))?;
    let manifest: serde_json::Result<Manifest> = match version {
        1 => serde_json::from_slice(json).and_then(version_1::upgrade).and_then(serde_json::from_value),
        _ => serde_json::from_slice(json),
    };
    let snapshot = manifest.map_err(LoadError::new).and_then(|manifest| manifest.snapshot.load());
    snapshot.map_err(|why| Error::Final(format!("{url} is not a checkpoint: {why}")))
}

/// The topology as a manifest has it. Unlike its `Debug` form, this stays the same when the code's names change.
pub fn stored_topology(topology: &Topology) -> String {
    serde_json::to_string(&topology::Topology::store(topology)).expect("invariant: a topology is plain data")
}
