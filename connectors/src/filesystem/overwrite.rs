//! `INSERT OVERWRITE`: parts are committed under hidden names, and take the old files' place once the input has ended.
//!
//! The swap goes by the names in the folder alone, so after a crash it is simply done again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use isobar_dataflow::{Batch, Lineage, Result, TableSpec};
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
        let mut folders =
            BTreeSet::from_iter(self.named_folder.iter().map(|folder| root.join(shorten(folder).0)));
        for file in own {
            if let Some(shown) = shown_path(&file) {
                store.rename(&file, &shown)?;
            }
            folders.extend(file.parent().map(Path::to_owned));
        }
        for folder in &folders {
            admit(sandbox, folder)?;
            let old = listing::files_in(folder, store)?;
            // Another job's are left if it was stopped before its end.
            let abandoned = others.iter().filter(|file| is_staged(file) && file.parent() == Some(folder));
            let old = Vec::from_iter(old.iter().filter(|file| !is_own(file)).chain(abandoned));
            if folder.exists() {
                store.sync(folder)?;
            }
            for file in old {
                store.remove(file)?;
            }
        }
        Ok(())
    }
}

pub fn is_staged(file: &Path) -> bool {
    shown_path(file).is_some()
}

/// The name that a staged file is to get.
fn shown_path(file: &Path) -> Option<PathBuf> {
    Some(file.with_file_name(file.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(STAGED)?))
}
