//! Reads one file of text in pieces, and can go back to where any of them started.

use std::io::{self, Read};
use std::path::Path;

use isobar_dataflow::{Chunk, Error, Result};

use super::compression::Compression;
use super::file::{OpenFile, hash};
use super::position::{ChunkStart, TextEnd};
use crate::format::{Cutter, PIECE_BYTES, TextFormat};

/// The start of a file is read in steps of this size until its layout is known.
const PREAMBLE_BYTES: usize = 4 << 10;
/// A position's fingerprint covers what has been released of its piece, but at least this much.
const MIN_FINGERPRINT_BYTES: usize = 256;
/// The longest, which is UTF-8's.
const BYTE_ORDER_MARK_BYTES: u64 = 3;

/// Takes an offset in a chunk, and gives the chunk's place.
pub type Locate = Box<dyn Fn(u64) -> ChunkStart + Send>;
/// The deferred work of decoding one piece of a file.
pub type Decode = Box<dyn FnOnce() -> Result<(Chunk, Locate)> + Send>;

/// A stream's bytes as UTF-8 text.
pub fn text_of(
    bytes: Box<dyn Read + Send>,
    path: &Path,
    format: &TextFormat,
) -> io::Result<Box<dyn Read + Send>> {
    let plain = match Compression::of(path) {
        Some(compression) => compression.decode(bytes)?,
        None => bytes,
    };
    format.transcode(plain)
}

/// One file, unzipped and in UTF-8, on its way through a [`Cutter`].
pub struct TextReader {
    file: OpenFile,
    format: TextFormat,
    text: Box<dyn Read + Send>,
    cutter: Cutter,
    /// The offset of the end of the cutter's buffer.
    read: u64,
    is_at_end: bool,
    /// Whether a last line without a line end is whole. If not, it is left unread.
    is_complete: bool,
    is_inside_line: bool,
    /// It leaves the records that end after this offset.
    until: u64,
}

impl TextReader {
    pub fn open(
        file: &OpenFile,
        format: &TextFormat,
        split: Option<usize>,
        is_complete: bool,
    ) -> Result<Self> {
        let text = text_of(file.stream(0), &file.entry.path, format)
            .map_err(|error| file.entry.cannot_read(&error))?;
        let cutter = Cutter::new(format, file.entry.name(), split);
        Ok(Self {
            file: file.clone(),
            format: format.clone(),
            text,
            cutter,
            read: 0,
            is_at_end: false,
            is_complete,
            is_inside_line: false,
            until: u64::MAX,
        })
    }

    /// Goes to where a chunk started.
    pub fn go_to(&mut self, place: &ChunkStart) -> Result<()> {
        self.seek(place.offset, place.line, place.has_header)?;
        self.fill(place.fingerprint.0.saturating_sub(self.cutter.buffer.len()))?;
        let start = &self.cutter.buffer[..place.fingerprint.0.min(self.cutter.buffer.len())];
        place.check((start.len(), hash(start)), "line")
    }

    /// Leaves the records that end after this offset.
    pub fn stop_at(&mut self, until: u64) {
        self.until = until;
    }

    /// Passes over the records that end before `offset`. It sets out from the end of an earlier range, if it has one.
    pub fn pass_records(&mut self, offset: u64, earlier: Option<TextEnd>) -> Result<()> {
        if let Some(end) = earlier {
            self.seek(end.offset, end.line, end.has_header)?;
        }
        self.until = offset;
        while self.next(PIECE_BYTES)?.is_some() {}
        Ok(())
    }

    /// The offset that all the records so far are before.
    pub fn reached(&self) -> u64 {
        self.read - self.cutter.buffer.len() as u64
    }

    /// Goes past what was read when the file was shorter.
    pub fn go_past(&mut self, end: TextEnd) -> Result<()> {
        self.seek(end.offset, end.line, end.has_header)?;
        if !end.is_inside_line {
            return Ok(());
        }
        self.fill(2)?;
        let line_end = match self.cutter.buffer[..] {
            [] => 0,
            [b'\r', b'\n', ..] => 2,
            [b'\n' | b'\r', ..] => 1,
            _ => {
                return Err(Error::Final(format!(
                    "{}, line {}: the line has grown since the job took it for whole; have its writer end \
                     each line at once, and move the file out of the table's path",
                    self.file.entry.name(),
                    end.line
                )));
            }
        };
        self.cutter.buffer.drain(..line_end);
        self.cutter.line += usize::from(line_end > 0);
        self.is_inside_line = line_end == 0;
        Ok(())
    }

