//! The stored form of a table's slots, by version: an envelope round a run of postcard records.
//!
//! In version 2, a byte before the records tells whether they are entries or the runs of lists.
//!
//! A value's layout is in the module `stored` of its bolt's crate. One that has changed is read from its older
//! form by [`Stored::from_version_1`].

use crate::ages::Age;
use crate::slot::Slot;
use crate::{Result, StateError, Stored, envelope};

const VERSION: u8 = 2;
/// No group has this many keys. A higher slot would only make a table take all the memory.
const MAX_SLOT: Slot = 1 << 27;

/// Which of a group's two tables a chunk belongs to.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Entries = 0,
    Runs = 1,
}

impl Kind {
    /// What such a chunk starts with.
    pub fn header(self) -> [u8; 2] {
        [VERSION, self as u8]
    }
}

/// A chunk's version, its kind and its records.
pub(crate) fn open(chunk: &[u8]) -> Result<(u8, Kind, &[u8])> {
    match envelope::open(VERSION, chunk)? {
        (1, records) => Ok((1, Kind::Entries, records)),
        (version, [0, records @ ..]) => Ok((version, Kind::Entries, records)),
        (version, [1, records @ ..]) => Ok((version, Kind::Runs, records)),
        _ => Err(StateError::Damaged("it is of no known kind".into())),
    }
}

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

/// Gives `apply` each of a chunk's records.
pub(crate) fn read<V: Stored>(version: u8, mut bytes: &[u8], mut apply: impl FnMut(Record<V>)) -> Result<()> {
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
