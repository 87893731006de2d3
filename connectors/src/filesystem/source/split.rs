//! One file while it is read, whatever its format is.

use std::fs::File;

use isobar_dataflow::{Chunk, Error, Reading, Result, Spout, Wake};
use isobar_types::time;

use crate::filesystem::avro_reader::AvroReader;
use crate::filesystem::compression::Compression;
use crate::filesystem::file::{FileEntry, OpenFile, hash};
use crate::filesystem::parquet_reader::ParquetReader;
use crate::filesystem::position::{ChunkStart, CurrentFile, FileRecord, TextEnd};
use crate::filesystem::progress::UnreadFile;
use crate::filesystem::ranges::ByteRange;
use crate::filesystem::text_reader::{TextReader, text_of};
use crate::filesystem::{FileFormat, Parameters};
use crate::format::{Cutter, PIECE_BYTES, TextFormat};
use crate::pipe::Pipe;

/// A watched file's last line counts as whole without a line end once the file has been left alone for this
/// long.
const QUIET: i64 = 2 * time::SECOND;
/// The same for a file that is seen for the first time, by a clock that may not be ours.
const LONG_QUIET: i64 = time::MINUTE;
/// How many of a file's last bytes a position keeps the hash of.
const ENDING_BYTES: u64 = 32;

/// Gives a chunk and, unless it cannot be read again, its place for an offset in it.
pub type Decode = Box<dyn FnOnce() -> Result<(Chunk, Option<Box<dyn Fn(u64) -> CurrentFile + Send>>)> + Send>;

/// What a split gives when it is asked for more.
pub enum Step {
    Rows(Decode),
    Waiting,
    Ended(FileRecord),
}

/// Where the reading of a split starts.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// At its beginning. A range finds that from the end of an earlier one, if any has been read.
    Beginning(Option<TextEnd>),
    At(&'a ChunkStart),
}

/// A file, a range of one, or what has been added to one.
pub struct Split {
    pub entry: FileEntry,
    pub range: ByteRange,
    /// If the start of the file was read before.
    pub earlier: Option<FileRecord>,
    contents: Contents,
    /// Of the file as it was opened.
    fingerprint: u64,
    ending: u64,
}

enum Contents {
    Text(OpenFile, Box<TextReader>),
    Parquet(OpenFile, Box<ParquetReader>),
    Avro(OpenFile, Box<AvroReader>),
    Pipe(Box<Pipe>),
    /// Its partition is of no use to the job. It counts as read.
    Skipped,
}

impl Split {
    /// `split` is `None` for a preview.
    pub fn open(
        table: &Parameters,
        file: OpenFile,
        unread: &UnreadFile,
        split: Option<usize>,
        start: Start,
    ) -> Result<Self> {
        let entry = file.entry.clone();
        let UnreadFile { earlier, range, .. } = unread.clone();
        let place = if let Start::At(place) = start { Some(place) } else { None };
        let mut fingerprint = 0;
        let mut ending = 0;
        if split.is_some() {
            fingerprint = file.fingerprint(entry.size).map_err(|error| entry.cannot_read(&error))?;
            ending = hash_of_ending(&file).map_err(|error| entry.cannot_read(&error))?;
        }
        // A watched file of text may grow, and then has to be read from a line's end.
        let can_skip = place.is_none() && (table.watch.is_none() || !table.format.is_text());
        let contents = match &table.format {
            _ if can_skip && earlier.is_none() && table.partitions.rule_out(&entry) => Contents::Skipped,
            FileFormat::Parquet(_) | FileFormat::Avro(_) if earlier.is_some() => return Err(changed(&entry)),
            FileFormat::Parquet(format) => Contents::Parquet(
                file.clone(),
                ParquetReader::open(&file, format, split, range, place)?.into(),
            ),
            FileFormat::Avro(format) => {
                Contents::Avro(file.clone(), AvroReader::open(&file, format, split, place)?.into())
            }
            FileFormat::Text(format) => {
                let is_complete = table.watch.is_none() || is_at_rest(&entry, earlier.as_ref());
                let mut reader = TextReader::open(&file, format, split, is_complete)?;
                match (start, &earlier) {
                    (Start::At(place), _) => reader.go_to(place)?,
                    (_, Some(FileRecord { end: Some(end), .. })) => reader.go_past(*end)?,
                    (_, Some(earlier)) => reader.go_past(end_of(&file.up_to(earlier.size), format)?)?,
                    (Start::Beginning(before), None) if range.from > 0 => {
                        reader.pass_records(range.from, before)?
                    }
                    (_, None) => {}
                }
                reader.stop_at(range.until);
                Contents::Text(file, reader.into())
            }
        };
        Ok(Self { entry, range, earlier, contents, fingerprint, ending })
    }

