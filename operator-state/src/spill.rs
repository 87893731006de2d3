//! The files that pages go to when the process holds more state than it may, and the count that decides when.
//!
//! Nothing here outlives the process: the files have no names, and checkpoints do not depend on them.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use redb::backends::FileBackend;
use redb::{Database, ReadableTable, TableDefinition, WriteTransaction};

use crate::{Result, StateError};

const PAGES: TableDefinition<u64, &[u8]> = TableDefinition::new("pages");
/// For each file. The system caches it too, and gives that memory up when it is needed.
const CACHE_BYTES: usize = 1 << 20;

static RESIDENT: AtomicUsize = AtomicUsize::new(0);
static BUDGET: AtomicUsize = AtomicUsize::new(usize::MAX);
static WRITTEN: AtomicU64 = AtomicU64::new(0);
/// One for each core, so that tasks seldom wait for each other. Pages go to them in turn.
static FILES: LazyLock<Vec<Mutex<Option<SpillFile>>>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (0..cores).map(|_| Mutex::new(None)).collect()
});

/// One transaction that is never committed, since nothing need be durable.
type SpillFile = (WriteTransaction, Database);

/// About how much memory the pages of all this process's tables hold.
pub fn resident_bytes() -> usize {
    RESIDENT.load(Relaxed)
}

/// Past this much, a table that grows moves its coldest pages to disk.
pub fn set_budget(bytes: usize) {
    BUDGET.store(bytes, Relaxed);
}

/// Whether this process has ever spilled.
pub(crate) fn has_begun() -> bool {
    WRITTEN.load(Relaxed) > 0
}

/// Whether a value of this size had better keep its contents in a list, whose parts can go to disk.
pub fn is_too_large(bytes: usize) -> bool {
    const SMALL_BYTES: usize = 256 << 10;
    const SHARE_OF_BUDGET: usize = 8;
    bytes > SMALL_BYTES && (has_begun() || bytes > BUDGET.load(Relaxed) / SHARE_OF_BUDGET)
}

/// Replaces one holder's part of the count. Returns by how much the process is over its budget.
pub fn recount(before: usize, now: usize) -> usize {
    let change = now.wrapping_sub(before);
    RESIDENT.fetch_add(change, Relaxed).wrapping_add(change).saturating_sub(BUDGET.load(Relaxed))
}

/// Bytes on disk, for as long as this lives.
pub(crate) struct Spilled(u64);

impl Spilled {
    pub fn write(bytes: &[u8]) -> Result<Self> {
        let id = WRITTEN.fetch_add(1, Relaxed);
        with_file(id, |pages| Ok(pages.insert(id, bytes).map(drop)?)).map(|()| Self(id))
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        with_file(self.0, |pages| Ok(pages.get(self.0)?.ok_or("a page is missing")?.value().to_vec()))
    }
}

impl Drop for Spilled {
    fn drop(&mut self) {
        let _ = with_file(self.0, |pages| Ok(pages.remove(self.0).map(drop)?));
    }
}

type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Works on the file that holds this page.
fn with_file<T>(
    page: u64,
    work: impl FnOnce(&mut redb::Table<u64, &'static [u8]>) -> Outcome<T>,
) -> Result<T> {
    let attempt = || {
        let mut file = FILES[page as usize % FILES.len()].lock();
        let (transaction, _) = match &mut *file {
            Some(open) => open,
            none => none.insert(create()?),
        };
        work(&mut transaction.open_table(PAGES)?)
    };
    attempt().map_err(|error| {
        StateError::Unavailable(format!(
            "cannot keep state on disk in {}: {error}; make room there, or name another folder in TMPDIR",
            std::env::temp_dir().display()
        ))
    })
}

fn create() -> Outcome<SpillFile> {
    let backend = FileBackend::new(tempfile::tempfile()?);
    let database = Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(backend)?;
    Ok((database.begin_write()?, database))
}
