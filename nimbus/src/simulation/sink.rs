//! The job's sink, which commits a file for each key group with each checkpoint, and the check of all that it has committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use isobar_dataflow::{Batch, Bolt, Context, Error, Event, Result};
use isobar_operator_state::{KeyGroup, Stored};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Violation;
use super::rows::{ROWS, Row, input, row_at, window_of};

/// What the sink fails with if it is restored from a checkpoint that is older than its output.
pub const WOULD_DOUBLE: &str = "later output has been committed";

/// The files that have been committed, by group and number.
#[derive(Default)]
pub struct CommittedOutput {
    files: BTreeMap<(KeyGroup, usize), Vec<Row>>,
    rewritten: bool,
}

impl CommittedOutput {
    pub(super) fn check(&self) -> std::result::Result<(), Violation> {
        let mut expected = Vec::new();
        let mut windows = BTreeMap::new();
        let mut ordinals = BTreeMap::new();
        for [key, time, spout] in (0..2).flat_map(|spout| (0..ROWS).map(move |number| input(spout, number))) {
            *windows.entry((key, window_of(time))).or_default() += 1 + spout;
            expected.push([key, -1, *ordinals.entry(key).and_modify(|count| *count += 1).or_insert(1)]);
        }
        expected.extend(windows.into_iter().map(|((key, end), count)| [key, end, count]));
        // The sorts are stable, so each key's ordinals must have come in order.
        let mut found: Vec<_> = self.files.values().flatten().copied().collect();
        for rows in [&mut expected, &mut found] {
            rows.sort_by_key(|[key, time, _]| (*key, *time));
        }
        match expected.iter().zip(&found).find(|(expected, found)| expected != found) {
            _ if self.rewritten => Err(Violation("a committed file was changed".into())),

            None if expected.len() == found.len() => Ok(()),
            first => Err(Violation(format!(
                "{} rows of {} were committed, and the first to differ is {first:?}",
                found.len(),
                expected.len()
            ))),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Files {
    open: Vec<Row>,
    pending: Vec<(usize, Vec<Row>)>,
    next: usize,
}

impl Stored for Files {
    fn is_vacant(&self) -> bool {
        false
    }

    fn heap_bytes(&self) -> usize {
        0
    }

    fn timer(&self) -> Option<i64> {
        None
    }
}

pub struct Sink(pub Arc<Mutex<CommittedOutput>>);

impl CommittedOutput {
    fn commit(&mut self, group: KeyGroup, files: &mut Files) {
        for (number, rows) in files.pending.drain(..) {
            self.rewritten |= *self.files.entry((group, number)).or_insert_with(|| rows.clone()) != rows;
        }
    }
}

impl Bolt for Sink {
    type Entry = Files;

    fn process(&mut self, batch: Batch, context: &mut Context<Files>) -> Result<()> {
        for (key, rows) in batch.rows_by_key().iter() {
            let group = context.state.key_groups().of(key);
            context.state.update_group(group, |files| {
                files.open.extend(rows.iter().map(|row| row_at(&batch, *row as usize)))
            });
        }
        Ok(())
    }

    fn on_event(&mut self, event: Event, context: &mut Context<Files>) -> Result<()> {
        let output = &mut *self.0.lock();
        let state = &mut *context.state;
        let mut groups = state.occupied_groups();
        groups.extend(output.files.keys().map(|(group, _)| *group).filter(|group| state.owns(*group)));
        for group in groups {
            state.update_group(group, |files| {
                match event {
                    Event::Prepare { .. } => {
                        files.pending.push((files.next, std::mem::take(&mut files.open)));
                        files.next += 1;
                    }
                    Event::Recover(_) if output.files.contains_key(&(group, files.next)) => {
                        return Err(Error::Final(WOULD_DOUBLE.into()));
                    }
                    Event::Recover(_) | Event::Commit => output.commit(group, files),
                    _ => {}
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
