//! How a task finds its share of what is left to read, given the positions of all the tasks before it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use isobar_dataflow::{Bookmark, Error, Result, Resumed, ResumedSplit, SavedSplits};

use super::FileSource;
use super::split::{self, Start};
use crate::filesystem::FileFormat;
use crate::filesystem::compression::Compression;
use crate::filesystem::file::{FileEntry, hash};
use crate::filesystem::position::{ChunkStart, CurrentFile, FinishedFiles, RangeRecord, Stored};
use crate::filesystem::progress::{Progress, UnreadFile};
use crate::filesystem::ranges::{ByteRange, RANGE_BYTES};

/// A split that some task was reading.
struct Begun {
    /// The position of its bookmark among those that were saved.
    saved_at: usize,
    bookmark: Bookmark,
    place: ChunkStart,
    /// Version 1 has none.
    current: Option<CurrentFile>,
}

impl FileSource {
    /// Goes on inside its files that were being read, before any other.
    pub(super) fn take_over(&mut self, saved: &SavedSplits) -> Result<Resumed> {
        let tasks = saved.finished.iter().map(Bookmark::read).collect::<Result<Vec<FinishedFiles>>>()?;
        self.progress = Progress::new(&tasks);
        let is_new = saved.open.is_empty() && tasks.is_empty();
        let entries = match self.first_listing.take() {
            Some(entries) if is_new => entries,
            _ => self.list()?.unwrap_or_default(),
        };
        let mut begun = Vec::new();
        for (saved_at, bookmark) in saved.open.iter().enumerate() {
            begun.extend(self.read_bookmark(saved_at, bookmark, &entries)?);
        }
        let mut files = self.find_unread(entries)?;
        if saved.is_handed_over && self.watch.is_none() {
            keep_listed(&mut files, &tasks, &begun)?;
        }

        let mut resumed = Resumed::default();
        let mut covered = HashMap::<usize, Vec<ByteRange>>::new();
        for begun in begun {
            let at = find(&files, begun.current.as_ref().map(|current| current.id), &begun.place.file)
                .ok_or_else(|| gone(&begun.place.file))?;
            let unread = UnreadFile { range: self.range_of(&begun, &files[at].entry)?, ..files[at].clone() };
            covered.entry(at).or_default().push(unread.range);
            if self.assignment.is_own(&unread.entry, unread.range) {
                resumed.open.push(self.go_on_in(unread, begun)?);
            }
        }
        let mut resized = BTreeSet::new();
        for record in tasks.into_iter().flat_map(|task| task.ranges) {
            let Some(at) = find(&files, Some(record.id), &record.name) else { continue };
            let entry = &files[at].entry;
            resized.extend((entry.size != record.size).then_some(at));
            covered.entry(at).or_default().push(record.range);
            let record = RangeRecord { name: entry.name(), id: entry.id, ..record };
            self.ranges.note(record.clone(), self.assignment.is_own(entry, record.range));
        }
        // Once all of a file has been read, it may change.
        let is_unfinished = |at: &&usize| !ByteRange::gaps(covered[*at].clone()).is_empty();
        if let Some(at) = resized.iter().find(is_unfinished) {
            return Err(split::changed(&files[*at].entry));
        }
        let rest = files
            .iter()
            .enumerate()
            .flat_map(|(at, file)| self.cut(file, covered.remove(&at).unwrap_or_default()));
        let own = Vec::from_iter(rest.filter(|file| self.is_to_read(file)));
        self.queue(own)?;
        Ok(Resumed { finished: Some(self.finished()()), ..resumed })
    }

    /// A position of version 1 also tells which files are done.
    fn read_bookmark(
        &mut self,
        saved_at: usize,
        bookmark: &Bookmark,
        entries: &[FileEntry],
    ) -> Result<Option<Begun>> {
        let (place, current) = match bookmark.read()? {
            Stored::Version2(current) => (Some(current.place.clone()), Some(current)),
            Stored::Version1(place) => {
                self.upgrade(entries, |entry| Path::new(&entry.name()) < Path::new(&place.file))?;
                (Some(place), None)
            }
            Stored::Version1Watched { done, within } => {
                self.upgrade(entries, |entry| {
                    done.contains(&hash(entry.path.as_os_str().as_encoded_bytes()))
                })?;
                (within.map(|within| within.read()).transpose()?, None)
            }
        };
        Ok(place.map(|place| Begun { saved_at, bookmark: bookmark.clone(), place, current }))
    }

