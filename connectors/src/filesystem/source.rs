//! A spout that reads its share of a file, a folder or the files that a glob matches, in the order of their names.
//! Each file is one `split`, and so is each addition to a watched one and each range of a large one. `resume` finds them,
//! and `finished_ranges` tells where a range can start from.

mod finished_ranges;
mod resume;
mod split;

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;

use isobar_dataflow::{
    Bookmark, Chunk, Finished, Preview, Reading, Replay, Result, Resumed, SavedSplits, Share, SplitEvent,
    Spout, Unread, Wake,
};
use isobar_security::Sandbox;

use super::assignment::Assignment;
use super::file::FileEntry;
use super::position::{FileRecord, FinishedFiles, RangeRecord};
use super::progress::{self, Progress, UnreadFile};
use super::ranges::ByteRange;
use super::store::Store;
use super::watch::Watch;
use super::{Parameters, admit, listing};
use crate::format::PIECE_BYTES;
use finished_ranges::FinishedRanges;
use split::{Split, Start, Step};

/// How much of each file is read to find the time of its first rows.
const PREVIEW_BYTES: usize = 2 << 10;

/// The spout.
pub struct FileSource {
    table: Parameters,
    sandbox: Option<Sandbox>,
    store: Store,
    assignment: Assignment,
    progress: Progress,
    ranges: FinishedRanges,
    /// What there was when it was opened.
    first_listing: Option<Vec<FileEntry>>,
    /// What the last listing left for this task to read. The first is the split with the number `first_split`.
    splits: Vec<UnreadFile>,
    first_split: usize,
    /// The number of the split that is being read, or is next.
    split: usize,
    /// That one and those after it, as far as they have been begun.
    open: VecDeque<Split>,
    /// The names of all that the listing left, unless the folder is watched.
    listed: Arc<[String]>,
    /// Whether it has ever had a pipe to read. Its rows may not all be out, even once it has ended.
    has_pipe: bool,
    watch: Option<Watch>,
}

impl FileSource {
    pub fn open(table: Parameters, sandbox: Option<Sandbox>) -> Result<Self> {
        let mut files = Self {
            store: Store::of(&table.real_path(sandbox.as_ref())?)?,
            watch: table.watch.map(Watch::new),
            table,
            sandbox,
            assignment: Assignment::default(),
            progress: Progress::default(),
            ranges: FinishedRanges::default(),
            first_listing: None,
            splits: Vec::new(),
            first_split: 0,
            split: 0,
            open: VecDeque::new(),
            listed: Arc::default(),
            has_pipe: false,
        };
        files.first_listing = files.list()?;
        if files.first_listing.is_some() {
            return Ok(files);
        }
        let nothing = format!("there is no file at '{}'", files.table.path);
        if files.watch.is_none() {
            return Err(format!(
                "{nothing}; check the table's 'path', which starts at the current directory"
            )
            .into());
        }
        tracing::warn!("So far, {nothing}.");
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

    /// Those of the files that any task has something to read of.
    fn find_unread(&mut self, entries: Vec<FileEntry>) -> Result<Vec<UnreadFile>> {
        self.progress.unread(entries, self.watch.is_some(), &mut self.assignment)
    }

    fn is_to_read(&self, file: &UnreadFile) -> bool {
        self.assignment.is_own(&file.entry, file.range) || self.is_inside_own_line(file)
    }

    fn is_inside_own_line(&self, file: &UnreadFile) -> bool {
        file.earlier
            .as_ref()
            .is_some_and(|record| progress::is_inside_own_line(record, &file.entry, &self.assignment))
    }

    /// The splits that have not ended.
    fn left(&self) -> &[UnreadFile] {
        &self.splits[self.split - self.first_split..]
    }

    /// Makes these the next splits.
    fn queue(&mut self, files: Vec<UnreadFile>) -> Result<()> {
        for file in &files {
            admit(self.sandbox.as_ref(), &file.entry.path)?;
            self.has_pipe |= file.entry.is_pipe();
        }
        self.splits.extend(files);
        if self.watch.is_none() {
            self.listed = self.splits.iter().map(|file| file.entry.name()).collect();
        }
        Ok(())
    }

    /// Lists a watched folder, and tells what came of that.
    fn look_again(&mut self) -> Result<Reading> {
        // A folder that is away says nothing of its files.
        if let Some(entries) = self.list()? {
            let mut files = self.find_unread(entries)?;
            files.retain(|file| self.is_to_read(file));
            self.splits.clear();
            self.first_split = self.split;
            self.queue(files)?;
        }
        let event = if self.left().is_empty() { SplitEvent::CaughtUp } else { SplitEvent::Found };
        Ok(tell(self.split, event(self.finished())))
    }

    /// `None` if a watched file has been moved since it was listed, or has turned out to be another task's. The next
    /// listing finds it.
    fn open_split(&self, unread: &UnreadFile, split: Option<usize>, start: Start) -> Result<Option<Split>> {
        let is_watched = self.watch.is_some();
        if unread.entry.is_pipe() {
            return Split::of_pipe(&self.table, unread, split).map(Some);
        }
        let file = match unread.entry.open() {
            Ok(file) => file,
            Err(error) if is_watched && error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(format!("cannot open {}: {error}", unread.entry.name()).into()),
        };
        let is_replaced = file.entry.id != unread.entry.id;
        if unread.range != ByteRange::WHOLE && (is_replaced || file.entry.size != unread.entry.size) {
            return Err(split::changed(&unread.entry));
        }
        let is_own = || self.assignment.is_still_own(&file) || self.is_inside_own_line(unread);
        if is_watched && (is_replaced || file.entry.size < unread.entry.size || !is_own()) {
            return Ok(None);
        }
        Split::open(&self.table, file, unread, split, start).map(Some)
    }

    /// Notes that the first split has been read, or need not be. Returns its number.
    fn end_split(&mut self, record: Option<FileRecord>) -> usize {
        if let Some((record, split)) = record.zip(self.open.pop_front()) {
            let FileRecord { name, id, size, end, .. } = record.clone();
            match split.range {
                ByteRange::WHOLE => self.progress.finish(record, split.earlier.as_ref()),
                range => self.ranges.note(RangeRecord { name, id, size, range, end }, true),
            }
        }

        self.split += 1;
        self.split - 1
    }

    /// What it remembers now, whenever that is asked for.
    fn finished(&self) -> Finished {
        let files = self.progress.snapshot();
        let ranges = self.ranges.snapshot();
        let listed = self.listed.clone();
        let done = self.split.min(listed.len());
        Box::new(move || {
            Bookmark::new(&FinishedFiles {
                files: files(),
                ranges: ranges(),
                listed: listed[done..].to_vec(),
            })
        })
    }
}

fn tell(split: usize, event: SplitEvent) -> Reading {
    Reading::Chunk(Box::new(move || Ok(Chunk::of_event(split, event))))
}

impl Spout for FileSource {
    fn resume(&mut self, share: &Share, saved: &SavedSplits) -> Result<Resumed> {
        self.assignment =
            Assignment::new(share.clone(), self.watch.is_some().then(|| self.table.format.clone()));
        self.take_over(saved)
    }

