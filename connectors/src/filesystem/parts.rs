//! The files that a sink has begun and not yet committed, and how they get their names.
//!
//! A part is written as `.part-LINEAGE-NUMBER.EPOCH.inprogress`, and committed as `part-LINEAGE-NUMBER.csv`.
//! The epoch keeps a worker that has been replaced, and does not know it, out of its successor's files.
//!
//! Each task writes in the name of one of its key groups, whose number is in the lineage unless it is the first.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use isobar_dataflow::{Error, Lineage, OutputStatus, Result};
use isobar_operator_state::Stored;
use isobar_types::time;

use super::overwrite::{STAGED, is_staged};
use super::store::{Store, cannot_write};
use super::success::UnmarkedPartitions;

/// The sink's entry for one key group.
#[derive(Clone, Default)]
pub struct Parts {
    pub(crate) lineage: Lineage,
    pub(crate) extension: String,
    pub(crate) next_number: u64,
    pub list: Vec<Part>,
    pub unmarked: UnmarkedPartitions,
}

/// One file that has not been committed.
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

/// How near a part is to its commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PartStatus {
    Open,
    /// It takes no more rows. It stays so over a checkpoint only while it waits to be merged.
    Full,
    /// It is committed when the checkpoint that covers it is complete.
    Pending,
    /// Its rows are in a pending one now, and it is deleted when that is committed.
    Merged,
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
    /// For a group that nothing has been written for yet.
    pub fn new(lineage: Lineage, extension: String) -> Self {
        Self { lineage, extension, ..Self::default() }
    }

    /// The position of the part that takes a folder's rows, which is begun if there is none.
    pub fn open_in(&mut self, folder: &str, now: i64) -> usize {
        let is_open = |part: &Part| part.stage == PartStatus::Open && part.folder == folder;
        if let Some(at) = self.list.iter().position(is_open) {
            return at;
        }
        self.list.push(Part {
            folder: folder.to_owned(),
            number: self.next_number,
            bytes: 0,
            opened_at: now,
            stage: PartStatus::Open,
        });
        self.next_number += 1;
        self.list.len() - 1
    }

    /// Adds a part that takes no rows, and tells where its bytes are to go.
    pub fn add_whole(&mut self, root: &Path, folder: &str, bytes: usize, stage: PartStatus) -> PathBuf {
        let at = self.open_in(folder, time::now());
        self.list[at].bytes = bytes as u64;
        self.list[at].stage = stage;
        self.hidden_path(root, &self.list[at])
    }

    /// Where the part is until its commit.
    pub fn hidden_path(&self, root: &Path, part: &Part) -> PathBuf {
        hidden_path(root, part, &self.lineage)
    }

    fn final_path(&self, root: &Path, part: &Part) -> PathBuf {
        let hiding = if self.extension.ends_with(STAGED) { "." } else { "" };
        let name = format!("{hiding}part-{}-{:010}.{}", self.lineage.id, part.number, self.extension);
        root.join(&part.folder).join(name)
    }

    /// Gives each pending part its final name, durably.
    pub fn commit(&mut self, store: &Store, root: &Path) -> Result<()> {
        let pending: Vec<_> = self.list.extract_if(.., |part| part.stage == PartStatus::Pending).collect();
        for part in &pending {
            let from = self.hidden_path(root, part);
            let to = self.final_path(root, part);
            if !store.rename(&from, &to)? && store.size(&to)?.is_none() {
                warn_of_missing(&to);
            }
        }
        for run in pending.chunk_by(|first, next| first.folder == next.folder) {
            let folder = root.join(&run[0].folder);
            if folder.exists() {
                store.sync(&folder)?;
            }
        }
        for part in Vec::from_iter(self.list.extract_if(.., |part| part.stage == PartStatus::Merged)) {
            store.discard(&self.hidden_path(root, &part));
        }
        Ok(())
    }

    /// Commits all that the checkpoint covers, discards all written since, and goes on as `lineage`.
    /// `files` are all those of that lineage.
    pub fn recover(
        &mut self,
        store: &Store,
        root: &Path,
        files: &[PathBuf],
        lineage: &Lineage,
        output: OutputStatus,
        extension: &str,
    ) -> Result<()> {
        let same_job = self.lineage.id == lineage.id;
        let next_number = if same_job { self.next_number } else { 0 };
        let begun_later = files.iter().find(|file| {
            let prefix = if is_staged(file) { ".part" } else { "part" };
            numbers_in(file, prefix, lineage).is_some_and(|numbers| numbers.first() >= Some(&next_number))
        });
        let grown = |part: &Part| {
            Some(self.final_path(root, part))
                .filter(|path| store.size(path).is_ok_and(|size| size > Some(part.bytes)))
        };
        if let Some(later) =
            begun_later.cloned().or_else(|| self.list.iter().filter(|_| same_job).find_map(grown))
        {
            return Err(Error::Final(format!(
                "{} was committed after the last checkpoint that can be read, so going on would write its \
                 rows twice; restore the newer checkpoint, or start the job afresh with another output \
                 folder",
                later.display()
            )));
        }

        output.check(&root.display().to_string())?;
        if output == OutputStatus::Committed {
            self.list.retain(|part| part.stage != PartStatus::Pending);
        }
        for part in self.list.iter_mut().filter(|part| part.stage == PartStatus::Full) {
            part.stage = PartStatus::Pending;
        }
        for part in self.list.iter().filter(|part| part.stage == PartStatus::Open) {
            self.commit_beginning(root, part, lineage)?;
        }
        self.commit(store, root)?;
        let abandoned = |file: &&PathBuf| {
            numbers_in(file, ".part", lineage)
                .is_some_and(|numbers| numbers.get(1).is_some_and(|epoch| *epoch < lineage.epoch.0))
        };
        for file in files.iter().filter(abandoned) {
            store.discard(file);
        }
        let unmarked = std::mem::take(&mut self.unmarked);
        *self = Self { next_number, unmarked, ..Self::new(lineage.clone(), extension.to_owned()) };
        Ok(())
    }

    /// Commits a copy of the covered bytes, since the part's old writer may still be adding to it.
    /// Only a part on a disk is ever open at a checkpoint.
    fn commit_beginning(&self, root: &Path, part: &Part, writer: &Lineage) -> Result<()> {
        let copy = hidden_path(root, part, writer);
        let to = self.final_path(root, part);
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

/// The id of the lineage that a file is a part of, hidden or not.
pub fn lineage_of(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?.trim_start_matches('.');
    Some(name.strip_prefix("part-")?.split_once('-')?.0)
}

/// The part's number and then any epoch, if the file's name has this `prefix` and is of this lineage.
fn numbers_in(path: &Path, prefix: &str, lineage: &Lineage) -> Option<Vec<u64>> {
    let name = path.file_name()?.to_str()?.strip_prefix(&format!("{prefix}-{}-", lineage.id))?;
    Some(name.split('.').map_while(|number| number.parse().ok()).collect())
}

/// It may have been committed before, and then taken away by its reader.
fn warn_of_missing(committed: &Path) {
    tracing::warn!(
        "{} is missing; unless it was moved after its commit, its rows are lost.",
        committed.display()
    );
}
