//! The small records that outlive nimbus.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use isobar_dataflow::{Error, Result};
use isobar_operator_state::Storage;

use crate::NimbusAddress;

const LOCK: &str = "lock";

/// A set of records. Within one, each record has a name of its own.
#[derive(Clone, Copy)]
pub enum RecordKind {
    /// One record for each job that the server knows, whether or not it has ended.
    Jobs,
    /// The supervisors that must be given no work.
    Drained,
    /// For each StatefulSet of supervisors, how long its pods have taken to come.
    Scaling,
}

impl RecordKind {
    pub(crate) const ALL: [Self; 3] = [Self::Jobs, Self::Drained, Self::Scaling];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Jobs => "jobs",
            Self::Drained => "drained",
            Self::Scaling => "scaling",
        }
    }
}

/// Where the leader keeps its records. Only the leader has one: once another nimbus leads, every write fails.
pub trait Directory: Send + Sync {
    /// Adds the record, or replaces the one of that name.
    fn put(&self, kind: RecordKind, name: &str, record: &[u8]) -> Result<()>;
    /// Deletes the record. It is no error if there is none.
    fn remove(&self, kind: RecordKind, name: &str) -> Result<()>;
    /// The name and contents of every record of this kind.
    fn read(&self, kind: RecordKind) -> Result<Vec<(String, Vec<u8>)>>;
    /// The supervisors that are alive, whether or not they have reached this leader yet.
    fn members(&self) -> Result<Vec<String>>;
    /// The standby that would lead next.
    fn successor(&self) -> Option<NimbusAddress> {
        None
    }
    /// Lets a standby lead at once.
    fn resign(&self) {}
}

/// The directory of a server that is alone. A file lock, which dies with its process, makes it the leader.
pub struct FolderDirectory {
    storage: Storage,
    _lock: File,
}

impl FolderDirectory {
    /// Creates the folder if need be, and locks it. Fails if another server has the lock.
    pub fn open(folder: &Path) -> Result<Self> {
        let name = folder.display();
        let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join(LOCK)));
        let lock = lock.map_err(|error| Error::Final(format!("cannot use {name}: {error}")))?;
        lock.try_lock().map_err(|_| {
            Error::Final(format!("another server uses {name}; stop it, or give another --state-dir"))
        })?;
        Ok(Self { storage: Storage::open(&name.to_string())?, _lock: lock })
    }

    /// The files and folders that it writes, which no job may touch.
    pub fn own_paths(&self) -> Vec<PathBuf> {
        let names = RecordKind::ALL.map(RecordKind::name).into_iter().chain([LOCK]);
        names.filter_map(|name| self.storage.folder(name).local_path()).collect()
    }
}

impl Directory for FolderDirectory {
    fn put(&self, kind: RecordKind, name: &str, record: &[u8]) -> Result<()> {
        Ok(self.storage.folder(kind.name()).put(name, record.to_vec())?)
    }

    fn remove(&self, kind: RecordKind, name: &str) -> Result<()> {
        Ok(self.storage.folder(kind.name()).delete(name)?)
    }

    fn read(&self, kind: RecordKind) -> Result<Vec<(String, Vec<u8>)>> {
        let folder = self.storage.folder(kind.name());
        self.storage
            .list(kind.name())?
            .into_iter()
            .map(|name| Ok((name.clone(), folder.get(&name, None)?)))
            .collect()
    }

    fn members(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
