//! A frozen view of some of a table's slots, and the chunks that it is written as.
//!
//! A chunk is an envelope round a run of postcard records. A record is a slot and what the slot now
//! holds, which is nothing after a deletion.

use std::sync::Arc;

use crate::table::{PAGE_SLOTS, Page, Slot};
use crate::{KeyGroup, Result, Stored, envelope};

const VERSION: u8 = 1;
/// A chunk ends with the page that takes it to this size.
const CHUNK_BYTES: usize = 1 << 20;

/// Which of a table's entries a snapshot takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those changed since the last checkpoint, or all of them if that keeps the chain short.
    Increment,
    /// All of them, for a checkpoint that stands alone.
    Base,
    /// All of them, for a copy that goes ahead of a move.
    Copy,
    /// Those changed since that copy.
    SinceCopy,
}

/// Shares pages with its table, so it can be written on another thread while the table moves on.
pub struct Snapshot {
    pub group: KeyGroup,
    /// Whether it replaces the snapshots before it.
    pub is_base: bool,
    /// Each is serialised when it is asked for.
    pub chunks: Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>,
}

/// Chunks to apply in order, each to its group's table.
pub type Chunks<'a> = &'a mut dyn Iterator<Item = Result<(KeyGroup, Vec<u8>)>>;

/// A page's position, the slots to take from it, and its contents.
pub(crate) type Selection<V> = (usize, u64, Arc<Page<V>>);

impl Snapshot {
    pub(crate) fn new<V: Stored>(group: KeyGroup, is_base: bool, pages: Vec<Selection<V>>) -> Self {
        // A page is let go as soon as it is written, so that the table need not copy it.
        let mut pages = pages.into_iter();
        let chunks = std::iter::from_fn(move || {
            let mut chunk = vec![VERSION];
            while chunk.len() < CHUNK_BYTES
                && let Some(page) = pages.next()
            {
                if let Err(error) = write_page(page, is_base, &mut chunk) {
                    return Some(Err(error));
                }
            }
            (chunk.len() > 1).then(|| Ok(envelope::close(chunk)))
        });
        Self { group, is_base, chunks: Box::new(chunks) }
    }
}

fn write_page<V: Stored>((at, slots, page): Selection<V>, is_base: bool, chunk: &mut Vec<u8>) -> Result<()> {
    for (offset, entry) in page.iter().enumerate() {
        if slots & (1 << offset) != 0 && (entry.is_some() || !is_base) {
            let contents = entry.as_ref().map(|entry| (serde_bytes::Bytes::new(&entry.key), &entry.value));
            postcard::to_io(&((at * PAGE_SLOTS + offset) as Slot, contents), &mut *chunk)?;
        }
    }
    Ok(())
}

/// Gives `apply` each record of the chunk.
pub(crate) fn read<V: Stored>(chunk: &[u8], mut apply: impl FnMut(Slot, Option<(&[u8], V)>)) -> Result<()> {
    let mut records = envelope::open(VERSION, chunk)?;
    while !records.is_empty() {
        let ((slot, contents), rest) = postcard::take_from_bytes(records)?;
        apply(slot, contents);
        records = rest;
    }
    Ok(())
}
