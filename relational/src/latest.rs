//! Keeps one row for each key, and emits how that row changes.
//!
//! After an upsert source, it supplies the rows that updates and deletions take back. Before an upsert
//! sink, it puts changes in order that came by different ways: a key's new row may overtake the
//! retraction of its old one, which would then delete it.

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Converter, Emit, KeyGroup, Result};
use isobar_operator_state::{KeyedState, List, Runs, Stored, Table};
use serde::{Deserialize, Serialize};

use crate::StateTtl;
use crate::rows::{Output, RowLayout, append, convert_list, reject_incomplete};
use crate::stored::version_1;

/// Turns upserts, or changes that are out of order, into a changelog with at most one row for each key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Latest {
    /// The columns that it keeps and emits.
    pub keeping: RowLayout,
    /// Whether a row replaces, or deletes, all of its key's. Otherwise a retraction names the one that goes.
    pub upserts: bool,
    /// How long a key that gets no rows is kept.
    pub lifetime: StateTtl,
}

impl Latest {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "latest";
}

/// The values of the rows that a key has, oldest first.
#[derive(Clone, Default)]
pub struct LiveRows(pub(crate) List);

impl Stored for LiveRows {
    fn is_vacant(&self) -> bool {
        self.0.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    fn release(&mut self, runs: &mut Runs) {
        self.0.clear(runs);
    }

    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        version_1::live_rows(bytes)
    }
}

impl Bolt for Latest {
    type Entry = LiveRows;
    const TAKES_DICTIONARIES: bool = true;

    fn poll(&mut self, context: &mut Context<LiveRows>) -> Result<Option<Duration>> {
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<LiveRows>) -> Result<()> {
        let mut output = Output::new(self.keeping.kinds.clone(), context.effects.batches());
        let mut reader = self.keeping.reader(&batch);
        let mut incomplete = Vec::new();
        let mut before = Vec::new();
        context.state.update_each_with_runs(
            batch.rows_by_key().iter(),
            |_, rows, LiveRows(live_rows), runs| {
                let before = live_rows.last(runs).map(|values| {
                    values.clone_into(&mut before);
                    &before[..]
                });
                for row in rows.iter().map(|row| *row as usize) {
                    match (batch.kind(row).weight() > 0, self.upserts) {
                        (true, true) => {
                            match self.keeping.completed(reader.values(row), live_rows.last(runs)) {
                                Some(whole) => {
                                    live_rows.remove(runs, 0..live_rows.len());
                                    live_rows.push(runs, &[&whole]);
                                }
                                None => incomplete.push(row),
                            }
                        }
                        (true, false) => live_rows.push(runs, &[reader.values(row)]),
                        (false, true) => live_rows.clear(runs),
                        (false, false) => {
                            let values = reader.values(row);
                            if let Some(at) =
                                (0..live_rows.len()).find(|at| live_rows.get(runs, *at) == Some(values))
                            {
                                live_rows.remove(runs, at..at + 1);
                            }
                        }
                    }
                }
                // Under a time-to-live, what follows must hear that the row is alive.
                output.push_change(before, live_rows.last(runs), &[], self.lifetime.ttl().is_some());
            },
        );
        output.flush();
        reject_incomplete(&batch, &incomplete, context.effects)
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<LiveRows>,
    ) -> Result<()> {
        let Some(converter) = converter.rows(0) else { return Ok(()) };
        state.table(group).rewrite_all(|LiveRows(rows), runs| {
            convert_list(rows, runs, converter, |values| Some(values), append)
        })
    }

    fn list_rows(&self, table: &mut Table<LiveRows>) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        let mut output = Output::new(self.keeping.kinds.clone(), &mut batches);
        table.for_each(|_, LiveRows(rows), runs| output.push_change(None, rows.last(runs), &[], false));
        output.flush();
        Ok(batches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Task, by_key, changelog, final_table, for_each_seed, whole_rows};

    fn task(upserts: bool) -> Task {
        Task::new(Latest::KIND, &Latest { keeping: whole_rows(&[]), upserts, lifetime: StateTtl::default() })
    }

    #[test]
    fn the_last_upsert_or_deletion_decides_a_keys_row() {
        for_each_seed(|random| {
            let records = changelog(random, 1);
            let last_changes = by_key(&records).into_values().filter_map(|mut changes| changes.pop());
            let expected = last_changes.filter(|last| last.kind.weight() > 0).map(|last| last.cells());
            task(true).run(&records, random).assert_table(expected);
        });
    }

    #[test]
    fn a_key_has_the_newest_of_its_rows_that_are_not_retracted() {
        for_each_seed(|random| {
            let records = changelog(random, 1);
            let newest = by_key(&final_table(&records)).into_values().filter_map(|mut rows| rows.pop());
            task(false).run(&records, random).assert_table(newest.map(|row| row.cells()));
        });
    }
}
