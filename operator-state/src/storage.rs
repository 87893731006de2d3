//! Durable files in a folder or an S3 bucket. Every call blocks. What it writes on a disk, only its user can read.

use std::fs::{self, DirBuilder, Permissions};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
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

const COPIES_AT_ONCE: usize = 32;

const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("storage").enable_all().build();
    runtime.expect("the system has a thread to spare")
});

/// A handle on one folder of a disk or a bucket. Files are named from there on, with `/` between folders.
#[derive(Clone)]
pub struct Storage {
    store: Arc<dyn ObjectStore>,
    root: Path,
    url: String,
}

/// One version of a file.
#[derive(Clone, Debug)]
pub struct Object {
    /// From the root on.
    pub name: String,
    /// In bytes.
    pub size: u64,
    /// Another for other contents, if the store has such tags.
    pub tag: Option<String>,
    /// In microseconds since the Unix epoch.
    pub modified: i64,
}

impl Object {
    fn new(name: String, file: ObjectMeta) -> Self {
        Self { name, size: file.size, tag: file.e_tag, modified: file.last_modified.timestamp_micros() }
    }
}

impl Storage {
    /// Takes a path, `file://…` or `s3://bucket/…`. S3's keys and endpoint come from the `AWS_` variables.
    pub fn open(location: &str) -> Result<Self> {
        Self::open_with(location, &[])
    }

    /// The same with settings for S3, such as `aws_endpoint`, which go before those variables.
    pub fn open_with(location: &str, settings: &[(&str, String)]) -> Result<Self> {
        let wrong =
            |why: &dyn std::fmt::Display| StateError::Unsupported(format!("cannot use {location}: {why}"));
        if location.starts_with("s3://") {
            let url = Url::parse(location).map_err(|error| wrong(&error))?;
            let retry = RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() };
            let has_keys = settings.iter().any(|(name, _)| *name == "aws_access_key_id");
            // Keys that are given must not be mixed with the environment's.
            let is_inherited =
                |name: &str| name.starts_with("aws_") && !(has_keys && name.ends_with("token"));
            let inherited = std::env::vars_os()
                .filter_map(|(name, value)| Some((name.to_str()?.to_lowercase(), value.into_string().ok()?)))
                .filter(|(name, _)| is_inherited(name));
            let all =
                inherited.chain(settings.iter().map(|(name, value)| ((*name).to_owned(), value.clone())));
            let known = all.filter_map(|(name, value)| Some((name.parse().ok()?, value)));
            let builder =
                known.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
            let store = builder.with_url(location).with_retry(retry).build();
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

    /// An empty store that lasts as long as its clones, for tests.
    pub fn in_memory() -> Self {
        Self { store: Arc::new(InMemory::new()), root: Path::default(), url: "memory://".into() }
    }

    /// What [`Storage::open`] takes to reach the same place from another process.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A file's full path or URL, as messages show it.
    pub fn url_of(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }

    /// The folder, if this is one.
    pub fn local_path(&self) -> Option<PathBuf> {
        Some(PathBuf::from(&self.url)).filter(|path| path.is_absolute())
    }

    /// The same store, with this folder for its root.
    pub fn folder(&self, name: &str) -> Self {
        Self { store: self.store.clone(), root: self.path(name), url: self.url_of(name) }
    }

    /// The file appears whole or not at all.
    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.write(name, bytes, PutMode::Overwrite).map_err(|error| self.failed("write", name, &error))
    }

    /// Returns false, having written nothing, if there is another file of this name.
    pub fn put_new(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        match self.write(name, bytes.clone(), PutMode::Create) {
            Ok(()) => Ok(true),
            // A request that was repeated may have met its own first try.
            Err(Error::AlreadyExists { .. }) => Ok(self.get(name, None).is_ok_and(|found| found == bytes)),
            Err(error) => Err(self.failed("write", name, &error)),
        }
    }

    /// Refuses a store that would let [`Storage::put_new`] replace a file.
    pub fn check_exclusive_writes(&self, probe: &str) -> Result<()> {
        if !self.url.starts_with("s3://") {
            return Ok(());
        }
        self.put(probe, b"first".into())?;
        let is_replaced = self.put_new(probe, b"second".into())?;
        self.delete(probe)?;
        if is_replaced {
            return Err(StateError::Unsupported(format!(
                "cannot keep checkpoints in {}: the store ignores If-None-Match, so two copies of a job could both \
                 write its output; use a store that has conditional writes, or a folder",
                self.url
            )));
        }
        Ok(())
    }

