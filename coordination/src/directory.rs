//! The small records that outlive nimbus.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use isobar_dataflow::{Error, Result};
use isobar_operator_state::Storage;

const LOCK: &str = "lock";

#[derive(Clone, Copy)]
pub enum RecordKind {
    Jobs,
    /// The supervisors that must be given no work.
    Drained,
}

impl RecordKind {
    pub(crate) const ALL: [Self; 2] = [Self::Jobs, Self::Drained];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Jobs => "jobs",
            Self::Drained => "drained",
        }
    }
}

/// Only the leader has one. Once another nimbus leads, every write fails.
pub trait Directory: Send + Sync {
    fn put(&self, kind: RecordKind, name: &str, record: &[u8]) -> Result<()>;
    fn remove(&self, kind: RecordKind, name: &str) -> Result<()>;
    fn read(&self, kind: RecordKind) -> Result<Vec<(String, Vec<u8>)>>;
    /// The supervisors that are alive, whether or not they have reached this leader yet.
    fn members(&self) -> Result<Vec<String>>;
    /// Lets a standby lead at once.
    fn resign(&self) {}
}

/// For a server that is alone. A lock that dies with its process makes it the leader.
pub struct FolderDirectory {
    storage: Storage,
    _lock: File,
}

impl FolderDirectory {
    pub fn open(folder: &Path) -> Result<Self> {
        let name = folder.display();
        let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join(LOCK)));
        let lock = lock.map_err(|error| Error::Final(format!("cannot use {name}: {error}")))?;
        lock.try_lock().map_err(|_| {
            Error::Final(format!("another server uses {name}; stop it, or give another --state-dir"))
        })?;
        Ok(Self { storage: Storage::open(&name.to_string())?, _lock: lock })
    }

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
