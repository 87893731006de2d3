//! What a sink of a service keeps in its state.

use std::collections::HashSet;

use isobar_dataflow::{Batch, Keys, Lineage, Result, TableSpec};

use crate::format::OutputForm;

/// The rows between two barriers, which are committed together.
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
    /// The run of the job that writes now.
    pub writer: Lineage,
    /// Rows that are neither written nor in an epoch.
    pub(crate) waiting: Vec<Batch>,
    pub(crate) waiting_bytes: usize,
    /// The number of the writer's last epoch.
    pub closed: u64,
    /// Those that are closed and not committed, oldest first.
    pub(crate) epochs: Vec<Epoch>,
    /// How many of the first epochs a complete checkpoint covers.
    pub(crate) covered: usize,
    /// How keys are spelt. It stays, since other bytes would be another key to the service.
    pub key_bytes: OutputForm,
}

impl Outbox {
    /// What a sink's state is about. It holds rows, so that includes their columns.
    pub fn identity(place: &str, table: &TableSpec) -> String {
        let columns =
            Vec::from_iter(table.columns.iter().map(|column| format!("{} {}", column.name, column.kind)));
        format!("the output for {place} ({})", columns.join(", "))
    }

    /// Adds to the rows that wait.
    pub(super) fn hold(&mut self, rows: Batch) {
        if rows.rows > 0 {
            self.waiting_bytes += rows.bytes() + size_of::<Batch>();
            self.waiting.push(rows);
        }
    }

    /// Removes the rows that wait. With a `key`, gives only the last change to each.
    pub(super) fn take(&mut self, key: Option<&[usize]>) -> Result<Batch> {
        self.waiting_bytes = 0;
        let all = Batch::concat(std::mem::take(&mut self.waiting))?;
        let Some(key) = key.filter(|_| all.rows > 1) else { return Ok(all) };
        let keys = Keys::encode(key.iter().map(|at| &all.columns[*at]), all.rows);
        let mut seen = HashSet::new();
        let mut last = Vec::from_iter(
            (0..all.rows as u32).rev().filter(|row| seen.insert(keys.get(*row as usize).bytes)),
        );
        last.reverse();
        all.take(last)
    }
}