    fn write(&self, name: &str, bytes: Vec<u8>, mode: PutMode) -> object_store::Result<()> {
        self.make_folder_for(name);
        RUNTIME.block_on(self.store.put_opts(&self.path(name), bytes.into(), mode.into()))?;
        if let Some(root) = self.local_path() {
            let _ = fs::set_permissions(root.join(name), Permissions::from_mode(PRIVATE_FILE));
        }
        Ok(())
    }

    /// The write itself reports a folder that cannot be made, and some file systems have no modes.
    fn make_folder_for(&self, name: &str) {
        let file = self.local_path().map(|root| root.join(name));
        if let Some(folder) = file.as_ref().and_then(|file| file.parent()) {
            let _ = DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(folder);
            if name.contains('/') {
                let _ = fs::set_permissions(folder, Permissions::from_mode(PRIVATE_FOLDER));
            }
        }
    }

    /// Copies each file to its new name in `to`. Within one disk or bucket the store does that, many files at a time,
    /// and no byte passes through this process.
    pub fn copy_all(&self, names: &[(String, String)], to: &Self) -> Result<()> {
        let mut left = Vec::from_iter(names);
        if self.bucket() == to.bucket() {
            if let Some((_, copy)) = names.first() {
                to.make_folder_for(copy);
            }
            let copies = stream::iter(left).map(|pair @ (name, copy)| async move {
                to.store.copy(&self.path(name), &to.path(copy)).await.is_err().then_some(pair)
            });
            let failed = copies.buffer_unordered(COPIES_AT_ONCE).filter_map(std::future::ready);
            left = RUNTIME.block_on(failed.collect());
        }
        // A disk makes a copy as a link, which cannot lead to another file system.
        for (name, copy) in left {
            to.put(copy, self.get(name, None)?)?;
        }
        Ok(())
    }

    /// The scheme and the bucket's name, or `None` on a disk.
    fn bucket(&self) -> Option<(&str, &str)> {
        let (scheme, rest) = self.url.split_once("://")?;
        Some((scheme, rest.split('/').next()?))
    }

    /// Part of that version of the file. It is damaged if that is gone.
    pub fn get_part(&self, object: &Object, range: Range<u64>) -> Result<Vec<u8>> {
        let options = GetOptions::new().with_range(Some(range)).with_if_match(object.tag.clone());
        let read = RUNTIME.block_on(async {
            let found = self.store.get_opts(&self.path(&object.name), options).await?;
            // Some stores ignore the condition.
            let tags = found.meta.e_tag.as_ref().zip(object.tag.as_ref());
            let is_same =
                tags.is_none_or(|(found, wanted)| found.trim_matches('"') == wanted.trim_matches('"'));
            found.bytes().await.map(|bytes| is_same.then_some(bytes))
        });
        match read {
            Ok(Some(bytes)) => Ok(bytes.into()),
            Ok(None) | Err(Error::Precondition { .. } | Error::NotFound { .. }) => {
                Err(StateError::Damaged("it has been replaced or removed while it was read".into()))
            }
            Err(error) => Err(self.failed("read", &object.name, &error)),
        }
    }

    /// A file that is missing or too short is damaged.
    pub fn get(&self, name: &str, range: Option<Range<u64>>) -> Result<Vec<u8>> {
        let damaged = |why: &str| Err(StateError::Damaged(why.into()).in_file(&self.url_of(name)));
        let path = self.path(name);
        let end = range.as_ref().map_or(0, |range| range.end);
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
            files.iter().filter_map(|file| file.location.filename()).map(Into::into).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Every file at any depth below a folder.
    pub fn walk(&self, folder: &str) -> Result<Vec<Object>> {
        let object = |file: ObjectMeta| {
            let parts =
                Vec::from_iter(file.location.prefix_match(&self.root)?.map(|part| part.as_ref().to_owned()));
            Some(Object::new(parts.join("/"), file))
        };
        Ok(self.files_below(folder)?.into_iter().filter_map(object).collect())
    }

    /// `None` if there is no such file.
    pub fn find(&self, name: &str) -> Result<Option<Object>> {
        match RUNTIME.block_on(self.store.head(&self.path(name))) {
            Ok(file) => Ok(Some(Object::new(name.into(), file))),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", name, &error)),
        }
    }

    /// Returns false if there is no such file.
    pub fn rename(&self, from: &str, to: &str) -> Result<bool> {
        // Stores differ in how they answer a copy of a missing file.
        if self.find(from)?.is_none() {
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

    /// A file that is not there counts as deleted.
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
