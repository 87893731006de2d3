//! A table to chunks and back, together with the runs of its lists.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Table;
use crate::chunk::{self, Kind, Record};
use crate::slot::{PAGE_SLOTS, Slot, locate};
use crate::snapshot::{Frozen, Slots};
use crate::{Key, KeyGroup, Result, Scope, Stored, TableSnapshot};

/// A table's checkpoints begin again from a base after this many increments.
const MAX_INCREMENTS: u32 = 32;
/// Or once its chain has this many records for each key and run.
const MAX_RECORDS_PER_KEY: usize = 2;

/// How a table stands to its checkpoints. It moves with the table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unsaved {
    /// For each page, the slots that changed since the last checkpoint.
    pub(super) slots: Vec<u64>,
    /// The same for the pages of its runs. It is filled in only for the way to another worker.
    run_slots: Vec<u64>,
    /// The length of the chain that a restore would read.
    records: usize,
    increments: u32,
}

impl<V: Stored> Table<V> {
    /// `None` if there is nothing to tell. Takes time by the page, not by the entry.
    pub(crate) fn snapshot(&mut self, group: KeyGroup, scope: Scope) -> Option<TableSnapshot> {
        let is_base = match scope {
            Scope::Copy | Scope::SinceCopy => scope == Scope::Copy,
            Scope::Increment | Scope::Base => self.extend_chain(scope)?,
        };
        let entries = self.freeze(scope, is_base).into_chunks(Kind::Entries);
        let runs = self.runs.table.as_mut().map(|runs| runs.freeze(scope, is_base).into_chunks(Kind::Runs));
        Some(TableSnapshot { group, is_base, chunks: Box::new(entries.chain(runs.into_iter().flatten())) })
    }

    /// Counts one more checkpoint, unless nothing has changed. Tells whether it is a base.
    fn extend_chain(&mut self, scope: Scope) -> Option<bool> {
        let runs = self.runs.table.as_deref();
        let changed = self.changed_slots() + runs.map_or(0, Table::changed_slots);
        let taken = self.index.len() + runs.map_or(0, |runs| runs.index.len());
        if changed == 0 && scope == Scope::Increment {
            return None;
        }
        let Unsaved { records, increments, .. } = &mut self.unsaved;
        *records += changed;
        *increments += 1;
        let is_base =
            scope == Scope::Base || *records > MAX_RECORDS_PER_KEY * taken || *increments > MAX_INCREMENTS;
        if is_base {
            *records = taken;
            *increments = 0;
        }
        Some(is_base)
    }

    fn changed_slots(&self) -> usize {
        self.unsaved.slots.iter().map(|page| page.count_ones() as usize).sum()
    }

    /// Shares the pages that the snapshot needs, and clears the scope's marks.
    fn freeze(&mut self, scope: Scope, is_base: bool) -> Arc<Frozen<V>> {
        let marks = match scope {
            Scope::Copy | Scope::SinceCopy => &mut self.uncopied,
            Scope::Increment | Scope::Base => &mut self.unsaved.slots,
        };
        let taken = marks.iter_mut().map(|slots| std::mem::take(slots) | if is_base { u64::MAX } else { 0 });
        let pages = taken.zip(self.pages.places()).enumerate().filter(|(_, (slots, _))| *slots != 0);
        let slots = |at: usize, chosen| Slots { chosen, ages: self.ages[at].clone() };
        let frozen =
            Frozen::new(is_base, pages.map(|(at, (chosen, page))| (at, slots(at, chosen), page.clone())));
        self.pages.frozen = Arc::downgrade(&frozen);
        frozen
    }

    /// Brings the table up to a chunk. [`Table::mark_saved`] must follow the last one.
    pub(crate) fn apply(&mut self, chunk: &[u8]) -> Result<()> {
        self.unsaved.records += match chunk::open(chunk)? {
            (version, Kind::Entries, records) => self.apply_records(version, records, |_| ())?,
            (version, Kind::Runs, records) => self.runs.apply(version, records)?,
        };
        Ok(())
    }

    /// Tells `note_key` of each key that they bring, and returns how many they were.
    pub(crate) fn apply_records(
        &mut self,
        version: u8,
        records: &[u8],
        mut note_key: impl FnMut(&[u8]),
    ) -> Result<usize> {
        let mut count = 0;
        chunk::read(version, records, |Record { slot, entry, age }| {
            count += 1;
            // The runs of the old value have records of their own.
            if self.entry(slot).is_some() {
                self.edit(slot, |_, value, _| *value = V::default());
            }
            if let Some((key, value)) = entry {
                note_key(key);
                self.occupy(slot, Key::new(key));
                self.edit(slot, |_, stored, _| *stored = value);
                let (page, offset) = locate(slot);
                self.ages[page].set(offset, age);
            }
        })?;
        Ok(count)
    }

    /// A table that was built from chunks has nothing unsaved.
    pub(crate) fn mark_saved(&mut self) {
        self.unsaved.slots.fill(0);
        if let Some(runs) = &mut self.runs.table {
            runs.mark_saved();
        }
    }

    pub(crate) fn unsaved(&self) -> Unsaved {
        let run_slots = self.runs.table.as_ref().map(|runs| runs.unsaved.slots.clone()).unwrap_or_default();
        Unsaved { run_slots, ..self.unsaved.clone() }
    }

    /// Takes over the marks of the table that this one is a copy of.
    pub(crate) fn inherit(&mut self, mut unsaved: Unsaved) {
        if !unsaved.run_slots.is_empty() {
            let slots = std::mem::take(&mut unsaved.run_slots);
            self.runs.table.get_or_insert_default().inherit(Unsaved { slots, ..Unsaved::default() });
        }
        // A deletion is written only if its slot is there, and a copy has none for what was deleted before it.
        for (page, slots) in unsaved.slots.iter().enumerate().filter(|(_, slots)| **slots != 0) {
            self.make_slot((page * PAGE_SLOTS) as Slot + slots.ilog2());
        }
        self.unsaved = unsaved;
        self.unsaved.slots.resize(self.pages.len(), 0);
    }
}
