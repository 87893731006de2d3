//! The stored form of a table's slots, by version: an envelope round a run of postcard records.
//!
//! A value's layout is in the module `stored` of its bolt's crate. One that has changed is read from its older
//! form by [`Stored::from_version_1`].

use crate::ages::Age;
use crate::slot::Slot;
use crate::{Result, StateError, Stored, envelope};

pub(crate) const VERSION: u8 = 2;
/// No group has this many keys. A higher slot would only make a table take all the memory.
const MAX_SLOT: Slot = 1 << 27;

/// What a slot holds, which is nothing after a deletion.
pub(crate) struct Record<'a, V> {
    pub slot: Slot,
    pub entry: Option<(&'a [u8], V)>,
    pub age: Age,
}

/// Version 1 has the slot and an optional key and value. Version 2 adds when the value was last updated.
pub(crate) fn write<V: Stored>(record: Record<&V>, chunk: &mut Vec<u8>) -> Result<()> {
    let entry = record.entry.map(|(key, value)| (serde_bytes::Bytes::new(key), value, record.age.0));
    postcard::to_io(&(record.slot, entry), chunk)?;
    Ok(())
}

/// Gives `apply` each record of the chunk.
pub(crate) fn read<V: Stored>(chunk: &[u8], mut apply: impl FnMut(Record<V>)) -> Result<()> {
    let (version, mut bytes) = envelope::open(VERSION, chunk)?;
    while !bytes.is_empty() {
        let (record, rest) = if version == 1 { read_version_1(bytes)? } else { read_version_2(bytes)? };
        if record.slot > MAX_SLOT {
            return Err(StateError::Damaged(format!("it has a record for the slot {}", record.slot)));
        }
        apply(record);
        bytes = rest;
    }
    Ok(())
}

fn read_version_1<V: Stored>(bytes: &[u8]) -> Result<(Record<'_, V>, &[u8])> {
    let ((slot, key), rest) = postcard::take_from_bytes::<(Slot, Option<&[u8]>)>(bytes)?;
    let Some(key) = key else { return Ok((Record { slot, entry: None, age: Age::UNKNOWN }, rest)) };
    let (value, rest) = V::from_version_1(rest)?;
    Ok((Record { slot, entry: Some((key, value)), age: Age::UNKNOWN }, rest))
}

fn read_version_2<V: Stored>(bytes: &[u8]) -> Result<(Record<'_, V>, &[u8])> {
    let ((slot, entry), rest) = postcard::take_from_bytes::<(Slot, Option<(&[u8], V, u64)>)>(bytes)?;
    let age = entry.as_ref().map_or(Age::UNKNOWN, |(_, _, updated)| Age(*updated));
    Ok((Record { slot, entry: entry.map(|(key, value, _)| (key, value)), age }, rest))
}
