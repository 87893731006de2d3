//! A frozen view of a table's changes, and the chunks that it is written as.
//!
//! A chunk is a version byte, a run of postcard records, and the xxh3 of both. A record is a slot
//! and what the slot now holds, which is nothing after a deletion.

use std::collections::BTreeMap;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::Stored;
use crate::table::{PAGE_SLOTS, Page, Slot};

const VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("the snapshot is damaged: its checksum does not match")]
    Damaged,
    #[error("the snapshot has format version {0}; open it with a newer isobar")]
    Version(u8),
    #[error("the snapshot does not hold this operator's state: {0}")]
    Encoding(#[from] postcard::Error),
}

/// Shares pages with its table, so it can be written on another thread while the table moves on.
pub struct Snapshot<V> {
    /// Each changed page's position, its changed slots and its contents.
    pages: Vec<(usize, u64, Arc<Page<V>>)>,
}

impl<V: Stored> Snapshot<V> {
    pub(crate) fn new(pages: Vec<(usize, u64, Arc<Page<V>>)>) -> Self {
        Self { pages }
    }

    /// Serialises one chunk at a time. A chunk ends with the record that takes it to `chunk_bytes`.
    pub fn chunks(&self, chunk_bytes: usize) -> impl Iterator<Item = Result<Vec<u8>, SnapshotError>> {
        let records = self.pages.iter().flat_map(|(at, dirty, page)| {
            let changed = page.iter().enumerate().filter(move |(offset, _)| dirty & (1 << offset) != 0);
            changed.map(move |(offset, entry)| {
                ((at * PAGE_SLOTS + offset) as Slot, entry.as_ref().map(|entry| (&*entry.key, &entry.value)))
            })
        });
        let mut records = records.peekable();
        std::iter::from_fn(move || {
            records.peek()?;
            let mut chunk = vec![VERSION];
            for record in records.by_ref() {
                chunk = match postcard::to_extend(&record, chunk) {
                    Ok(longer) => longer,
                    Err(error) => return Some(Err(error.into())),
                };
                if chunk.len() >= chunk_bytes {
                    break;
                }
            }
            chunk.extend(xxh3_64(&chunk).to_le_bytes());
            Some(Ok(chunk))
        })
    }
}

/// The key and value that each slot holds once all the chunks are applied in order.
pub(crate) fn replay<'a, V: Stored>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Result<BTreeMap<Slot, (Vec<u8>, V)>, SnapshotError> {
    let mut slots = BTreeMap::new();
    for chunk in chunks {
        let mut records = open(chunk)?;
        while !records.is_empty() {
            let ((slot, entry), rest) = postcard::take_from_bytes(records)?;
            match entry {
                Some(entry) => slots.insert(slot, entry),
                None => slots.remove(&slot),
            };
            records = rest;
        }
    }
    Ok(slots)
}

fn open(chunk: &[u8]) -> Result<&[u8], SnapshotError> {
    let intact = chunk.split_last_chunk().filter(|(body, sum)| xxh3_64(body) == u64::from_le_bytes(**sum));
    match intact.and_then(|(body, _)| body.split_first()) {
        Some((&VERSION, records)) => Ok(records),
        Some((&other, _)) => Err(SnapshotError::Version(other)),
        None => Err(SnapshotError::Damaged),
    }
}
