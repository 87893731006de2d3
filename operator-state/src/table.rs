//! The entries and timers of one key group.
//!
//! Entries sit in small copy-on-write pages and keep their slots, unless a page grows too heavy. A snapshot
//! shares the pages instead of copying them, and a dirty bit for each slot records writes and deletions
//! alike. Checkpoints have one such bit, and a copy that goes ahead of a move has another (`saving`).
//!
//! A timer is a property of its entry, so it cannot outlive the entry or move without it.

mod saving;

use std::hint::black_box;

use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::ages::{Age, PageAges};
use crate::page::{Entry, Page};
use crate::pages::Pages;
use crate::slot::{PAGE_SLOTS, Slot, locate};
use crate::timers::Timers;
use crate::{Key, Runs, StateSize, Stored};
pub use saving::Unsaved;

/// 2⁶⁴ over the golden ratio, as in Fibonacci hashing.
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Old entries are looked for this many times in a time-to-live, so one may outlive it by that share.
pub const SWEEPS_PER_TTL: usize = 4;

/// A hash table from the keys of one group to their values, which tracks what has changed.
#[derive(Default)]
pub struct Table<V> {
    index: HashTable<IndexEntry>,
    pages: Pages<V>,
    unsaved: Unsaved,
    /// For each page, the slots that changed since the last copy.
    uncopied: Vec<u64>,
    ages: Vec<PageAges>,
    /// What an update is stamped with.
    pub(crate) now: Age,
    swept_at: Age,
    timers: Timers,
    runs: Runs,
    heap_bytes: usize,
}

/// Leads from a key to its slot.
struct IndexEntry {
    /// The low half of the key's hash, so that growing the index reads no page.
    half_hash: u32,
    slot: Slot,
}

/// Spreads half a hash over the 64 bits that the index expects.
fn widen(half: u32) -> u64 {
    u64::from(half).wrapping_mul(HASH_MULTIPLIER)
}

impl<V: Stored> Table<V> {
    /// The key's value, unless it is vacant. It may be read back from disk.
    pub fn get(&mut self, key: Key) -> Option<&V> {
        let slot = self.find(key)?;
        self.entry(slot).map(|entry| &entry.value)
    }

    /// The same, with what its lists are read through.
    pub fn get_with_runs(&mut self, key: Key) -> Option<(&V, &mut Runs)> {
        let slot = self.find(key)?;
        Some((&self.pages.entry(locate(slot))?.value, &mut self.runs))
    }

    /// Lets `change` edit the key's value, then brings its timer, size and dirty mark up to date.
    pub fn update<R>(&mut self, key: Key, change: impl FnOnce(&mut V) -> R) -> R {
        self.update_with_runs(key, |value, _| change(value))
    }

    /// The same for a value that has lists.
    pub fn update_with_runs<R>(&mut self, key: Key, change: impl FnOnce(&mut V, &mut Runs) -> R) -> R {
        let slot = self.find(key).unwrap_or_else(|| self.insert(key, 0));
        let result = self.edit(slot, |_, value, runs| change(value, runs));
        let (page, _) = locate(slot);
        if self.pages.is_overfull(page) {
            self.relocate(slot, key);
        }
        result
    }

    /// Its keys and their bytes, whether in memory or spilled.
    pub fn size(&self) -> StateSize {
        let keys = self.index.len();
        let in_runs = self.runs.table.as_ref().map_or(0, |runs| runs.size().bytes);
        StateSize {
            keys: keys as u64,
            bytes: (keys * size_of::<Entry<V>>() + self.heap_bytes) as u64 + in_runs,
        }
    }

    /// The earliest timer of any entry, in microseconds of event time.
    pub fn next_timer(&self) -> Option<i64> {
        self.timers.first().map(|(time, _)| time)
    }

    /// Lets `change` edit every entry.
    pub(crate) fn update_all(&mut self, change: &mut impl FnMut(&[u8], &mut V)) {
        for slot in 0..(self.pages.len() * PAGE_SLOTS) as Slot {
            if self.entry(slot).is_some() {
                self.edit(slot, |key, value, _| change(key, value));
            }
        }
    }

    /// Lets `change` bring every entry into another form, until it fails. That renews no time-to-live.
    pub fn rewrite_all<E>(
        &mut self,
        mut change: impl FnMut(&mut V, &mut Runs) -> Result<(), E>,
    ) -> Result<(), E> {
        for slot in 0..(self.pages.len() * PAGE_SLOTS) as Slot {
            if self.entry(slot).is_some() {
                let (page, offset) = locate(slot);
                let age = self.ages[page].get(offset);
                self.edit(slot, |_, value, runs| change(value, runs))?;
                self.ages[page].set(offset, age);
            }
        }
        Ok(())
    }

    /// Shows `visit` every key and its value.
    pub fn for_each(&mut self, mut visit: impl FnMut(&[u8], &V, &mut Runs)) {
        for slot in 0..(self.pages.len() * PAGE_SLOTS) as Slot {
            if let Some(entry) = self.pages.entry(locate(slot)) {
                visit(&entry.key, &entry.value, &mut self.runs);
            }
        }
    }

    /// Deletes the entries that are over `ttl` milliseconds old, unless they wait for a timer. Those of
    /// unknown age count from now.
    pub(crate) fn expire(&mut self, ttl: u64) {
        if self.now.0.abs_diff(self.swept_at.0) < ttl / SWEEPS_PER_TTL as u64 {
            return;
        }
        self.swept_at = self.now;
        for page in 0..self.ages.len() {
            let taken = self.pages.taken(page);
            for offset in (0..PAGE_SLOTS).filter(|offset| taken >> offset & 1 == 1) {
                let slot = (page * PAGE_SLOTS + offset) as Slot;
                let age = self.ages[page].get(offset);
                if age == Age::UNKNOWN {
                    self.touch(page, offset);
                } else if self.now.0.saturating_sub(age.0) > ttl && !self.has_pending_timer(slot) {
                    self.edit(slot, |_, value, runs| std::mem::take(value).release(runs));
                }
            }
        }
    }

