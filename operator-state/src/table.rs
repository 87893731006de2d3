//! The entries and timers of one key group.
//!
//! Entries sit in small copy-on-write pages and keep their slots, unless a page grows too heavy. A snapshot
//! shares the pages instead of copying them, and a dirty bit for each slot records writes and deletions
//! alike. Checkpoints have one such bit, and a copy that goes ahead of a move has another.
//!
//! A timer is a property of its entry, so it cannot outlive the entry or move without it.

use std::hint::black_box;
use std::sync::Arc;

use hashbrown::HashTable;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::ages::{Age, PageAges};
use crate::chunk::{self, Record};
use crate::pages::{Entry, PAGE_SLOTS, Page, Pages};
use crate::snapshot::{Frozen, Slots};
use crate::timers::Timers;
use crate::{Key, KeyGroup, Result, Scope, StateSize, TableSnapshot};

/// A table's checkpoints begin again from a base after this many increments.
const MAX_INCREMENTS: u32 = 32;

/// Old entries are looked for this many times in a time-to-live, so one may outlive it by that share.
pub const SPANS_TO_LIVE: usize = 4;

/// What a bolt keeps for one key. A key that was never written holds the default value, which must be vacant.
pub trait Stored: Default + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Whether there is nothing left to remember. The table then deletes the entry.
    fn is_vacant(&self) -> bool;

    /// The memory that the value holds besides its own size.
    fn heap_bytes(&self) -> usize;

    /// The watermark at which the bolt wants to see this key again.
    fn timer(&self) -> Option<i64> {
        None
    }

    /// Takes a value off the start of bytes that are in version 1 of the format.
    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        postcard::take_from_bytes(bytes)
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
#[derive(Default)]
pub struct Table<V> {
    /// The low half of each key's hash and its slot, so that growing reads no page.
    index: HashTable<(u32, Slot)>,
    pages: Pages<V>,
    unsaved: Unsaved,
    /// For each page, the slots that changed since the last copy.
    uncopied: Vec<u64>,
    ages: Vec<PageAges>,
    /// What an update is stamped with.
    pub(crate) now: Age,
    swept_at: Age,
    timers: Timers,
    heap_bytes: usize,
}

/// How a table stands to its checkpoints. It moves with the table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unsaved {
    /// For each page, the slots that changed since the last checkpoint.
    slots: Vec<u64>,
    /// The length of the chain that a restore would read.
    records: usize,
    increments: u32,
}

