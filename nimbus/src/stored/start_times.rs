//! The record of how long a StatefulSet's last pods took to come: postcard in an envelope.

use std::collections::VecDeque;
use std::time::Duration;

use isobar_operator_state::{StateError, envelope};

/// Version 1 has no such record.
const VERSION: u8 = 2;

/// The oldest is first.
pub fn write(start_times: &VecDeque<Duration>) -> Result<Vec<u8>, StateError> {
    Ok(envelope::seal(VERSION, &postcard::to_stdvec(start_times)?))
}

/// Fails for a record that is damaged, or of a later release.
pub fn read(bytes: &[u8]) -> Result<VecDeque<Duration>, StateError> {
    Ok(postcard::from_bytes(envelope::open(VERSION, bytes)?.1)?)
}
