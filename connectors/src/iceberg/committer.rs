//! Adds the files of each checkpoint to the table, in one snapshot.
//!
//! The same commit notes the epoch's number in a property of the table, which outlives the snapshot. A commit requires the
//! table to be as it was when that was read. So however often an epoch is tried, and whatever became of the answers, it
//! lands once.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use isobar_dataflow::{Batch, Effects, Error, OutputStatus, Result, TaskInfo};
use isobar_security::Sandbox;

use super::catalog::Catalog;
use super::data_file::DataFile;
use super::metadata::{MAIN, Metadata, Update};
use super::{Parameters, snapshot};
use crate::buffered_sink::{BufferedSink, Destination, Epoch, Outbox, SinkMode};

/// After this many other writers have come first, the job shows that it waits.
const QUIET_TRIES: usize = 4;

/// Its rows are the writers' [`DataFile`]s.
pub struct Committer(Catalog);

pub fn open(parameters: Parameters, sandbox: Option<Sandbox>) -> BufferedSink<Committer> {
    BufferedSink::new(
        Committer(Catalog::new(parameters, sandbox)),
        SinkMode { key: None, is_deferred: true, max_wait: None },
    )
}

fn epoch_property(lineage: &str) -> String {
    format!("isobar.last-epoch.{lineage}")
}

fn last_epoch(metadata: &Metadata, lineage: &str) -> u64 {
    metadata.properties.get(&epoch_property(lineage)).and_then(|number| number.parse().ok()).unwrap_or(0)
}

impl Destination for Committer {
    fn name(&self) -> String {
        self.0.parameters.name()
    }

    fn counts_rows(&self) -> bool {
        false
    }

    fn may_repeat(&self) -> bool {
        false
    }

    fn resume(&mut self, Outbox { writer, closed, epochs, .. }: &Outbox, _: &TaskInfo) -> Result<()> {
        let last = last_epoch(&self.0.load()?.metadata, &writer.id);
        if last > *closed {
            return OutputStatus::Superseded.check(&self.name());
        }
        let pending = epochs.iter().filter(|epoch| epoch.lineage == writer.id).count() as u64;
        if last + pending < *closed { Err(self.0.replaced()) } else { Ok(()) }
    }

    fn write(&mut self, _: &Batch, _: &mut Effects) -> Result<()> {
        unreachable!("invariant: files always wait for their checkpoint")
    }

    fn try_out(&mut self, _: u64, files: &Batch, _: &mut Effects) -> Result<Batch> {
        Ok(files.clone())
    }

    fn commit(&mut self, Epoch { lineage, number, rows, .. }: &Epoch, _: &mut Effects) -> Result<()> {
        let files = rows.columns[0].as_binary::<i32>().iter().flatten().map(postcard::from_bytes);
        let files: Vec<DataFile> =
            files.collect::<postcard::Result<_>>().map_err(|why| Error::Damaged(why.to_string()))?;
        for _ in 0..QUIET_TRIES {
            let mut table = self.0.load()?;
            if files.iter().any(|file| file.table_uuid != table.metadata.table_uuid) {
                return Err(self.0.replaced());
            }
            if last_epoch(&table.metadata, lineage) >= *number {
                return Ok(());
            }
            let summary = [
                ("engine-name", "isobar".into()),
                ("isobar.lineage", lineage.clone()),
                ("isobar.epoch", number.to_string()),
            ];
            let snapshot = snapshot::write(
                &mut table,
                &files,
                summary.map(|(name, value)| (name.to_owned(), value)).into(),
            )?;
            let mut branch =
                table.metadata.refs.as_ref().and_then(|refs| refs.get(MAIN)).cloned().unwrap_or_default();
            branch.extend([
                ("type".into(), "branch".into()),
                ("snapshot-id".into(), snapshot.snapshot_id.into()),
            ]);
            let updates = [
                Update::AddSnapshot { snapshot },
                Update::SetSnapshotRef { ref_name: MAIN, branch },
                Update::SetProperties {
                    updates: BTreeMap::from([(epoch_property(lineage), number.to_string())]),
                },
            ];
            if self.0.commit(&table.metadata, &updates)? {
                return Ok(());
            }
        }
        Err(Error::Unavailable(format!("other writers keep changing {}", self.name())))
    }
}
