//! What a sink of a service keeps in its state.

use std::collections::{BTreeMap, HashSet};

use isobar_dataflow::{Batch, KeyGroup, KeyGroups, Keys, Lineage, Result, RowConverter};
use isobar_operator_state::{KeyedState, Stored};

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

/// The sink's entry for one key group. A task writes in the name of the first group that it owns.
#[derive(Clone, Default)]
pub struct Outbox {
    /// The run of the job that writes now.
    pub writer: Lineage,
    /// Rows of this group that were neither written nor in an epoch when their task gave groups away.
    pub(crate) waiting: Vec<Batch>,
    pub(crate) waiting_bytes: usize,
    /// The number of the writer's last epoch.
    pub closed: u64,
    /// Those that are closed and not committed, oldest first.
    pub(crate) epochs: Vec<Epoch>,
    /// How many of the first epochs a complete checkpoint covers.
    pub(crate) covered: usize,
}

impl Outbox {
    /// What a sink's state is about.
    pub fn identity(place: &str) -> String {
        format!("the output for {place}")
    }

    /// Gives all its rows the table's present columns.
    pub(super) fn convert(&mut self, converter: &RowConverter) -> Result<()> {
        for rows in self.waiting.iter_mut().chain(self.epochs.iter_mut().map(|epoch| &mut epoch.rows)) {
            *rows = converter.convert_batch(rows.clone())?;
        }
        Ok(())
    }
}

/// A task's rows that are neither written nor in an epoch.
#[derive(Default)]
pub struct Waiting {
    pub batches: Vec<Batch>,
    pub rows: usize,
    pub bytes: usize,
}

impl Waiting {
    pub fn hold(&mut self, rows: Batch) {
        if rows.rows > 0 {
            self.rows += rows.rows;
            self.bytes += rows.bytes() + size_of::<Batch>();
            self.batches.push(rows);
        }
    }

    /// Leaves each row with its key group, so that it stays ahead of the later rows of its key.
    pub fn park(&mut self, state: &mut KeyedState<Outbox>, lineage: &Lineage) -> Result<()> {
        let Some(own) = state.first_group() else { return Ok(()) };
        for (group, rows) in self.take_by_group(state.key_groups(), own)? {
            state.update_group(group, |outbox| {
                if outbox.is_vacant() {
                    outbox.writer = lineage.of_group(group);
                }
                outbox.waiting_bytes += rows.bytes();
                outbox.waiting.push(rows);
            });
        }
        Ok(())
    }

    /// Puts the rows that were parked with the task's groups before those that have come since.
    pub fn unpark(&mut self, state: &mut KeyedState<Outbox>) {
        let take = |outbox: &mut Outbox| {
            outbox.waiting_bytes = 0;
            std::mem::take(&mut outbox.waiting)
        };
        let groups = state.occupied_groups().into_iter();
        self.batches.splice(..0, groups.flat_map(|group| state.update_group(group, take)));
    }

    /// Removes them, and gives those of each key group. Rows that have no key count as those of `own`.
    fn take_by_group(&mut self, key_groups: KeyGroups, own: KeyGroup) -> Result<Vec<(KeyGroup, Batch)>> {
        let all = Batch::concat(std::mem::take(self).batches)?;
        let Some(keys) = &all.keys else { return Ok(Vec::from_iter((all.rows > 0).then_some((own, all)))) };
        let mut rows_by_group = BTreeMap::<_, Vec<u32>>::new();
        for (row, group) in keys.groups(key_groups).enumerate() {
            rows_by_group.entry(group).or_default().push(row as u32);
        }
        rows_by_group.into_iter().map(|(group, rows)| Ok((group, all.take(rows)?))).collect()
    }

    /// Removes them. With a `key`, gives only the last change to each.
    pub fn take(&mut self, key: Option<&[usize]>) -> Result<Batch> {
        let unkeyed = std::mem::take(self).batches.into_iter().map(|batch| Batch { keys: None, ..batch });
        let all = Batch::concat(unkeyed.collect())?;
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