    /// For a named pipe or a device, which has no positions.
    pub fn of_pipe(
        table: &Parameters,
        UnreadFile { entry, .. }: &UnreadFile,
        split: Option<usize>,
    ) -> Result<Self> {
        let FileFormat::Text(format) = &table.format else {
            return Err(Error::Final(format!(
                "cannot read {} as {}, since it is no regular file",
                entry.name(),
                table.format.name()
            )));
        };
        let cutter = Cutter::new(format, entry.name(), split);
        let path = entry.path.clone();
        let format = format.clone();
        let pipe = Pipe::new(cutter, Box::new(move || text_of(Box::new(File::open(&path)?), &path, &format)));
        Ok(Self {
            entry: entry.clone(),
            range: ByteRange::WHOLE,
            earlier: None,
            contents: Contents::Pipe(pipe.into()),
            fingerprint: 0,
            ending: 0,
        })
    }

    /// Refuses a file that has lost its end since a position in it was saved.
    pub fn check_whole(&self, saved: &CurrentFile) -> Result<()> {
        if self.entry.size >= saved.size || self.ending == saved.ending {
            return Ok(());
        }
        Err(Error::Final(format!(
            "{} has been cut short since the job began to read it; put the old file back, or start the job \
             afresh",
            self.entry.name()
        )))
    }

    /// An offset that all its rows so far are before, as ranges count.
    pub fn reached(&self) -> u64 {
        match &self.contents {
            Contents::Text(_, reader) => reader.reached(),
            Contents::Parquet(_, reader) => reader.reached(),
            Contents::Avro(..) | Contents::Pipe(_) | Contents::Skipped => 0,
        }
    }

    /// Its rows have the values of the file's partitions too.
    pub fn next(&mut self, table: &Parameters, bytes: usize, wake: &Wake) -> Result<Step> {
        let piece = match &mut self.contents {
            Contents::Text(_, reader) => reader.next(bytes)?,
            Contents::Parquet(_, reader) => reader.next()?,
            Contents::Avro(_, reader) => reader.next(bytes)?,
            Contents::Skipped => None,
            Contents::Pipe(pipe) => match pipe.read(0, wake)? {
                Reading::Waiting => return Ok(Step::Waiting),
                Reading::Ended => None,
                Reading::Chunk(decode) => {
                    let fill = table.partitions.filler(&self.entry)?;
                    return Ok(Step::Rows(Box::new(|| Ok((fill(decode()?), None)))));
                }
            },
        };
        let Some(decode) = piece else { return self.finish().map(Step::Ended) };
        let fill = table.partitions.filler(&self.entry)?;
        let id = self.entry.id;
        let size = self.entry.size;
        let ending = self.ending;
        let range = self.range;
        let reached = self.reached();
        Ok(Step::Rows(Box::new(move || {
            let (chunk, locate) = decode()?;
            Ok((
                fill(chunk),
                Some(Box::new(move |offset| CurrentFile {
                    place: locate(offset),
                    id,
                    size,
                    ending,
                    range,
                    reached,
                }) as _),
            ))
        })))
    }

    /// What is remembered of the file. Fails if it has been written over meanwhile.
    fn finish(&self) -> Result<FileRecord> {
        let mut record = record(&self.entry, self.fingerprint);
        if let Contents::Text(file, _) | Contents::Parquet(file, _) | Contents::Avro(file, _) = &self.contents
            && file.may_have_changed()
            && file.fingerprint(self.entry.size).ok() != Some(self.fingerprint)
        {
            return Err(changed(&self.entry));
        }
        if let Contents::Text(_, reader) = &self.contents {
            let since = self
                .earlier
                .as_ref()
                .filter(|earlier| earlier.size == record.size)
                .and_then(|earlier| earlier.unfinished_since);
            record.end = Some(reader.end());
            record.unfinished_since = reader.is_unfinished().then(|| since.unwrap_or_else(time::now));
        }
        Ok(record)
    }
}

/// That of a file which has been read whole. It has no number yet.
pub fn record(entry: &FileEntry, fingerprint: u64) -> FileRecord {
    let FileEntry { id, size, modified, .. } = *entry;
    FileRecord {
        number: 0,
        name: entry.name(),
        id,
        size,
        modified,
        fingerprint,
        end: None,
        unfinished_since: None,
        gone_since: None,
    }
}

pub fn changed(entry: &FileEntry) -> Error {
    Error::Final(format!(
        "{} has been written over while the job read it; put the old file back, or start the job afresh",
        entry.name()
    ))
}

fn hash_of_ending(file: &OpenFile) -> std::io::Result<u64> {
    Ok(hash(&file.read(file.entry.size.saturating_sub(ENDING_BYTES)..file.entry.size)?))
}

/// Whether nobody seems to be in the middle of writing a line to it.
fn is_at_rest(entry: &FileEntry, earlier: Option<&FileRecord>) -> bool {
    let unchanged_since =
        earlier.filter(|earlier| earlier.size == entry.size).and_then(|earlier| earlier.unfinished_since);
    entry.is_object()
        || Compression::of(&entry.path).is_some()
        || time::now().saturating_sub(entry.modified) > LONG_QUIET
        || unchanged_since.is_some_and(|since| time::now() - since > QUIET)
}

/// Reads the file through, for a record that does not say where its text ended.
fn end_of(file: &OpenFile, format: &TextFormat) -> Result<TextEnd> {
    let mut reader = TextReader::open(file, format, None, true)?;
    while reader.next(PIECE_BYTES)?.is_some() {}
    Ok(reader.end())
}
