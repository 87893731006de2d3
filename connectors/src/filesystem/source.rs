//! A spout that reads a file, a folder or the files that a glob matches, in the order of their names.
//! Each file is one split, and so is each addition to a watched one.

mod split;

use std::io::ErrorKind;

use isobar_dataflow::{Batch, Bookmark, Chunk, Error, Preview, Reading, Result, Spout, Wake};
use isobar_security::Sandbox;

use super::file::{FileEntry, hash};
use super::position::{ChunkStart, CurrentFile, FileRecord, Position, Stored};
use super::progress::{Progress, UnreadFile};
use super::store::Store;
use super::watch::Watch;
use super::{Parameters, admit, listing};
use crate::format::PIECE_BYTES;
use split::{Split, Step};

/// How much of each file is read to find the time of its first rows.
const PREVIEW_BYTES: usize = 2 << 10;

/// The spout.
pub struct FileSource {
    table: Parameters,
    sandbox: Option<Sandbox>,
    store: Store,
    progress: Progress,
    /// What the last listing left to read. The first is the split with the number `first_split`.
    unread: Vec<UnreadFile>,
    first_split: usize,
    /// The number of the split that is being read, or is next.
    split: usize,
    current: Option<Split>,
    watch: Option<Watch>,
}

impl FileSource {
    pub fn open(table: Parameters, sandbox: Option<Sandbox>) -> Result<Self> {
        let mut files = Self {
            store: Store::of(&table.real_path(sandbox.as_ref())?)?,
            watch: table.watch.map(Watch::new),
            table,
            sandbox,
            progress: Progress::default(),
            unread: Vec::new(),
            first_split: 0,
            split: 0,
            current: None,
        };
        let nothing = format!("there is no file at '{}'", files.table.path);
        match files.list()? {
            Some(entries) => {
                files.unread = entries.into_iter().map(|entry| UnreadFile { entry, earlier: None }).collect()
            }
            None if files.watch.is_some() => tracing::warn!("So far, {nothing}."),
            None => {
                return Err(format!(
                    "{nothing}; check the table's 'path', which starts at the current directory"
                )
                .into());
            }
        }
        Ok(files)
    }

    /// `None` if there is nothing at the table's path.
    fn list(&self) -> Result<Option<Vec<FileEntry>>> {
        let path = self.table.real_path(self.sandbox.as_ref())?;
        let entries = listing::files_at(&path, &self.store)?;
        for entry in entries.iter().flatten() {
            admit(self.sandbox.as_ref(), &entry.path)?;
        }
        Ok(entries.or_else(|| (self.watch.is_some() && listing::is_glob_in_folder(&path)).then(Vec::new)))
    }

    /// Returns whether a file is left to read. Once none is, a watched folder is listed whenever that is due.
    fn look_again(&mut self, wake: &Wake) -> Result<bool> {
        let is_done = |files: &Self| files.split == files.first_split + files.unread.len();
        while is_done(self) && self.watch.as_mut().is_some_and(|watch| watch.is_due(wake)) {
            // A folder that is away says nothing of its files.
            if let Some(entries) = self.list()? {
                self.queue(entries)?;
            }
        }
        Ok(!is_done(self))
    }

    /// Makes those of the files that have something to read the next splits.
    fn queue(&mut self, entries: Vec<FileEntry>) -> Result<()> {
        self.unread = self.progress.unread(entries, self.watch.is_some())?;
        self.first_split = self.split;
        for file in &self.unread {
            admit(self.sandbox.as_ref(), &file.entry.path)?;
        }
        Ok(())
    }

    /// `None` if a watched file has been moved since it was listed. The next listing finds it.
    fn open_split(
        &self,
        unread: &UnreadFile,
        split: Option<usize>,
        place: Option<&ChunkStart>,
    ) -> Result<Option<Split>> {
        let is_watched = self.watch.is_some();
        if unread.entry.is_pipe() {
            return Split::of_pipe(&self.table, unread, split).map(Some);
        }
        match unread.entry.open() {
            Ok(file)
                if is_watched
                    && (file.entry.id != unread.entry.id || file.entry.size < unread.entry.size) =>
            {
                Ok(None)
            }
            Ok(file) => Split::open(&self.table, file, unread.earlier.clone(), split, place).map(Some),
            Err(error) if is_watched && error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(format!("cannot open {}: {error}", unread.entry.name()).into()),
        }
    }

    /// Version 1 kept only which files had been read, so each counts as read up to its present end.
    fn upgrade(&mut self, is_done: impl Fn(&FileEntry) -> bool) -> Result<()> {
        for UnreadFile { entry, .. } in self.unread.iter().filter(|file| is_done(&file.entry)) {
            let fingerprint = if entry.is_pipe() {
                Ok(0)
            } else {
                entry.open().and_then(|file| file.fingerprint(entry.size))
            };
            self.progress
                .finish(split::record(entry, fingerprint.map_err(|error| entry.cannot_read(&error))?), None);
        }
        Ok(())
    }