/// Spreads half a hash over the 64 bits that the index expects.
fn widen(half: u32) -> u64 {
    u64::from(half).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn locate(slot: Slot) -> (usize, usize) {
    (slot as usize / PAGE_SLOTS, slot as usize % PAGE_SLOTS)
}

impl<V: Stored> Table<V> {
    pub fn get(&mut self, key: Key) -> Option<&V> {
        let slot = self.find(key)?;
        self.entry(slot).map(|entry| &entry.value)
    }

    /// Lets `change` edit the key's value, then brings its timer, size and dirty mark up to date.
    pub fn update<R>(&mut self, key: Key, change: impl FnOnce(&mut V) -> R) -> R {
        let slot = self.find(key).unwrap_or_else(|| self.insert(key, 0));
        let result = self.edit(slot, |_, value| change(value));
        if self.pages.is_overfull(locate(slot).0) {
            self.relocate(slot, key);
        }
        result
    }

    pub fn size(&self) -> StateSize {
        let keys = self.index.len();
        StateSize { keys: keys as u64, bytes: (keys * size_of::<Entry<V>>() + self.heap_bytes) as u64 }
    }

    pub fn next_timer(&self) -> Option<i64> {
        self.timers.first().map(|(time, _)| time)
    }

    /// Lets `change` edit every entry.
    pub(crate) fn update_all(&mut self, change: &mut impl FnMut(&[u8], &mut V)) {
        for slot in 0..(self.pages.len() * PAGE_SLOTS) as Slot {
            if self.entry(slot).is_some() {
                self.edit(slot, &mut *change);
            }
        }
    }

    /// Deletes the entries that are over `ttl` milliseconds old, unless they wait for a timer. Those of
    /// unknown age count from now.
    pub(crate) fn expire(&mut self, ttl: u64) {
        if self.now.0.abs_diff(self.swept_at.0) < ttl / SPANS_TO_LIVE as u64 {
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
                } else if self.now.0.saturating_sub(age.0) > ttl && !self.waits(slot) {
                    self.edit(slot, |_, value| *value = V::default());
                }
            }
        }
    }

    /// Whether the entry has a timer before the end of the input.
    fn waits(&mut self, slot: Slot) -> bool {
        self.entry(slot).and_then(|entry| entry.value.timer()).is_some_and(|time| time < i64::MAX)
    }

    /// Lets `change` edit the entry whose timer is earliest.
    pub(crate) fn fire_next(&mut self, change: impl FnOnce(&[u8], &mut V)) {
        if let Some((_, slot)) = self.timers.first() {
            self.edit(slot, change);
        }
    }

    /// `None` if there is nothing to tell. Takes time by the page, not by the entry.
    pub(crate) fn snapshot(&mut self, group: KeyGroup, scope: Scope) -> Option<TableSnapshot> {
        let (marks, is_base) = match scope {
            Scope::Copy | Scope::SinceCopy => (&mut self.uncopied, scope == Scope::Copy),
            Scope::Increment | Scope::Base => {
                let Unsaved { slots, records, increments } = &mut self.unsaved;
                let changed: usize = slots.iter().map(|page| page.count_ones() as usize).sum();
                if changed == 0 && scope == Scope::Increment {
                    return None;
                }
                (*records, *increments) = (*records + changed, *increments + 1);
                let is_base =
                    scope == Scope::Base || *records > 2 * self.index.len() || *increments > MAX_INCREMENTS;
                if is_base {
                    (*records, *increments) = (self.index.len(), 0);
                }
                (slots, is_base)
            }
        };
        let taken = marks.iter_mut().map(|slots| std::mem::take(slots) | if is_base { u64::MAX } else { 0 });
        let pages = taken.zip(self.pages.places()).enumerate().filter(|(_, (slots, _))| *slots != 0);
        let slots = |at: usize, chosen| Slots { chosen, ages: self.ages[at].clone() };
        let frozen =
            Frozen::new(is_base, pages.map(|(at, (chosen, page))| (at, slots(at, chosen), page.clone())));
        self.pages.frozen = Arc::downgrade(&frozen);
        Some(frozen.into_snapshot(group))
    }

    /// Brings the table up to a chunk. [`Table::settle`] must follow the last one.
    pub(crate) fn apply(&mut self, chunk: &[u8]) -> Result<()> {
        chunk::read(chunk, |Record { slot, entry, age }| {
            self.unsaved.records += 1;
            if self.entry(slot).is_some() {
                self.edit(slot, |_, value| *value = V::default());
            }
            if let Some((key, value)) = entry {
                self.occupy(slot, Key::new(key));
                self.edit(slot, |_, stored| *stored = value);
                let (page, offset) = locate(slot);
                self.ages[page].set(offset, age);
            }
        })
    }

    /// A table that was built from chunks has nothing unsaved.
    pub(crate) fn settle(&mut self) {
        self.unsaved.slots.fill(0);
    }

    pub(crate) fn unsaved(&self) -> &Unsaved {
        &self.unsaved
    }

    /// Takes over the marks of the table that this one is a copy of.
    pub(crate) fn inherit(&mut self, unsaved: Unsaved) {
        // A deletion is written only if its slot is there, and a copy has none for what was deleted before it.
        for (page, slots) in unsaved.slots.iter().enumerate().filter(|(_, slots)| **slots != 0) {
            self.place((page * PAGE_SLOTS) as Slot + slots.ilog2());
        }
        self.unsaved = unsaved;
        self.unsaved.slots.resize(self.pages.len(), 0);
    }

    /// The slot that the key's hash points to. It may hold another key.
    pub(crate) fn likely_slot(&self, key: Key) -> Option<Slot> {
        let half = key.hash as u32;
        self.index.find(widen(half), |(other, _)| *other == half).map(|(_, slot)| *slot)
    }

    /// Reads the marks that an edit would set, and gives the slot's page and offset unless that page is on disk.
    pub(crate) fn approach(&self, slot: Slot) -> Option<(&Page<V>, usize)> {
        let (page, offset) = locate(slot);
        black_box(self.unsaved.slots[page] | self.uncopied[page]);
        Some((self.pages.resident(page)?, offset))
    }

    fn entry(&mut self, slot: Slot) -> Option<&Entry<V>> {
        self.pages.entry(locate(slot))
    }

    fn find(&mut self, key: Key) -> Option<Slot> {
        let half = key.hash as u32;
        let matches = |(other, slot): &(u32, Slot)| {
            *other == half && self.pages.entry(locate(*slot)).is_some_and(|entry| *entry.key == *key.bytes)
        };
        self.index.find(widen(half), matches).map(|(_, slot)| *slot)
    }

    /// Makes the slot, if it is not there.
    fn place(&mut self, slot: Slot) {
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
        let value = self.edit(slot, |_, value| std::mem::take(value));
        let slot = self.insert(key, heap_bytes);
        self.edit(slot, |_, stored| *stored = value);
    }

    /// An edit must follow.
    fn occupy(&mut self, slot: Slot, key: Key) {
        let (page, offset) = locate(slot);
        self.place(slot);
        self.pages.thaw(page)[offset] =
            Some(Entry { key: SmallVec::from_slice(key.bytes), value: V::default(), heap_bytes: 0 });
        let half = key.hash as u32;
        self.index.insert_unique(widen(half), (half, slot), |(half, _)| widen(*half));
    }

    #[inline]
    fn touch(&mut self, page: usize, offset: usize) {
        self.unsaved.slots[page] |= 1 << offset;
        self.uncopied[page] |= 1 << offset;
        self.ages[page].set(offset, self.now);
    }

    fn edit<R>(&mut self, slot: Slot, change: impl FnOnce(&[u8], &mut V) -> R) -> R {
        let (page, offset) = locate(slot);
        self.touch(page, offset);
        let place = &mut self.pages.thaw(page)[offset];
        let entry = place.as_mut().expect("invariant: an indexed slot holds an entry");

        let old_timer = entry.value.timer();
        let result = change(&entry.key, &mut entry.value);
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
            if let Ok(indexed) = self.index.find_entry(hash, |(_, other)| *other == slot) {
                indexed.remove();
            }
            *place = None;
        }
        self.heap_bytes = self.heap_bytes + heap_bytes - before;
        self.pages.note((page, offset), before, (!vacant).then_some(heap_bytes));
        result
    }
}
