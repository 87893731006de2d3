//! `INSERT OVERWRITE`: parts are committed under hidden names, and take the old files' place once the input has ended.
//!
//! The swap goes by the names in the folder alone, so after a crash it is simply done again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use isobar_dataflow::{Batch, Error, Lineage, Result, TableSpec};
use isobar_security::Sandbox;
use isobar_types::{Field, column};
use serde::{Deserialize, Serialize};

use super::partitions::{Partitions, shorten};
use super::store::Store;
use super::{admit, listing, parts};

/// Ends the name of a part that is committed and not yet shown.
pub const STAGED: &str = ".staged";

/// What a job replaces: each folder that it writes rows to, and perhaps one more.
#[derive(Serialize, Deserialize)]
pub struct Overwrite {
    /// It is emptied even if it gets no rows. It is the table's own, or the partition that the statement names.
    named_folder: Option<String>,
}

impl Overwrite {
    /// `None` for a table that is added to.
    pub fn plan(table: &TableSpec, partitions: &Partitions) -> Option<Self> {
        let named_folder = table.static_partition.as_ref().and_then(|values| {
            let value_in =
                |at| table.partition.iter().position(|column| *column == at).map(|nth| values[nth].clone());
            let column = |(at, field): (usize, &Field)| column::repeat(&field.kind, &value_in(at).into(), 1);
            let row = Batch::new(table.columns.iter().enumerate().map(column).collect(), 1);
            partitions.folders(&row).into_keys().next()
        });
        table.overwrites.then_some(Self { named_folder })
    }

    /// What the sink's state is about.
    pub fn identity(&self, path: &str) -> String {
        format!("the parts that replace {path} {}", self.named_folder.as_deref().unwrap_or("where they fall"))
    }

    /// Fails now if the swap is sure to.
    pub fn check(&self, store: &Store, root: &Path) -> Result<()> {
        self.named_folder(root).map_or(Ok(()), |folder| replaced_files(store, &folder).map(drop))
    }

    fn named_folder(&self, root: &Path) -> Option<PathBuf> {
        self.named_folder.as_ref().map(|folder| root.join(shorten(folder).0))
    }

    /// Shows the job's files, and then deletes all others in their folders. Every task must have committed its last.
    pub fn swap(
        &self,
        store: &Store,
        root: &Path,
        lineage: &Lineage,
        sandbox: Option<&Sandbox>,
    ) -> Result<()> {
        let is_own = |file: &Path| parts::lineage_of(file).is_some_and(|id| lineage.includes(id));
        let (own, others): (Vec<_>, Vec<_>) =
            store.output_in(root)?.into_iter().partition(|file| is_own(file));
        let written = own.iter().filter_map(|file| file.parent().map(Path::to_owned));
        let folders = BTreeSet::from_iter(written.chain(self.named_folder(root)));
        let mut old = Vec::new();
        for folder in &folders {
            admit(sandbox, folder)?;
            old.extend(replaced_files(store, folder)?.into_iter().filter(|file| !is_own(file)));
        }
        // Another job's are left if it was stopped before its end.
        let is_abandoned =
            |file: &PathBuf| is_staged(file) && file.parent().is_some_and(|folder| folders.contains(folder));
        old.extend(others.into_iter().filter(is_abandoned));
        for (file, shown) in own.iter().filter_map(|file| Some((file, shown_path(file)?))) {
            store.rename(file, &shown)?;
        }
        for folder in folders.iter().filter(|folder| folder.exists()) {
            store.sync(folder)?;
        }
        for file in old {
            store.remove(&file)?;
        }
        Ok(())
    }
}

/// What a reader of the folder would take. One that seems to hold more than a table is refused.
fn replaced_files(store: &Store, folder: &Path) -> Result<Vec<PathBuf>> {
    let refuse = |what: String| {
        Err(Error::Final(format!(
            "INSERT OVERWRITE would delete {what}; give the table a folder that holds only its own files"
        )))
    };
    if folder
        .canonicalize()
        .is_ok_and(|real| std::env::current_dir().is_ok_and(|working| working.starts_with(real)))
    {
        return refuse("the files of the working directory".into());
    }
    let files = listing::files_in(folder, store)?;
    match files.iter().find(|file| file.parent() != Some(folder)) {
        Some(nested) => refuse(format!("{}, which is in a subfolder", nested.display())),
        None => Ok(files),
    }
}

pub fn is_staged(file: &Path) -> bool {
    shown_path(file).is_some()
}

/// The name that a staged file is to get.
fn shown_path(file: &Path) -> Option<PathBuf> {
    Some(file.with_file_name(file.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(STAGED)?))
}
