//! The files that a sink has begun and not yet committed, and how they get their names.
//!
//! A part is written as `.part-LINEAGE-NUMBER.EPOCH.inprogress`, and committed as `part-LINEAGE-NUMBER.csv`.
//! The epoch keeps a worker that has been replaced, and does not know it, out of its successor's files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use isobar_dataflow::{Error, Lineage, OutputStatus, Result};
use isobar_operator_state::Stored;

use super::store::{Store, cannot_write};
use super::success::Unmarked;

#[derive(Clone, Default)]
pub struct Parts {
    pub(crate) lineage: Lineage,
    pub(crate) extension: String,
    pub(crate) next_number: u64,
    pub list: Vec<Part>,
    pub unmarked: Unmarked,
}

#[derive(Clone)]
pub struct Part {
    /// Below the table's.
    pub folder: String,
    pub(crate) number: u64,
    pub bytes: u64,
    /// In microseconds since the Unix epoch.
    pub opened_at: i64,
    pub stage: PartStatus,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PartStatus {
    Open,
    /// It takes no more rows, and no checkpoint covers it yet.
    Full,
    /// It is committed when the checkpoint that covers it is complete.
    Pending,
}

impl Stored for Parts {
    fn is_vacant(&self) -> bool {
        self.extension.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.list.iter().map(|part| size_of::<Part>() + part.folder.len()).sum()
    }
}

impl Parts {
    /// The position of the part that takes a folder's rows, which is begun if there is none.
    pub fn open_in(&mut self, folder: &str, now: i64) -> usize {
        self.list
            .iter()
            .position(|part| part.stage == PartStatus::Open && part.folder == folder)
            .unwrap_or_else(|| {
                let (folder, number) = (folder.to_owned(), self.next_number);
                self.list.push(Part { folder, number, bytes: 0, opened_at: now, stage: PartStatus::Open });
                self.next_number += 1;
                self.list.len() - 1
            })
    }

    pub fn hidden_path(&self, root: &Path, part: &Part) -> PathBuf {
        hidden_path(root, part, &self.lineage)
    }

    fn final_path(&self, root: &Path, part: &Part) -> PathBuf {
        root.join(&part.folder)
            .join(format!("part-{}-{:010}.{}", self.lineage.id, part.number, self.extension))
    }

    pub fn commit(&mut self, store: &Store, root: &Path) -> Result<()> {
        let pending: Vec<_> = self.list.extract_if(.., |part| part.stage == PartStatus::Pending).collect();
        for part in &pending {
            let (from, to) = (self.hidden_path(root, part), self.final_path(root, part));
            if !store.rename(&from, &to)? && store.size(&to)?.is_none() {
                warn_of_missing(&to);
            }
        }
        pending
            .chunk_by(|a, b| a.folder == b.folder)
            .map(|run| root.join(&run[0].folder))
            .filter(|it| it.exists())
            .try_for_each(|it| store.sync(&it))
    }

    /// Commits all that the checkpoint covers, discards all written since, and goes on as `lineage`.
    pub fn recover(
        &mut self,
        store: &Store,
        root: &Path,
        (lineage, output): (&Lineage, OutputStatus),
        extension: &str,
    ) -> Result<()> {
        let (files, same_job) = (store.output_in(root)?, self.lineage.id == lineage.id);
        let next_number = if same_job { self.next_number } else { 0 };
        let after = |path: &Path, prefix: &str| {
            let name = path.file_name()?.to_str()?.strip_prefix(&format!("{prefix}-{}-", lineage.id))?;
            Some(name.split('.').map_while(|number| number.parse().ok()).collect::<Vec<u64>>())
        };

        let begun_later =
            files.iter().find(|file| after(file, "part").is_some_and(|it| it.first() >= Some(&next_number)));
        let grown = |part: &Part| {
            Some(self.final_path(root, part))
                .filter(|it| store.size(it).is_ok_and(|size| size > Some(part.bytes)))
        };
        if let Some(later) =
            begun_later.cloned().or_else(|| self.list.iter().filter(|_| same_job).find_map(grown))
        {
            return Err(Error::Final(format!(
                "{} was committed after the last checkpoint that can be read, so going on would write its rows twice; \
                 restore the newer checkpoint, or start the job afresh with another output folder",
                later.display()
            )));
        }

        output.check(&root.display().to_string())?;
        if output == OutputStatus::Committed {
            self.list.retain(|part| part.stage != PartStatus::Pending);
        }
        for part in self.list.iter().filter(|part| part.stage != PartStatus::Pending) {
            self.commit_beginning(root, part, lineage)?;
        }
        self.commit(store, root)?;
        let abandoned = |file: &&PathBuf| {
            after(file, ".part").is_some_and(|it| it.get(1).is_some_and(|epoch| *epoch < lineage.epoch.0))
        };
        files.iter().filter(abandoned).for_each(|file| store.discard(file));
        let (lineage, unmarked) = (lineage.clone(), std::mem::take(&mut self.unmarked));
        *self = Self { lineage, extension: extension.to_owned(), next_number, list: Vec::new(), unmarked };
        Ok(())
    }

    /// Commits a copy of the covered bytes, since the part's old writer may still be adding to it.
    /// Only a part on a disk is ever open at a checkpoint.
    fn commit_beginning(&self, root: &Path, part: &Part, writer: &Lineage) -> Result<()> {
        let (copy, to) = (hidden_path(root, part, writer), self.final_path(root, part));
        let Some(from) = File::open(self.hidden_path(root, part)).ok().filter(|_| !to.exists()) else {
            if !to.exists() {
                warn_of_missing(&to);
            }
            return Ok(());
        };
        let copied = File::create(&copy).and_then(|mut file| {
            io::copy(&mut from.take(part.bytes), &mut file)?;
            file.sync_all()?;
            fs::rename(&copy, &to)
        });
        copied.map_err(cannot_write(&to)).and_then(|()| Store::Disk.sync(&root.join(&part.folder)))
    }
}

fn hidden_path(root: &Path, part: &Part, Lineage { id, epoch }: &Lineage) -> PathBuf {
    root.join(&part.folder).join(format!(".part-{id}-{:010}.{epoch}.inprogress", part.number))
}

/// It may have been committed before, and then taken away by its reader.
fn warn_of_missing(committed: &Path) {
    tracing::warn!(
        "{} is missing; unless it was moved after its commit, its rows are lost.",
        committed.display()
    );
}