    fn read(&mut self, _: usize, wake: &Wake) -> Result<Reading> {
        while let (Some(unread), true) = (self.left().first(), self.open.is_empty()) {
            let start = Start::Beginning(self.ranges.end_before(&unread.entry, unread.range));
            match self.open_split(unread, Some(self.split), start)? {
                Some(split) => self.open.push_back(split),
                None => _ = self.end_split(None),
            }
        }
        let Some(split) = self.open.front_mut() else {
            return match self.watch.as_mut().map(|watch| watch.is_due(wake)) {
                Some(true) => self.look_again(),
                Some(false) => Ok(Reading::Waiting),
                None => Ok(Reading::Ended),
            };
        };
        Ok(match split.next(&self.table, PIECE_BYTES, wake)? {
            Step::Waiting => Reading::Waiting,
            Step::Rows(decode) => Reading::Chunk(Box::new(move || {
                let (chunk, locate) = decode()?;
                let replay = locate
                    .map(|locate| Box::new(move |offset| (Bookmark::new(&locate(offset)), offset)) as Replay);
                Ok(Chunk { replay, ..chunk })
            })),
            Step::Ended(record) => tell(self.end_split(Some(record)), SplitEvent::Ended(self.finished())),
        })
    }

    /// A pipe's rows would be lost on the way to another task.
    fn unread(&self) -> Option<Vec<Unread>> {
        let unread = |(at, file): (usize, &UnreadFile)| {
            let from = self.open.get(at).map_or(file.range.from, Split::reached);
            let from = from.max(file.earlier.as_ref().map_or(0, |earlier| earlier.size));
            let bytes = file.range.until.min(file.entry.size).saturating_sub(from);
            Some(Unread { group: self.assignment.group_of(&file.entry, file.range)?, bytes })
        };
        (!self.has_pipe).then(|| self.left().iter().enumerate().filter_map(unread).collect())
    }

    /// A fault is left for the real reading to report.
    fn preview(&self, first: usize) -> Vec<Preview> {
        let start = |unread: &UnreadFile| {
            let mut split = self.open_split(unread, None, Start::Beginning(None)).ok()??;
            Some(match split.next(&self.table, PREVIEW_BYTES, &(Arc::new(|| ()) as Wake)).ok()? {
                Step::Rows(decode) => Preview::Start(Box::new(|| Ok(decode()?.0))),
                Step::Waiting | Step::Ended(_) => Preview::Empty,
            })
        };
        let preview = |split: usize| {
            let unread = split.checked_sub(self.first_split).map(|at| &self.splits[at]);
            let is_quick = |file: &&UnreadFile| !file.entry.is_pipe() && file.range.from == 0;
            unread.filter(is_quick).and_then(start).unwrap_or(Preview::Unknown)
        };
        (first..self.first_split + self.splits.len()).map(preview).collect()
    }

    fn is_live(&self) -> bool {
        self.watch.is_some()
    }
}
