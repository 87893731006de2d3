//! A frozen view of some of a table's slots, and the chunks that it is written as.
//!
//! A chunk is an envelope round a run of postcard records. A record is a slot and what the slot now
//! holds, which is nothing after a deletion.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::pages::{PAGE_SLOTS, Page, Place};
use crate::spill::{self, Spilled};
use crate::table::Slot;
use crate::{KeyGroup, Result, StateError, Stored, envelope};

const VERSION: u8 = 1;
/// No group has this many keys. A higher slot would only make a table take all the memory.
const MAX_SLOT: Slot = 1 << 27;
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

/// The pages that a snapshot has yet to put in a chunk, by position. Its table knows of them too.
pub(crate) struct Frozen<V> {
    is_base: bool,
    pieces: Mutex<BTreeMap<usize, Piece<V>>>,
}

enum Piece<V> {
    /// The slots to take, and the table's own page.
    Shared(u64, Place<V>),
    Written(Result<Vec<u8>>),
    /// The same in a process that is short of memory.
    Spilled(Spilled),
}

impl<V: Stored> Frozen<V> {
    /// Takes each page's position, the slots to take from it, and its contents.
    pub fn new(is_base: bool, pages: impl Iterator<Item = (usize, u64, Place<V>)>) -> Arc<Self> {
        let pieces = pages.map(|(at, slots, page)| (at, Piece::Shared(slots, page))).collect();
        Arc::new(Self { is_base, pieces: Mutex::new(pieces) })
    }

    /// The table is about to change this page. It must be written anyway, so writing it now saves a copy.
    pub fn let_go(&self, at: usize) {
        if let Some(piece) = self.pieces.lock().get_mut(&at)
            && let Piece::Shared(slots, Place::Memory(page)) = piece
        {
            let mut records = Vec::new();
            *piece = match write_page(at, *slots, page, self.is_base, &mut records) {
                Ok(()) if spill::has_begun() => {
                    Spilled::write(&records).map_or_else(|error| Piece::Written(Err(error)), Piece::Spilled)
                }
                written => Piece::Written(written.map(|()| records)),
            };
        }
    }

    /// The table has moved this page to disk, which frees its memory only if the snapshot goes along.
    pub fn follow(&self, at: usize, page: &Arc<Page<V>>, to: &Place<V>) {
        if let Some(Piece::Shared(_, place)) = self.pieces.lock().get_mut(&at)
            && matches!(place, Place::Memory(own) if Arc::ptr_eq(own, page))
        {
            *place = to.clone();
        }
    }

    fn next_chunk(&self) -> Result<Option<Vec<u8>>> {
        let (mut chunk, next) = (vec![VERSION], || self.pieces.lock().pop_first());
        while chunk.len() < CHUNK_BYTES
            && let Some((at, piece)) = next()
        {
            match piece {
                Piece::Shared(slots, place) => {
                    write_page(at, slots, &*place.read()?, self.is_base, &mut chunk)?
                }
                Piece::Written(records) => chunk.extend(records?),
                Piece::Spilled(records) => chunk.extend(records.read()?),
            }
        }
        Ok((chunk.len() > 1).then(|| envelope::close(chunk)))
    }

    pub fn into_snapshot(self: Arc<Self>, group: KeyGroup) -> Snapshot {
        let is_base = self.is_base;
        Snapshot {
            group,
            is_base,
            chunks: Box::new(std::iter::from_fn(move || self.next_chunk().transpose())),
        }
    }
}

fn write_page<V: Stored>(
    at: usize,
    slots: u64,
    page: &Page<V>,
    is_base: bool,
    chunk: &mut Vec<u8>,
) -> Result<()> {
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
        if slot > MAX_SLOT {
            return Err(StateError::Damaged(format!("it has a record for the slot {slot}")));
        }
        apply(slot, contents);
        records = rest;
    }
    Ok(())
}