    /// Reads the file's preamble for its layout, and then goes to `offset`.
    fn seek(&mut self, offset: u64, line: usize, had_header: Option<bool>) -> Result<()> {
        if offset == 0 && had_header.is_none() {
            return Ok(());
        }
        if had_header == Some(false) {
            self.cutter.expect_no_header();
        }
        loop {
            self.fill(PREAMBLE_BYTES.max(self.cutter.buffer.len()))?;
            if self.cutter.pass_preamble(self.is_at_end)? || self.is_at_end {
                break;
            }
        }
        if let Some((before, _)) =
            had_header.zip(self.cutter.has_header()).filter(|(before, now)| before != now)
        {
            return Err(Error::Final(format!(
                "the job began to read {} {} a header, and the script now reads it otherwise; undo that \
                 change, set 'csv.header' = '{before}', or start the job afresh",
                self.file.entry.name(),
                if before { "with" } else { "without" }
            )));
        }
        self.text = self.text_from(offset).map_err(|error| self.cutter.read_failed(&error))?;
        self.cutter.buffer.clear();
        self.cutter.line = line;
        self.read = offset;
        self.is_at_end = false;
        Ok(())
    }

    fn text_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let file = &self.file;
        let path = &self.file.entry.path;
        if Compression::of(path).is_none()
            && !self.format.transcodes(&file.read(0..file.entry.size.min(BYTE_ORDER_MARK_BYTES))?)
        {
            return Ok(file.stream(offset));
        }
        let mut text = text_of(file.stream(0), path, &self.format)?;
        io::copy(&mut (&mut text).take(offset), &mut io::sink())?;
        Ok(text)
    }

    /// Takes the whole records in the next `bytes`, or in more if need be. `None` at the end.
    pub fn next(&mut self, mut bytes: usize) -> Result<Option<Decode>> {
        let piece = loop {
            let room = usize::try_from(self.until.saturating_sub(self.read)).unwrap_or(usize::MAX);
            self.fill(bytes.saturating_sub(self.cutter.buffer.len()).min(room))?;
            match self.cutter.cut(self.is_at_end && self.is_complete)? {
                Some(piece) => break piece,
                None if self.is_at_end || self.read >= self.until => return Ok(None),
                None => bytes = self.cutter.buffer.len() + PIECE_BYTES,
            }
        };
        self.is_inside_line = piece.ends_inside_line();
        let offset = self.reached() - piece.bytes.len() as u64;
        let file = self.file.entry.name();
        let line = piece.first_line;
        let has_header = self.cutter.has_header();
        Ok(Some(Box::new(move || {
            let (chunk, bytes) = piece.decode()?;
            let locate = move |released: u64| {
                let covered = &bytes[..(released as usize).max(MIN_FINGERPRINT_BYTES).min(bytes.len())];
                ChunkStart {
                    file: file.clone(),
                    offset,
                    line,
                    fingerprint: (covered.len(), hash(covered)),
                    has_header,
                }
            };
            Ok((chunk, Box::new(locate) as Locate))
        })))
    }

    /// Where it has come to.
    pub fn end(&self) -> TextEnd {
        let offset = if self.cutter.knows_layout() { self.reached() } else { 0 };
        TextEnd {
            offset,
            line: self.cutter.line,
            is_inside_line: self.is_inside_line,
            has_header: self.cutter.has_header(),
        }
    }

    /// Whether it has left a last line unread.
    pub fn is_unfinished(&self) -> bool {
        !self.is_complete && !self.cutter.buffer.is_empty()
    }

    /// Reads this many more bytes into the cutter's buffer, or up to the end.
    fn fill(&mut self, bytes: usize) -> Result<()> {
        if self.is_at_end || bytes == 0 {
            return Ok(());
        }
        self.cutter.buffer.reserve(bytes.min(PIECE_BYTES));
        let read = (&mut self.text).take(bytes as u64).read_to_end(&mut self.cutter.buffer);
        let read = read.map_err(|error| self.cutter.read_failed(&error))?;
        self.read += read as u64;
        self.is_at_end = read < bytes;
        self.cutter.mend_line_ends(self.is_at_end && self.is_complete);
        Ok(())
    }
}
