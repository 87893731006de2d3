//! Durable files in a folder or an S3 bucket. Every call blocks.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::{Path, PathPart};
use object_store::{Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use crate::{Result, StateError};

/// After this long, a request that keeps failing is the job's trouble.
const RETRY_FOR: Duration = Duration::from_secs(15);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("storage").enable_all().build();
    runtime.expect("the system has a thread to spare")
});

#[derive(Clone)]
pub struct Storage {
    store: Arc<dyn ObjectStore>,
    root: Path,
    url: String,
}

impl Storage {
    /// Takes a path, `file://…` or `s3://bucket/…`. S3's keys and endpoint come from the `AWS_` variables.
    pub fn open(location: &str) -> Result<Self> {
        let wrong =
            |why: &dyn std::fmt::Display| StateError::Unsupported(format!("cannot use {location}: {why}"));
        if location.starts_with("s3://") {
            let url = Url::parse(location).map_err(|error| wrong(&error))?;
            let retry = RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() };
            let store = AmazonS3Builder::from_env().with_url(location).with_retry(retry).build();
            return Ok(Self {
                store: Arc::new(store.map_err(|error| wrong(&error))?),
                root: Path::from_url_path(url.path()).map_err(|error| wrong(&error))?,
                url: location.trim_end_matches('/').to_owned(),
            });
        }
        let path = location.strip_prefix("file://").unwrap_or(location);
        if path.contains("://") {
            return Err(wrong(&"give a folder or an s3:// URL"));
        }
        let path = soft_canonicalize::soft_canonicalize(path).map_err(|error| wrong(&error))?;
        Ok(Self {
            store: Arc::new(LocalFileSystem::new().with_fsync(true)),
            root: Path::from_absolute_path(&path).map_err(|error| wrong(&error))?,
            url: path.display().to_string(),
        })
    }

    pub fn in_memory() -> Self {
        Self { store: Arc::new(InMemory::new()), root: Path::default(), url: "memory://".into() }
    }

    /// What [`Storage::open`] takes to reach the same place from another process.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn url_of(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }

    /// The folder, if this is one.
    pub fn local_path(&self) -> Option<PathBuf> {
        Some(PathBuf::from(&self.url)).filter(|path| path.is_absolute())
    }

    pub fn folder(&self, name: &str) -> Self {
        Self { store: self.store.clone(), root: self.path(name), url: self.url_of(name) }
    }

    /// The file appears whole or not at all.
    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let written = RUNTIME.block_on(self.store.put(&self.path(name), bytes.into()));
        written.map(drop).map_err(|error| self.failed("write", name, &error))
    }

    /// Returns false, having written nothing, if there is another file of this name.
    pub fn put_new(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        let path = self.path(name);
        match RUNTIME.block_on(self.store.put_opts(&path, bytes.clone().into(), PutMode::Create.into())) {
            Ok(_) => Ok(true),
            // A request that was repeated may have met its own first try.
            Err(Error::AlreadyExists { .. }) => Ok(self.get(name, None).is_ok_and(|found| found == bytes)),
            Err(error) => Err(self.failed("write", name, &error)),
        }
    }

    /// A file that is missing or too short is damaged.
    pub fn get(&self, name: &str, range: Option<Range<u64>>) -> Result<Vec<u8>> {
        let damaged = |why: &str| Err(StateError::Damaged(why.into()).in_file(&self.url_of(name)));
        let (path, end) = (self.path(name), range.as_ref().map_or(0, |range| range.end));
        let read = RUNTIME.block_on(async {
            if end > 0 && self.store.head(&path).await?.size < end {
                return Ok(None);
            }
            self.store.get_opts(&path, GetOptions::new().with_range(range)).await?.bytes().await.map(Some)
        });
        match read {
            Ok(Some(bytes)) => Ok(bytes.into()),
            Ok(None) => damaged("it has been cut short"),
            Err(Error::NotFound { .. }) => damaged("it is missing"),
            Err(error) => Err(self.failed("read", name, &error)),
        }
    }

    /// The names of the files in a folder, in order.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.files_below(folder)?;
        let mut names: Vec<_> =
            files.iter().filter_map(|it| it.location.filename()).map(Into::into).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Every file at any depth below a folder, by its name from the root on.
    pub fn walk(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.files_below(folder)?;
        let name = |path: &Path| {
            let parts = Vec::from_iter(path.prefix_match(&self.root)?.map(|it| it.as_ref().to_owned()));
            Some(parts.join("/"))
        };
        Ok(files.iter().filter_map(|file| name(&file.location)).collect())
    }

    /// `None` if there is no such file.
    pub fn size(&self, name: &str) -> Result<Option<u64>> {
        match RUNTIME.block_on(self.store.head(&self.path(name))) {
            Ok(file) => Ok(Some(file.size)),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", name, &error)),
        }
    }

    /// Returns false if there is no such file.
    pub fn rename(&self, from: &str, to: &str) -> Result<bool> {
        // Stores differ in how they answer a copy of a missing file.
        if self.size(from)?.is_none() {
            return Ok(false);
        }
        let renamed = RUNTIME.block_on(self.store.rename(&self.path(from), &self.path(to)));
        renamed.map(|()| true).map_err(|error| self.failed("write", to, &error))
    }

    /// The names of the files in a folder that are being written, or were when their writer died.
    pub fn list_unfinished(&self, folder: &str) -> Vec<String> {
        let entries = self.local_path().and_then(|root| root.join(folder).read_dir().ok());
        let names =
            entries.into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        names.filter(|name| is_unfinished(name)).collect()
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        if let Some(root) = self.local_path().filter(|_| is_unfinished(name)) {
            let _ = std::fs::remove_file(root.join(name));
            return Ok(());
        }
        match RUNTIME.block_on(self.store.delete(&self.path(name))) {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed("delete", name, &error)),
        }
    }

    fn files_below(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        let files = RUNTIME.block_on(self.store.list(Some(&self.path(folder))).try_collect::<Vec<_>>());
        files.map_err(|error| self.failed("list", folder, &error))
    }

    fn path(&self, name: &str) -> Path {
        let parts =
            name.split_terminator('/').map(|part| PathPart::parse(part).unwrap_or_else(|_| part.into()));
        parts.fold(self.root.clone(), Path::join)
    }

    fn failed(&self, verb: &str, name: &str, error: &Error) -> StateError {
        StateError::Unavailable(format!("cannot {verb} {}: {error}", self.url_of(name)))
    }
}

/// `object_store` writes a local file under such a name first, and neither lists nor deletes it.
fn is_unfinished(name: &str) -> bool {
    name.contains('#')
}
