//! A frozen view of some of a table's slots, and the chunks that it is written as.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::ages::PageAges;
use crate::chunk::{self, Kind, Record};
use crate::page::{Page, Place};
use crate::slot::{PAGE_SLOTS, Slot};
use crate::spill::{self, Spilled};
use crate::{KeyGroup, Result, Stored, envelope};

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
pub struct TableSnapshot {
    /// The key group whose table it shows.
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

/// Some of one page's slots, with their ages.
pub(crate) struct Slots {
    pub chosen: u64,
    pub ages: PageAges,
}

enum Piece<V> {
    /// The slots to take, and the table's own page.
    Shared(Slots, Place<V>),
    Written(Result<Vec<u8>>),
    /// The same in a process that is short of memory.
    Spilled(Spilled),
}

impl<V: Stored> Frozen<V> {
    /// Takes each page's position, the slots to take from it, and its contents.
    pub fn new(is_base: bool, pages: impl Iterator<Item = (usize, Slots, Place<V>)>) -> Arc<Self> {
        let pieces = pages.map(|(at, slots, page)| (at, Piece::Shared(slots, page))).collect();
        Arc::new(Self { is_base, pieces: Mutex::new(pieces) })
    }

    /// The table is about to change this page. It must be written anyway, so writing it now saves a copy.
    pub fn write_early(&self, at: usize) {
        if let Some(piece) = self.pieces.lock().get_mut(&at)
            && let Piece::Shared(slots, Place::Memory(page)) = piece
        {
            let mut records = Vec::new();
            *piece = match write_page(at, slots, page, self.is_base, &mut records) {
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

    fn next_chunk(&self, kind: Kind) -> Result<Option<Vec<u8>>> {
        let mut chunk = kind.header().to_vec();
        let next = || self.pieces.lock().pop_first();
        while chunk.len() < CHUNK_BYTES
            && let Some((at, piece)) = next()
        {
            match piece {
                Piece::Shared(slots, place) => {
                    write_page(at, &slots, &*place.read()?, self.is_base, &mut chunk)?
                }
                Piece::Written(records) => chunk.extend(records?),
                Piece::Spilled(records) => chunk.extend(records.read()?),
            }
        }
        Ok((chunk.len() > kind.header().len()).then(|| envelope::close(chunk)))
    }

    pub fn into_chunks(self: Arc<Self>, kind: Kind) -> impl Iterator<Item = Result<Vec<u8>>> {
        std::iter::from_fn(move || self.next_chunk(kind).transpose())
    }
}

fn write_page<V: Stored>(
    at: usize,
    slots: &Slots,
    page: &Page<V>,
    is_base: bool,
    out: &mut Vec<u8>,
) -> Result<()> {
    for (offset, entry) in page.iter().enumerate() {
        if slots.chosen & (1 << offset) != 0 && (entry.is_some() || !is_base) {
            let slot = (at * PAGE_SLOTS + offset) as Slot;
            let entry = entry.as_ref().map(|entry| (&*entry.key, &entry.value));
            chunk::write(Record { slot, entry, age: slots.ages.get(offset) }, out)?;
        }
    }
    Ok(())
}
