//! One version of a file: what tells it from others, and reading it without ever mixing in another.

use std::fs::{self, Metadata};
use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use isobar_dataflow::Error;
use isobar_operator_state::{Key, Object, StateError, Storage};
use isobar_security::secrets;
use isobar_types::time;

use crate::format::times::NANOS_PER_MICRO;

/// A fingerprint covers this much at each end.
const FINGERPRINT_BYTES: u64 = 4 << 10;
/// An object is fetched in ranges that grow from the first of these to the second, so that a glance costs
/// little.
const MIN_RANGE_BYTES: u64 = 64 << 10;
const MAX_RANGE_BYTES: u64 = 8 << 20;
/// Each range is this many times the last.
const RANGE_GROWTH: u64 = 4;

/// A file as a listing shows it.
#[derive(Clone)]
pub struct FileEntry {
    pub path: PathBuf,
    /// Stays while a file on a disk is renamed or written to. An object gets another whenever it is replaced.
    pub id: u64,
    pub size: u64,
    /// In microseconds since the Unix epoch.
    pub modified: i64,
    location: Location,
}

#[derive(Clone)]
enum Location {
    Disk,
    /// It can be read only once.
    Pipe,
    Bucket(Storage, Object),
}

impl FileEntry {
    pub fn on_disk(path: &Path, file: &Metadata) -> Self {
        Self {
            path: path.to_owned(),
            // A disk soon gives a deleted file's number to another.
            id: hash(format!("{} {:?}", file.ino(), file.created().ok()).as_bytes()),
            size: file.len(),
            modified: file
                .mtime()
                .saturating_mul(time::SECOND)
                .saturating_add(file.mtime_nsec() / NANOS_PER_MICRO as i64),
            location: if file.is_file() { Location::Disk } else { Location::Pipe },
        }
    }

    pub fn in_bucket(storage: &Storage, object: Object) -> Self {
        Self {
            path: storage.url_of(&object.name).into(),
            id: hash(format!("{} {:?} {}", object.name, object.tag, object.modified).as_bytes()),
            size: object.size,
            modified: object.modified,
            location: Location::Bucket(storage.clone(), object),
        }
    }

    /// As messages and positions spell it.
    pub fn name(&self) -> String {
        secrets::mask(&self.path.display().to_string())
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.location, Location::Pipe)
    }

    pub fn is_object(&self) -> bool {
        matches!(self.location, Location::Bucket(..))
    }

    /// The contents of a small file in one of the folders that it is in.
    pub fn read_beside(&self, path: &Path) -> Option<Vec<u8>> {
        match &self.location {
            Location::Bucket(storage, _) => {
                storage.get(path.strip_prefix(storage.url()).ok()?.to_str()?, None).ok()
            }
            Location::Disk | Location::Pipe => fs::read(path).ok().filter(|_| !path.is_symlink()),
        }
    }

    /// Whichever file has its path now, if it is on a disk.
    pub fn open(&self) -> io::Result<OpenFile> {
        if let Location::Bucket(..) = self.location {
            return Ok(OpenFile { entry: self.clone(), handle: None });
        }
        let file = fs::File::open(&self.path)?;
        Ok(OpenFile { entry: Self::on_disk(&self.path, &file.metadata()?), handle: Some(file.into()) })
    }

    pub fn cannot_read(&self, error: &io::Error) -> Error {
        crate::format::failed_read(&self.name(), error)
    }
}

/// It ends where it did when it was opened.
#[derive(Clone)]
pub struct OpenFile {
    pub entry: FileEntry,
    /// `None` for an object.
    handle: Option<Arc<fs::File>>,
}

impl OpenFile {
    /// Fails with `UnexpectedEof` if the file does not have all of the range.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        match &self.entry.location {
            _ if range.end > self.entry.size => Err(cut_short()),
            _ if range.is_empty() => Ok(Vec::new()),
            Location::Bucket(storage, object) => {
                storage.get_part(object, range).map_err(|error| match error {
                    StateError::Damaged(why) => io::Error::new(ErrorKind::UnexpectedEof, why),
                    other => io::Error::other(other),
                })
            }
            Location::Disk | Location::Pipe => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                self.stream(range.start).read_exact(&mut bytes).map(|()| bytes)
            }
        }
    }

    /// Its bytes from `offset` on.
    pub fn stream(&self, offset: u64) -> Box<dyn Read + Send> {
        Box::new(Stream { file: self.clone(), offset, fetched: Cursor::default() })
    }

    /// The same, as if it ended earlier.
    pub fn up_to(&self, size: u64) -> Self {
        let mut file = self.clone();
        file.entry.size = size.min(self.entry.size);
        file
    }

    /// Stands for what is at the start and at the end of its first `length` bytes.
    pub fn fingerprint(&self, length: u64) -> io::Result<u64> {
        if length <= 2 * FINGERPRINT_BYTES {
            return Ok(hash(&self.read(0..length)?));
        }
        Ok(hash(&[self.read(0..FINGERPRINT_BYTES)?, self.read(length - FINGERPRINT_BYTES..length)?].concat()))
    }

    /// False if it cannot have been written to since it was opened.
    pub fn may_have_changed(&self) -> bool {
        let now = self.handle.as_ref().and_then(|file| file.metadata().ok());
        now.is_some_and(|now| FileEntry::on_disk(&self.entry.path, &now).modified != self.entry.modified)
    }
}

/// Positions store it, so it never changes.
pub fn hash(bytes: &[u8]) -> u64 {
    Key::new(bytes).hash
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the file has been cut short")
}

struct Stream {
    file: OpenFile,
    /// Of the end of what has been fetched.
    offset: u64,
    fetched: Cursor<Vec<u8>>,
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.file.entry.size.saturating_sub(self.offset);
        if let Some(handle) = &self.file.handle {
            let wanted = left.min(buffer.len() as u64) as usize;
            let length = handle.read_at(&mut buffer[..wanted], self.offset)?;
            self.offset += length as u64;
            return if length == 0 && wanted > 0 { Err(cut_short()) } else { Ok(length) };
        }
        let length = self.fetched.get_ref().len() as u64;
        if self.fetched.position() == length && left > 0 {
            let wanted = (RANGE_GROWTH * length)
                .max(buffer.len() as u64)
                .clamp(MIN_RANGE_BYTES, MAX_RANGE_BYTES)
                .min(left);
            self.fetched = Cursor::new(self.file.read(self.offset..self.offset + wanted)?);
            self.offset += wanted;
        }
        self.fetched.read(buffer)
    }
}
