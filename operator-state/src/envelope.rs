//! The frame of everything that isobar stores: a version byte, the contents, and the xxh3 of both.

use xxhash_rust::xxh3::xxh3_64;

use crate::{Result, StateError};

/// Appends the checksum to bytes that start with their version.
pub(crate) fn close(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

/// Frames the contents, so that [`open`] can tell their version and any damage.
pub fn seal(version: u8, contents: &[u8]) -> Vec<u8> {
    close([&[version], contents].concat())
}

/// The version and the contents, if they are intact and of no later version than `newest`.
pub fn open(newest: u8, bytes: &[u8]) -> Result<(u8, &[u8])> {
    let intact = bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body) == u64::from_le_bytes(**sum));
    match intact.and_then(|(body, _)| body.split_first()) {
        Some((&version, contents)) if (1..=newest).contains(&version) => Ok((version, contents)),
        Some((version, _)) => Err(StateError::Unsupported(format!(
            "the stored data has format version {version}; open it with a newer isobar"
        ))),
        None => Err(StateError::Damaged("its checksum does not match".into())),
    }
}