    /// Whether the entry has a timer before the end of the input.
    fn has_pending_timer(&mut self, slot: Slot) -> bool {
        self.entry(slot).and_then(|entry| entry.value.timer()).is_some_and(|time| time < i64::MAX)
    }

    /// Lets `change` edit the entry whose timer is earliest.
    pub(crate) fn fire_next(&mut self, change: impl FnOnce(&[u8], &mut V, &mut Runs)) {
        if let Some((_, slot)) = self.timers.first() {
            self.edit(slot, change);
        }
    }

    /// The slot that the key's hash points to. It may hold another key.
    pub(crate) fn likely_slot(&self, key: Key) -> Option<Slot> {
        let half = key.hash as u32;
        self.index.find(widen(half), |indexed| indexed.half_hash == half).map(|indexed| indexed.slot)
    }

    /// Reads the marks that an edit would set, and gives the slot's page and offset unless that page is on disk.
    pub(crate) fn prefetch(&self, slot: Slot) -> Option<(&Page<V>, usize)> {
        let (page, offset) = locate(slot);
        black_box(self.unsaved.slots[page] | self.uncopied[page]);
        Some((self.pages.resident(page)?, offset))
    }

    fn entry(&mut self, slot: Slot) -> Option<&Entry<V>> {
        self.pages.entry(locate(slot))
    }

    fn find(&mut self, key: Key) -> Option<Slot> {
        let half = key.hash as u32;
        let matches = |indexed: &IndexEntry| {
            indexed.half_hash == half
                && self
                    .pages
                    .entry(locate(indexed.slot))
                    .is_some_and(|entry| Key { bytes: &entry.key, ..key } == key)
        };
        self.index.find(widen(half), matches).map(|indexed| indexed.slot)
    }

    /// Makes the slot, if it is not there.
    fn make_slot(&mut self, slot: Slot) {
        let (page, offset) = locate(slot);
        if self.pages.len() <= page {
            self.unsaved.slots.resize(page + 1, 0);
            self.uncopied.resize(page + 1, 0);
            self.ages.resize(page + 1, Default::default());
        }
        self.pages.make(page, offset);
    }

    fn insert(&mut self, key: Key, heap_bytes: usize) -> Slot {
        let (page, offset) = self.pages.vacancy(heap_bytes);
        let slot = (page * PAGE_SLOTS + offset) as Slot;
        self.occupy(slot, key);
        slot
    }

    /// To a checkpoint, it is a deletion and an insertion.
    #[cold]
    fn relocate(&mut self, slot: Slot, key: Key) {
        let Some(heap_bytes) = self.entry(slot).map(|entry| entry.heap_bytes) else { return };
        let value = self.edit(slot, |_, value, _| std::mem::take(value));
        let slot = self.insert(key, heap_bytes);
        self.edit(slot, |_, stored, _| *stored = value);
    }

    /// An edit must follow.
    fn occupy(&mut self, slot: Slot, key: Key) {
        let (page, offset) = locate(slot);
        self.make_slot(slot);
        self.pages.make_mut(page)[offset] =
            Some(Entry { key: SmallVec::from_slice(key.bytes), value: V::default(), heap_bytes: 0 });
        let half = key.hash as u32;
        self.index.insert_unique(widen(half), IndexEntry { half_hash: half, slot }, |indexed| {
            widen(indexed.half_hash)
        });
    }

    #[inline]
    fn touch(&mut self, page: usize, offset: usize) {
        self.unsaved.slots[page] |= 1 << offset;
        self.uncopied[page] |= 1 << offset;
        self.ages[page].set(offset, self.now);
    }

    /// Every change to an entry goes through here, which keeps its marks, timer, size and index in step with it.
    fn edit<R>(&mut self, slot: Slot, change: impl FnOnce(&[u8], &mut V, &mut Runs) -> R) -> R {
        let (page, offset) = locate(slot);
        self.touch(page, offset);
        let place = &mut self.pages.make_mut(page)[offset];
        let entry = place.as_mut().expect("invariant: an indexed slot holds an entry");

        let old_timer = entry.value.timer();
        let result = change(&entry.key, &mut entry.value, &mut self.runs);
        let vacant = entry.value.is_vacant();
        let new_timer = entry.value.timer().filter(|_| !vacant);
        if old_timer != new_timer {
            if let Some(time) = old_timer {
                self.timers.clear(time, slot);
            }
            if let Some(time) = new_timer {
                self.timers.set(time, slot);
            }
        }

        let key_bytes = if entry.key.spilled() { entry.key.len() } else { 0 };
        let heap_bytes = if vacant { 0 } else { key_bytes + entry.value.heap_bytes() };
        let before = std::mem::replace(&mut entry.heap_bytes, heap_bytes);
        if vacant {
            let hash = widen(Key::new(&entry.key).hash as u32);
            if let Ok(indexed) = self.index.find_entry(hash, |indexed| indexed.slot == slot) {
                indexed.remove();
            }
            *place = None;
        }
        self.heap_bytes = self.heap_bytes + heap_bytes - before;
        self.pages.record_change((page, offset), before, (!vacant).then_some(heap_bytes));
        result
    }
}
