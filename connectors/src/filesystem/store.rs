//! Where a table's files are: on a disk, or in an S3 bucket. A path in a bucket is its whole URL.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use isobar_dataflow::{Error, Result};
use isobar_operator_state::Storage;
use isobar_security::Sandbox;

use super::file::FileEntry;
use crate::format::failed_read;

/// The few operations that a disk and a bucket share.
#[derive(Clone)]
pub enum Store {
    Disk,
    Bucket(Bucket),
}

/// All of one bucket, whichever part of it the table is in.
#[derive(Clone)]
pub struct Bucket(Storage);

impl Bucket {
    fn key<'a>(&self, path: &'a Path) -> &'a str {
        path.strip_prefix(self.0.url())
            .ok()
            .and_then(Path::to_str)
            .expect("invariant: a table stays in its bucket")
    }

    /// Every object below a folder.
    pub fn list(&self, folder: &Path) -> Result<Vec<FileEntry>> {
        Ok(self
            .0
            .walk(self.key(folder))?
            .into_iter()
            .map(|object| FileEntry::in_bucket(&self.0, object))
            .collect())
    }

    pub fn find(&self, path: &Path) -> Result<Option<FileEntry>> {
        let Some(key) = Some(self.key(path)).filter(|key| !key.is_empty()) else { return Ok(None) };
        Ok(self.0.find(key)?.map(|object| FileEntry::in_bucket(&self.0, object)))
    }
}

/// A disk that is full or unmounted may come right.
pub fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        let message = format!("cannot write {}: {error}", path.display());
        match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::InvalidFilename => Error::Failed(message),
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
                Error::Final(format!("{message}; a sink's 'path' is a folder"))
            }
            _ => Error::Unavailable(message),
        }
    }
}

impl Store {
    /// The one that has this path.
    pub fn of(path: &str) -> Result<Self> {
        Self::with_settings(path, &[])
    }

    /// The same, with settings for S3 that go before the environment's.
    pub fn with_settings(path: &str, settings: &[(&str, String)]) -> Result<Self> {
        if !Sandbox::is_in_bucket(path.as_ref()) {
            return Ok(Self::Disk);
        }
        // The scheme, the nothing between its two slashes, and the bucket's name.
        let bucket = Vec::from_iter(path.split('/').take(3)).join("/");
        Ok(Self::Bucket(Bucket(Storage::open_with(&bucket, settings)?)))
    }

    /// `None` if there is no such file.
    pub fn size(&self, path: &Path) -> Result<Option<u64>> {
        match self {
            Self::Disk => Ok(path.metadata().ok().map(|file| file.len())),
            Self::Bucket(bucket) => Ok(bucket.find(path)?.map(|object| object.size)),
        }
    }

    /// Writes a whole file, and the folders that it needs.
    pub fn put(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Disk => path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(path, bytes))
                .map_err(cannot_write(path)),
            Self::Bucket(bucket) => Ok(bucket.0.put(bucket.key(path), bytes)?),
        }
    }

    /// Writes a file that appears whole and durable. Returns false, having written nothing, if there is another of that name.
    #[cfg(feature = "iceberg")]
    pub fn put_new(&self, path: &Path, bytes: Vec<u8>) -> Result<bool> {
        let Self::Bucket(bucket) = self else {
            return self.publish(path, bytes, |draft| match fs::hard_link(draft, path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                linked => linked.map(|()| true),
            });
        };
        Ok(bucket.0.put_new(bucket.key(path), bytes)?)
    }

    /// The same in place of any other.
    #[cfg(feature = "iceberg")]
    pub fn replace(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Disk => self.publish(path, bytes, |draft| fs::rename(draft, path)),
            Self::Bucket(_) => self.put(path, bytes),
        }
    }

    /// Writes a hidden draft beside the path, which `name` then gives that name.
    #[cfg(feature = "iceberg")]
    fn publish<T>(
        &self,
        path: &Path,
        bytes: Vec<u8>,
        name: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T> {
        let draft = path.with_file_name(format!(".{:016x}.draft", rand::random::<u64>()));
        self.put(&draft, bytes)?;
        self.sync(&draft)?;
        let named = name(&draft).map_err(cannot_write(path));
        self.discard(&draft);
        path.parent().map_or(Ok(()), |folder| self.sync(folder)).and(named)
    }

    /// Reads a whole file.
    pub fn get(&self, path: &Path) -> Result<Vec<u8>> {
        match self {
            Self::Disk => fs::read(path).map_err(|error| failed_read(&path.display().to_string(), &error)),
            Self::Bucket(bucket) => Ok(bucket.0.get(bucket.key(path), None)?),
        }
    }

    /// Returns false if there is no such file.
    pub fn rename(&self, from: &Path, to: &Path) -> Result<bool> {
        match self {
            Self::Disk => match fs::rename(from, to) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
                renamed => renamed.map(|()| true).map_err(cannot_write(to)),
            },
            Self::Bucket(bucket) => Ok(bucket.0.rename(bucket.key(from), bucket.key(to))?),
        }
    }

    /// Makes sure that there is no such file.
    pub fn remove(&self, path: &Path) -> Result<()> {
        match self {
            Self::Disk => match fs::remove_file(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed.map_err(cannot_write(path)),
            },
            Self::Bucket(bucket) => Ok(bucket.0.delete(bucket.key(path))?),
        }
    }

    /// The same for a file that does no harm if it stays, so a failure is passed over.
    pub fn discard(&self, path: &Path) {
        let _ = self.remove(path);
    }

    /// Makes a file or a folder durable.
    pub fn sync(&self, path: &Path) -> Result<()> {
        match self {
            Self::Disk => File::open(path).and_then(|file| file.sync_all()).map_err(cannot_write(path)),
            Self::Bucket(_) => Ok(()),
        }
    }

    /// The files of a sink's folder and its partitions, hidden ones too. The folder is made if need be.
    pub fn output_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let Self::Bucket(bucket) = self else {
            let mut files = Vec::new();
            fs::create_dir_all(folder)
                .and_then(|()| walk(folder, &mut files))
                .map_err(cannot_write(folder))?;
            return Ok(files);
        };
        Ok(bucket.list(folder)?.into_iter().map(|object| object.path).collect())
    }
}

fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true if entry.file_name().to_string_lossy().contains('=') => walk(&entry.path(), files)?,
            _ => files.push(entry.path()),
        }
    }
    Ok(())
}