    /// Goes on inside the file that was being read, before any other.
    fn resume(&mut self, place: &ChunkStart, current: Option<&CurrentFile>) -> Result<()> {
        let gone = || Error::Final(format!("the job was reading {}, which is gone; put it back", place.file));
        let by_id =
            self.unread.iter().position(|file| current.is_some_and(|current| current.id == file.entry.id));
        let at = by_id
            .or_else(|| self.unread.iter().position(|file| file.entry.name() == place.file))
            .ok_or_else(gone)?;
        self.unread[..=at].rotate_right(1);
        let split = self.open_split(&self.unread[0], Some(self.split), Some(place))?.ok_or_else(gone)?;
        if let Some(current) = current {
            split.check_whole(current)?;
        }
        self.current = Some(split);
        Ok(())
    }

    /// A chunk with no rows, whose position no longer needs the file that has just ended.
    fn boundary(&self, split: usize) -> Reading {
        let files = self.progress.snapshot();
        Reading::Chunk(Box::new(move || {
            let replay = Box::new(move |_| (bookmark(files(), None), 0));
            Ok(Chunk { replay: Some(replay), split, ..Chunk::generated(Batch::default()) })
        }))
    }
}

fn bookmark(files: Vec<FileRecord>, current: Option<CurrentFile>) -> Bookmark {
    Bookmark::new(&Position { files, current })
}

impl Spout for FileSource {
    fn read(&mut self, _: usize, wake: &Wake) -> Result<Reading> {
        while self.look_again(wake)? {
            let number = self.split;
            if self.current.is_none() {
                self.current =
                    self.open_split(&self.unread[number - self.first_split], Some(number), None)?;
            }
            let Some(split) = &mut self.current else {
                self.split += 1;
                continue;
            };
            match split.next(&self.table, PIECE_BYTES, wake)? {
                Step::Waiting => return Ok(Reading::Waiting),
                Step::Rows(decode) => {
                    let files = self.progress.snapshot();
                    return Ok(Reading::Chunk(Box::new(move || {
                        let (chunk, locate) = decode()?;
                        let replay = move |offset| match &locate {
                            Some(locate) => (bookmark(files(), Some(locate(offset))), offset),
                            None => (bookmark(files(), None), 0),
                        };
                        Ok(Chunk { replay: Some(Box::new(replay)), ..chunk })
                    })));
                }
                Step::Ended(record) => {
                    self.progress.finish(record, split.earlier.as_ref());
                    self.current = None;
                    self.split += 1;
                    return Ok(self.boundary(number));
                }
            }
        }
        Ok(if self.watch.is_some() { Reading::Waiting } else { Reading::Ended })
    }

    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        let (place, current) = match bookmark.read()? {
            Stored::Version2(Position { files, current }) => {
                self.progress = Progress::new(files);
                (current.as_ref().map(|current| current.place.clone()), current)
            }
            Stored::Version1(place) => {
                self.upgrade(|entry| {
                    std::path::Path::new(&entry.name()) < std::path::Path::new(&place.file)
                })?;
                (Some(place), None)
            }
            Stored::Version1Watched { done, within } => {
                self.upgrade(|entry| done.contains(&hash(entry.path.as_os_str().as_encoded_bytes())))?;
                (within.map(|within| within.read()).transpose()?, None)
            }
        };
        if let Some(entries) = self.list()? {
            self.queue(entries)?;
        }
        place.map_or(Ok(()), |place| self.resume(&place, current.as_ref()))
    }

    /// A fault is left for the real reading to report.
    fn preview(&self, first: usize) -> Vec<Preview> {
        let start = |unread: &UnreadFile| {
            let mut split = self.open_split(unread, None, None).ok()??;
            Some(
                match split.next(&self.table, PREVIEW_BYTES, &(std::sync::Arc::new(|| ()) as Wake)).ok()? {
                    Step::Rows(decode) => Preview::Start(Box::new(|| Ok(decode()?.0))),
                    Step::Waiting | Step::Ended(_) => Preview::Empty,
                },
            )
        };
        let preview = |split: usize| {
            let unread = split.checked_sub(self.first_split).map(|at| &self.unread[at]);
            unread.filter(|file| !file.entry.is_pipe()).and_then(start).unwrap_or(Preview::Unknown)
        };
        (first..self.first_split + self.unread.len()).map(preview).collect()
    }

    fn is_live(&self) -> bool {
        self.watch.is_some()
    }
}
