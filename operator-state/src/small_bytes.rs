//! For `#[serde(with = …)]`. A `SmallVec` by itself is read a byte at a time, into up to twice the room.

use serde::{Deserializer, Serializer};
use smallvec::SmallVec;

/// Writes the bytes as one run.
pub fn serialize<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bytes(bytes)
}

/// Reads them into exactly the room that they need.
pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<SmallVec<[u8; 16]>, D::Error> {
    serde_bytes::deserialize::<&[u8], _>(input).map(SmallVec::from_slice)
}
