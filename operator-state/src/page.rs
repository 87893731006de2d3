//! One page of a table's entries, and where it is.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::spill::Spilled;
use crate::{Result, Stored};

/// An entry or a gap for each slot, up to the last that was ever used.
pub(crate) type Page<V> = Vec<Option<Entry<V>>>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry<V> {
    #[serde(with = "crate::small_bytes")]
    pub key: SmallVec<[u8; 16]>,
    pub value: V,
    /// What the key and the value held besides their own size, after the last edit.
    pub heap_bytes: usize,
}

#[derive(Clone)]
pub(crate) enum Place<V> {
    Memory(Arc<Page<V>>),
    Disk(Arc<Spilled>),
}

impl<V: Stored> Place<V> {
    /// The page itself, or a copy from the disk.
    pub fn read(&self) -> Result<Arc<Page<V>>> {
        match self {
            Self::Memory(page) => Ok(page.clone()),
            Self::Disk(spilled) => Ok(Arc::new(postcard::from_bytes(&spilled.read()?)?)),
        }
    }
}

/// The bytes of memory that a page holds.
pub(crate) fn weight<V>(page: &Page<V>) -> usize {
    size_of_val(&page[..]) + page.iter().flatten().map(|entry| entry.heap_bytes).sum::<usize>()
}
