//! The entries and timers of one key group.
//!
//! Entries sit in small copy-on-write pages and never change slot. A snapshot shares the pages
//! instead of copying them, and one dirty bit a slot records writes and deletions alike.
//!
//! A timer is a property of its entry, so it cannot outlive the entry or move without it.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashTable;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use crate::snapshot::{self, Snapshot, SnapshotError};
use crate::{Key, StateSize};

/// What a bolt keeps for one key. A key that was never written holds the default value.
pub trait Stored: Default + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Whether there is nothing left to remember. The table then deletes the entry.
    fn is_vacant(&self) -> bool;

    /// The memory that the value holds besides its own size.
    fn heap_bytes(&self) -> usize;

    /// The watermark at which the bolt wants to see this key again.
    fn timer(&self) -> Option<i64> {
        None
    }
}

/// The value of a bolt that remembers nothing.
impl Stored for () {
    fn is_vacant(&self) -> bool {
        true
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

pub(crate) type Slot = u32;
pub(crate) type Page<V> = Vec<Option<Entry<V>>>;
pub(crate) const PAGE_SLOTS: usize = u64::BITS as usize;

#[derive(Clone)]
pub(crate) struct Entry<V> {
    pub key: SmallVec<[u8; 16]>,
    pub value: V,
    bytes: usize,
}

#[derive(Default)]
pub struct Table<V> {
    /// The low half of each key's hash and its slot, so that growing reads no page.
    index: HashTable<(u32, Slot)>,
    pages: Vec<Arc<Page<V>>>,
    /// For each page, the slots that changed since the last snapshot.
    dirty: Vec<u64>,
    free: Vec<Slot>,
    timers: BTreeSet<(i64, Slot)>,
    bytes: usize,
}

/// Spreads half a hash over the 64 bits that the index expects.
fn widen(half: u32) -> u64 {
    u64::from(half).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn locate(slot: Slot) -> (usize, usize) {
    (slot as usize / PAGE_SLOTS, slot as usize % PAGE_SLOTS)
}

impl<V: Stored> Table<V> {
    pub fn get(&self, key: Key) -> Option<&V> {
        self.entry(self.find(key)?).map(|entry| &entry.value)
    }

    /// Lets `change` edit the key's value, then brings its timer, size and dirty mark up to date.
    pub fn update<R>(&mut self, key: Key, change: impl FnOnce(&mut V) -> R) -> R {
        let slot = self.find(key).unwrap_or_else(|| {
            let slot = self.free.pop().unwrap_or(self.index.len() as Slot);
            self.occupy(slot, key);
            slot
        });
        self.edit(slot, |_, value| change(value))
    }

    pub fn size(&self) -> StateSize {
        StateSize { keys: self.index.len() as u64, bytes: self.bytes as u64 }
    }

    pub fn next_timer(&self) -> Option<i64> {
        self.timers.first().map(|(time, _)| *time)
    }

    /// Lets `change` edit the entry whose timer is earliest.
    pub(crate) fn fire_next(&mut self, change: impl FnOnce(&[u8], &mut V)) {
        if let Some(&(_, slot)) = self.timers.first() {
            self.edit(slot, change);
        }
    }

    /// Everything that changed since the last snapshot. Takes time by the page, not by the entry.
    pub fn snapshot_changes(&mut self) -> Snapshot<V> {
        let changed =
            self.pages.iter().zip(&mut self.dirty).enumerate().filter(|(_, (_, dirty))| **dirty != 0);
        Snapshot::new(changed.map(|(at, (page, dirty))| (at, std::mem::take(dirty), page.clone())).collect())
    }

    /// The whole table, as a base that later changes apply to.
    pub fn snapshot_all(&mut self) -> Snapshot<V> {
        self.dirty.fill(u64::MAX);
        self.snapshot_changes()
    }

    /// Rebuilds a table from the chunks of its snapshots, oldest first.
    pub fn restore<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<Self, SnapshotError> {
        let mut table = Self::default();
        for (slot, (key, value)) in snapshot::replay::<V>(chunks)? {
            table.occupy(slot, Key::new(&key));
            table.edit(slot, |_, stored| *stored = value);
        }
        let slots = (table.pages.len() * PAGE_SLOTS) as Slot;
        table.free = (0..slots).rev().filter(|slot| table.entry(*slot).is_none()).collect();
        table.dirty.fill(0);
        Ok(table)
    }

    fn entry(&self, slot: Slot) -> Option<&Entry<V>> {
        let (page, offset) = locate(slot);
        self.pages[page].get(offset)?.as_ref()
    }

    fn find(&self, key: Key) -> Option<Slot> {
        let half = key.hash as u32;
        let matches = |(other, slot): &(u32, Slot)| {
            *other == half && self.entry(*slot).is_some_and(|entry| *entry.key == *key.bytes)
        };
        self.index.find(widen(half), matches).map(|(_, slot)| *slot)
    }

    fn occupy(&mut self, slot: Slot, key: Key) {
        let (page, offset) = locate(slot);
        if self.pages.len() <= page {
            self.pages.resize_with(page + 1, Arc::default);
            self.dirty.resize(page + 1, 0);
        }
        let page = Arc::make_mut(&mut self.pages[page]);
        if page.len() <= offset {
            page.resize(offset + 1, None);
        }
        page[offset] = Some(Entry { key: SmallVec::from_slice(key.bytes), value: V::default(), bytes: 0 });
        let half = key.hash as u32;
        self.index.insert_unique(widen(half), (half, slot), |(half, _)| widen(*half));
    }

    fn edit<R>(&mut self, slot: Slot, change: impl FnOnce(&[u8], &mut V) -> R) -> R {
        let (page, offset) = locate(slot);
        self.dirty[page] |= 1 << offset;
        let place = &mut Arc::make_mut(&mut self.pages[page])[offset];
        let entry = place.as_mut().expect("invariant: an indexed slot holds an entry");

        let old_timer = entry.value.timer();
        let result = change(&entry.key, &mut entry.value);
        let vacant = entry.value.is_vacant();
        let new_timer = entry.value.timer().filter(|_| !vacant);
        if old_timer != new_timer {
            if let Some(time) = old_timer {
                self.timers.remove(&(time, slot));
            }
            self.timers.extend(new_timer.map(|time| (time, slot)));
        }

        self.bytes -= entry.bytes;
        if vacant {
            let hash = widen(Key::new(&entry.key).hash as u32);
            if let Ok(indexed) = self.index.find_entry(hash, |(_, other)| *other == slot) {
                indexed.remove();
            }
            *place = None;
            self.free.push(slot);
        } else {
            let key_bytes = if entry.key.spilled() { entry.key.len() } else { 0 };
            entry.bytes = size_of::<Entry<V>>() + key_bytes + entry.value.heap_bytes();
            self.bytes += entry.bytes;
        }
        result
    }
}
