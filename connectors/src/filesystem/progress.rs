//! Which files a source has read, and the one rule for when a file is one of those.
//!
//! A file is the same while it has the same id, under any name. One with another id is the same if it has
//! taken the name or the place of one that was read, and starts with all of that one's bytes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use isobar_dataflow::{Error, Result};
use isobar_types::time;
use parking_lot::Mutex;

use super::assignment::Assignment;
use super::file::FileEntry;
use super::listing;
use super::position::{FileRecord, FinishedFiles};
use super::ranges::ByteRange;

/// A file that has gone is known again if it comes back within this time, and before this many others have
/// gone.
const REMEMBERED_FOR: i64 = time::DAY;
const MAX_REMEMBERED: usize = 10_000;

/// A file that has something to read, or one range of it.
#[derive(Clone)]
pub struct UnreadFile {
    pub entry: FileEntry,
    /// If its start was read when it was shorter.
    pub earlier: Option<FileRecord>,
    pub range: ByteRange,
}

impl UnreadFile {
    pub fn whole(entry: FileEntry) -> Self {
        Self { entry, earlier: None, range: ByteRange::WHOLE }
    }
}

/// A record of each file that has been read.
#[derive(Default)]
pub struct Progress {
    /// Only added to, so that a position is just its length.
    records: Arc<Mutex<Vec<FileRecord>>>,
    next_number: u64,
}

impl Progress {
    /// From what each of a source's earlier tasks had.
    pub fn new(tasks: &[FinishedFiles]) -> Self {
        let mut records = Vec::from_iter(tasks.iter().flat_map(|task| latest(&task.files)));
        // One task may have known a file while it was empty, and another since. A file goes with the first record that fits.
        if tasks.len() > 1 {
            records.sort_by_key(|record| Reverse(record.size));
        }
        // Every task keeps the record of a file that has gone, until it sees whose the file is.
        let rank = |record: &FileRecord| (record.gone_since.is_none(), record.size);
        let mut best = HashMap::new();
        for (at, record) in records.iter().enumerate() {
            let kept = best.entry(record.id).or_insert(at);
            if rank(record) > rank(&records[*kept]) {
                *kept = at;
            }
        }
        for (at, record) in records.iter_mut().enumerate() {
            record.number = at as u64;
        }
        let next_number = records.len() as u64;
        records.retain(|record| record.gone_since.is_none() || best[&record.id] == record.number as usize);
        Self { records: Arc::new(records.into()), next_number }
    }

    /// Notes that a file has been read. The record gets its number here, unless it replaces an `earlier` one.
    pub fn finish(&mut self, record: FileRecord, earlier: Option<&FileRecord>) {
        let number = earlier.map_or(self.next_number, |earlier| earlier.number);
        self.next_number = self.next_number.max(number + 1);
        self.records.lock().push(FileRecord { number, ..record });
    }

    /// Gives the records as they are now, whenever it is called.
    pub fn snapshot(&self) -> impl Fn() -> Vec<FileRecord> + Send + use<> {
        let records = self.records.clone();
        let length = self.records.lock().len();
        move || records.lock()[..length].to_vec()
    }

    /// Those of the files that have something to read, whoever reads them. Unless it `follows` them, a file is read only
    /// once. It forgets the files that are other tasks'.
    pub fn unread(
        &mut self,
        files: Vec<FileEntry>,
        follows: bool,
        assignment: &mut Assignment,
    ) -> Result<Vec<UnreadFile>> {
        let mut reconciliation = Reconciliation {
            records: latest(&self.records.lock()),
            file_of_record: Vec::new(),
            record_of_file: vec![None; files.len()],
            files,
        };
        reconciliation.pair();
        if follows {
            reconciliation.verify()?;
            reconciliation.find_renamed();
        }
        assignment.note_listing(&reconciliation.files);
        let (records, unread) = reconciliation.finish(follows, assignment);
        self.records = Arc::new(records.into());
        Ok(unread)
    }
}

/// Of the records with one number, the last.
fn latest(records: &[FileRecord]) -> Vec<FileRecord> {
    BTreeMap::from_iter(records.iter().map(|record| (record.number, record.clone()))).into_values().collect()
}

/// Finds a record's file.
type Rule<'a> = &'a dyn Fn(&FileRecord, &[FileEntry]) -> Option<usize>;

/// One listing, held against the records.
struct Reconciliation {
    records: Vec<FileRecord>,
    files: Vec<FileEntry>,
    /// For each record its file, and for each file its record.
    file_of_record: Vec<Option<usize>>,
    record_of_file: Vec<Option<usize>>,
}

impl Reconciliation {
    /// Gives records their files: by name and id, then by id, and then by name.
    fn pair(&mut self) {
        self.file_of_record = vec![None; self.records.len()];
        let names = Vec::from_iter(self.files.iter().map(FileEntry::name));
        let by_name: HashMap<_, _> = names.iter().map(String::as_str).zip(0..).collect();
        let by_id: HashMap<_, _> = self.files.iter().map(|file| file.id).zip(0..).collect();
        let rules: [Rule; 3] = [
            &|record, files| {
                by_name.get(record.name.as_str()).copied().filter(|at: &usize| files[*at].id == record.id)
            },
            &|record, _| by_id.get(&record.id).copied(),
            &|record, _| by_name.get(record.name.as_str()).copied().filter(|_| record.gone_since.is_none()),
        ];
        for rule in rules {
            for record in 0..self.records.len() {
                let file = rule(&self.records[record], &self.files)
                    .filter(|file| self.record_of_file[*file].is_none());
                if self.file_of_record[record].is_none() {
                    self.assign(record, file);
                }
            }
        }
    }

