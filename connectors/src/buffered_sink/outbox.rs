//! What a sink of a service keeps in its state.

use std::collections::HashSet;

use isobar_dataflow::{Batch, Keys, Lineage, Result, TableSpec};
use isobar_operator_state::Stored;

use crate::format::Bytes;

#[derive(Clone)]
pub struct Epoch {
    /// The id of the lineage that closed it, whose epochs count from 1.
    pub lineage: String,
    pub number: u64,
    pub rows: Batch,
    pub transaction: Transaction,
}

/// What the service knows an epoch's transaction by. It stays with the epoch, whatever the table says later.
#[derive(Clone)]
pub enum Transaction {
    /// It remembers none, so the epoch is one that can be written again.
    None,
    Named(String),
    /// Version 1 did not keep it.
    Unrecorded,
}

/// The sink's one entry.
#[derive(Clone, Default)]
pub struct Outbox {
    pub writer: Lineage,
    pub(crate) waiting: Vec<Batch>,
    pub(crate) waiting_bytes: usize,
    pub closed: u64,
    pub(crate) epochs: Vec<Epoch>,
    /// How many of the first epochs a complete checkpoint covers.
    pub(crate) covered: usize,
    /// How keys are spelt. It stays, since other bytes would be another key to the service.
    pub key_bytes: Bytes,
}

impl Stored for Outbox {
    fn is_vacant(&self) -> bool {
        self.writer == Lineage::default()
    }

    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        crate::stored::outbox_from_version_1(bytes)
    }

    fn heap_bytes(&self) -> usize {
        self.waiting_bytes + self.epochs.iter().map(|epoch| epoch.rows.bytes()).sum::<usize>()
    }
}

impl Outbox {
    /// What a sink's state is about. It holds rows, so that includes their columns.
    pub fn identity(place: &str, table: &TableSpec) -> String {
        let columns = Vec::from_iter(table.columns.iter().map(|it| format!("{} {}", it.name, it.kind)));
        format!("the output for {place} ({})", columns.join(", "))
    }

    pub(super) fn hold(&mut self, rows: Batch) {
        if rows.rows > 0 {
            self.waiting_bytes += rows.bytes() + size_of::<Batch>();
            self.waiting.push(rows);
        }
    }

    pub(super) fn take(&mut self, key: Option<&[usize]>) -> Result<Batch> {
        self.waiting_bytes = 0;
        let all = Batch::concat(std::mem::take(&mut self.waiting))?;
        let Some(key) = key.filter(|_| all.rows > 1) else { return Ok(all) };
        let (keys, mut seen) =
            (Keys::encode(key.iter().map(|at| &all.columns[*at]), all.rows), HashSet::new());
        let mut last = Vec::from_iter(
            (0..all.rows as u32).rev().filter(|row| seen.insert(keys.get(*row as usize).bytes)),
        );
        last.reverse();
        all.take(last)
    }
}