    /// Version 1 kept only which files had been read, so each counts as read up to its present end.
    fn upgrade(&mut self, entries: &[FileEntry], is_done: impl Fn(&FileEntry) -> bool) -> Result<()> {
        let unknown = self.progress.unread(entries.to_vec(), false, &mut self.assignment)?;
        for UnreadFile { entry, .. } in
            unknown.iter().filter(|file| file.earlier.is_none() && is_done(&file.entry))
        {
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

    /// The range that is being read. One that could have gone on for long ends at the next cut.
    fn range_of(&self, begun: &Begun, entry: &FileEntry) -> Result<ByteRange> {
        let Some(current) = &begun.current else { return Ok(ByteRange::WHOLE) };
        if current.range != ByteRange::WHOLE && current.size != entry.size {
            return Err(split::changed(entry));
        }
        let may_cut = self.may_cut(entry) && current.size == entry.size;
        Ok(if may_cut { current.range.cut_after(current.reached, entry.size) } else { current.range })
    }

    fn go_on_in(&mut self, unread: UnreadFile, begun: Begun) -> Result<ResumedSplit> {
        let number = self.splits.len();
        let split = self
            .open_split(&unread, Some(number), Start::At(&begun.place))?
            .ok_or_else(|| gone(&begun.place.file))?;
        let mut bookmark = begun.bookmark;
        if let Some(current) = begun.current {
            split.check_whole(&current)?;
            bookmark = Bookmark::new(&CurrentFile { range: unread.range, ..current });
        }
        self.open.push_back(split);
        self.splits.push(unread);
        Ok(ResumedSplit { number, bookmark, saved_at: Some(begun.saved_at) })
    }

    /// Passing over the start of a compressed file, or of text in a bucket, would cost most of what reading it does.
    fn may_cut(&self, entry: &FileEntry) -> bool {
        let is_divisible = match self.table.format {
            FileFormat::Text(_) => !entry.is_object() && Compression::of(&entry.path).is_none(),
            FileFormat::Parquet(_) => true,
            FileFormat::Avro(_) => false,
        };
        let share = &self.assignment.share;
        share.may_cut
            && !share.is_whole()
            && self.watch.is_none()
            && entry.size > 2 * RANGE_BYTES
            && is_divisible
    }

    /// The splits that the rest of a file makes.
    fn cut(&self, file: &UnreadFile, covered: Vec<ByteRange>) -> Vec<UnreadFile> {
        let mut ranges = ByteRange::gaps(covered);
        if self.may_cut(&file.entry) {
            ranges = ranges.into_iter().flat_map(|gap| gap.pieces(file.entry.size)).collect();
        }
        ranges.into_iter().map(|range| UnreadFile { range, ..file.clone() }).collect()
    }
}

/// The position of the file with this id, or else with this name.
fn find(files: &[UnreadFile], id: Option<u64>, name: &str) -> Option<usize> {
    let has_id = |file: &UnreadFile| Some(file.entry.id) == id;
    let has_name = |file: &UnreadFile| file.entry.name() == name;
    let by_both = files.iter().position(|file| has_id(file) && has_name(file));
    by_both.or_else(|| files.iter().position(has_id)).or_else(|| files.iter().position(has_name))
}

/// A job that runs on reads the files that it listed at its start, whenever its tasks change.
fn keep_listed(files: &mut Vec<UnreadFile>, tasks: &[FinishedFiles], begun: &[Begun]) -> Result<()> {
    let mut listed = BTreeSet::from_iter(tasks.iter().flat_map(|task| &task.listed).cloned());
    let ranges = tasks.iter().flat_map(|task| &task.ranges).map(|record| record.id);
    let known =
        BTreeSet::from_iter(begun.iter().filter_map(|begun| Some(begun.current.as_ref()?.id)).chain(ranges));
    files.retain(|file| listed.remove(&file.entry.name()) || known.contains(&file.entry.id));
    match listed.iter().find(|name| begun.iter().all(|begun| begun.place.file != **name)) {
        Some(name) => Err(format!("cannot open {name}: it has gone since the job listed it").into()),
        None => Ok(()),
    }
}

fn gone(name: &str) -> Error {
    Error::Final(format!("the job was reading {name}, which is gone; put it back"))
}