    fn assign(&mut self, record: usize, file: Option<usize>) {
        if let Some(before) = std::mem::replace(&mut self.file_of_record[record], file) {
            self.record_of_file[before] = None;
        }
        if let Some(file) = file {
            self.record_of_file[file] = Some(record);
        }
    }

    /// Looks into the files that have been written to.
    fn verify(&mut self) -> Result<()> {
        for at in 0..self.records.len() {
            let Some(file) = self.file_of_record[at].map(|file| &self.files[file]) else { continue };
            let record = &self.records[at];
            let is_untouched =
                (file.id, file.size, file.modified) == (record.id, record.size, record.modified);
            if is_untouched || file.is_pipe() || starts_with(file, record)? {
                continue;
            }
            if file.id != record.id || file.name() != record.name {
                self.assign(at, None);
            } else if let Some(copy) = self.find_copy(record)? {
                self.assign(at, Some(copy));
            } else if file.size == 0 {
                // It may be about to get the same lines again.
                self.records[at].gone_since.get_or_insert(time::now());
            } else if record.gone_since.is_some() {
                self.records[at].id = 0;
                self.assign(at, None);
            } else {
                return Err(Error::Final(format!(
                    "{} has been written over since the job read it, so its new rows cannot be told from \
                     the old; move it out of the table's path, and bring new rows as new lines or new files",
                    record.name
                )));
            }
        }
        Ok(())
    }

    /// One way to rotate a log is to copy it, and then empty it.
    fn find_copy(&self, record: &FileRecord) -> Result<Option<usize>> {
        for (at, file) in self.files.iter().enumerate() {
            if self.record_of_file[at].is_none() && !file.is_pipe() && starts_with(file, record)? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// A log may get its last lines, and then a name that the table's path does not match.
    fn find_renamed(&mut self) {
        let mut folders = HashMap::new();
        for at in 0..self.records.len() {
            let record = &self.records[at];
            let Some(folder) = Path::new(&record.name).parent() else { continue };
            if self.file_of_record[at].is_some() || record.gone_since.is_some() {
                continue;
            }
            let neighbours: &HashMap<_, _> = folders.entry(folder.to_owned()).or_insert_with(|| {
                listing::neighbours(folder).into_iter().map(|file| (file.id, file)).collect()
            });
            let has_more = |file: &&FileEntry| file.size > record.size || record.unfinished_since.is_some();
            if let Some(file) = neighbours
                .get(&record.id)
                .filter(has_more)
                .filter(|file| starts_with(file, record) == Ok(true))
            {
                self.files.push(file.clone());
                self.record_of_file.push(None);
                self.assign(at, Some(self.files.len() - 1));
            }
        }
    }

    /// The records brought up to date, and what is left to read: the ends of old files, and then new ones.
    fn finish(mut self, follows: bool, assignment: &Assignment) -> (Vec<FileRecord>, Vec<UnreadFile>) {
        let now = time::now();
        let mut unread = Vec::new();
        let mut foreign = HashSet::new();
        for (record, file) in self.records.iter_mut().zip(&self.file_of_record) {
            match file.map(|file| &self.files[file]) {
                None => _ = record.gone_since.get_or_insert(now),
                Some(file) if file.size < record.size => {
                    foreign.extend((!follows && assignment.is_foreign(file)).then_some(record.number));
                }
                Some(file) => {
                    record.name = file.name();
                    record.id = file.id;
                    record.gone_since = None;
                    if file.size == record.size {
                        record.modified = file.modified;
                    }
                    if record.unfinished_since.is_some() || (follows && file.size > record.size) {
                        unread.push(UnreadFile {
                            earlier: Some(record.clone()),
                            ..UnreadFile::whole(file.clone())
                        });
                    }
                    if assignment.is_foreign(file) && !is_inside_own_line(record, file, assignment) {
                        foreign.insert(record.number);
                    }
                }
            }
        }
        let mut gone = Vec::from_iter(self.records.iter().filter_map(|record| record.gone_since));
        gone.sort_unstable();
        let oldest = gone.iter().nth_back(MAX_REMEMBERED).copied().unwrap_or(0).max(now - REMEMBERED_FOR);
        self.records.retain(|record| {
            record.gone_since.is_none_or(|since| since >= oldest) && !foreign.contains(&record.number)
        });

        let new = self.files.into_iter().zip(self.record_of_file).filter(|(_, owner)| owner.is_none());
        unread.extend(new.map(|(entry, _)| UnreadFile::whole(entry)));
        (self.records, unread)
    }
}

/// Whether this task has taken the file's last line for whole. If that was its first and has grown, the file is now
/// another's, and only this task can report it.
pub fn is_inside_own_line(record: &FileRecord, file: &FileEntry, assignment: &Assignment) -> bool {
    record.end.is_some_and(|end| end.is_inside_line) && assignment.was_own(file)
}

/// Whether the file starts with the bytes that were read. One that has just gone is left for the next
/// listing.
fn starts_with(file: &FileEntry, record: &FileRecord) -> Result<bool> {
    if file.size < record.size {
        return Ok(false);
    }
    let fingerprint = |open: super::file::OpenFile| match open.entry.id == file.id {
        true => open.fingerprint(record.size),
        false => Err(std::io::ErrorKind::NotFound.into()),
    };
    match file.open().and_then(fingerprint) {
        Ok(fingerprint) => Ok(fingerprint == record.fingerprint),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(file.id == record.id),
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Ok(false),
        Err(error) => Err(file.cannot_read(&error)),
    }
}
