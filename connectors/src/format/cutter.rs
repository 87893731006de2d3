//! Cuts one stream into pieces that end between records, so that each can be decoded alone.
//!
//! It first finds how the stream is laid out: its line ends, and its CSV header or its framing of JSON.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use isobar_dataflow::{Chunk, Error, Result};
use memchr::{memchr_iter, memchr2, memrchr};

use super::cells::{Cells, Stream};
use super::csv::Header;
use super::csv::preamble::{self, NoHeader, Preamble};
use super::documents::{self, Framing, SyntaxError};
use super::{Syntax, TextFormat, csv, json, raw};

/// Large enough to pay for handing it to another thread, and small enough to stay in the cache.
pub const PIECE_BYTES: usize = 256 << 10;
/// A record is held whole, so this bounds the memory that one stream takes.
const MAX_RECORD_BYTES: usize = 16 << 20;
/// More than any usual preamble has.
const MAX_FIRST_LINES: usize = 64;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Takes a stream's bytes as they come, and gives them back as pieces.
pub struct Cutter {
    /// What has been read and not yet cut off. It starts at a record.
    pub buffer: Vec<u8>,
    stream: Arc<Stream>,
    /// The number of the line at the buffer's start.
    pub line: usize,
    /// Whether lines end in CR alone. `None` until one has ended.
    ends_in_cr: Option<bool>,
    layout: Option<Layout>,
    /// The last byte, other than white space, of what has been cut off.
    last_byte: u8,
}

/// What the start of a stream has shown of its records.
#[derive(Clone)]
enum Layout {
    Csv(Arc<Header>),
    Json(Framing),
    Raw,
}

/// Some whole records.
pub struct Piece {
    stream: Arc<Stream>,
    layout: Layout,
    pub bytes: Vec<u8>,
    pub first_line: usize,
    /// Of its JSON values, unless those are its lines.
    places: Option<Vec<Range<usize>>>,
}

impl Piece {
    /// Whether more text could still belong to its last record.
    pub fn ends_inside_line(&self) -> bool {
        self.places.is_none() && !self.bytes.ends_with(b"\n")
    }

    /// The text of each of its records, if it is JSON.
    pub(super) fn json_values(&self) -> Vec<&[u8]> {
        match &self.places {
            Some(places) => places.iter().map(|place| &self.bytes[place.clone()]).collect(),
            None => self.bytes.split(|byte| *byte == b'\n').collect(),
        }
    }

    /// Also gives its bytes back.
    pub fn decode(self) -> Result<(Chunk, Arc<Vec<u8>>)> {
        let format = &self.stream.format;
        let mut cells = Cells::new(format, self.bytes);
        match (&format.syntax, &self.layout) {
            (Syntax::Csv(dialect), Layout::Csv(header)) => csv::split(dialect, header, &mut cells),
            (Syntax::Json(dialect), _) => json::split(dialect, self.places.as_deref(), &mut cells),
            _ => raw::split(&mut cells),
        }
        cells.into_chunk(&self.stream, self.first_line)
    }
}

impl Cutter {
    /// `split` is `None` for a preview, which warns of nothing.
    pub fn new(format: &TextFormat, name: String, split: Option<usize>) -> Self {
        let ends_in_cr = matches!(format.syntax, Syntax::Raw).then_some(false);
        let stream = Arc::new(Stream { format: format.clone(), name, split });
        Self { buffer: Vec::new(), stream, line: 1, ends_in_cr, layout: None, last_byte: b']' }
    }

    /// The first record of a stream that starts with `head`, which may be the `whole` of it. The first few lines are
    /// tried one at a time, so that the answer stays the same when more text is added.
    pub fn first_record(format: &TextFormat, head: &[u8], whole: bool) -> Option<Vec<u8>> {
        let record_in = |text: &[u8], at_end: bool| {
            let mut cutter = Self::new(format, String::new(), None);
            cutter.buffer = text.to_vec();
            let piece = cutter.cut(at_end).ok()??;
            let is_raw = matches!(format.syntax, Syntax::Raw);
            let blank_start =
                if is_raw { 0 } else { piece.bytes.len() - piece.bytes.trim_ascii_start().len() };
            let record = match &piece.places {
                Some(places) => &piece.bytes[places.first()?.clone()],
                None => piece.bytes[blank_start..].split(|byte| matches!(byte, b'\r' | b'\n')).next()?,
            };
            Some(record.trim_ascii().to_vec()).filter(|record| is_raw || !record.is_empty())
        };
        let by_lines =
            memchr_iter(b'\n', head).take(MAX_FIRST_LINES).find_map(|end| record_in(&head[..=end], true));
        by_lines.or_else(|| record_in(head, false)).or_else(|| record_in(head, whole))
    }

    /// The error for a read that failed at the buffer's end.
    pub fn read_failed(&self, error: &io::Error) -> Error {
        failed_read(&format!("{} past line {}", self.stream.name, self.line), error)
    }

    /// A CSV stream's dialect and header, once they have been found.
    pub(super) fn csv_layout(&self) -> Option<(&csv::Dialect, &Header)> {
        match (&self.stream.format.syntax, &self.layout) {
            (Syntax::Csv(dialect), Some(Layout::Csv(header))) => Some((dialect, header)),
            _ => None,
        }
    }

    /// `None` unless it is CSV whose start has been read.
    pub fn has_header(&self) -> Option<bool> {
        self.csv_layout().map(|(_, header)| header.is_named)
    }

    /// Has it go on as an earlier reading began, unless the table says whether there is a header.
    pub fn expect_no_header(&mut self) {
        let mut format = self.stream.format.clone();
        if let Syntax::Csv(dialect) = &mut format.syntax {
            dialect.has_header.get_or_insert(false);
        }
        self.set_format(format);
    }

    /// Whether the preamble has been passed.
    pub fn knows_layout(&self) -> bool {
        self.layout.is_some()
    }

    /// Takes what comes before the first record out of the buffer. Returns false if more must be read first.
    pub fn pass_preamble(&mut self, at_end: bool) -> Result<bool> {
        self.mend_line_ends(at_end);
        if self.layout.is_some() {
            return Ok(true);
        }
        if self.buffer.starts_with(BYTE_ORDER_MARK) {
            self.buffer.drain(..BYTE_ORDER_MARK.len());
        }
        self.layout = match &self.stream.clone().format.syntax {
            _ if self.buffer.is_empty() || (!at_end && BYTE_ORDER_MARK.starts_with(&self.buffer)) => None,
            Syntax::Csv(dialect) => {
                self.read_header(dialect.clone(), at_end)?.map(|header| Layout::Csv(header.into()))
            }
            Syntax::Json(_) if !self.stream.format.is_liberal => Some(Layout::Json(Framing::Lines)),
            Syntax::Json(_) => Framing::of(&self.buffer, at_end).map(Layout::Json),
            Syntax::Raw => Some(Layout::Raw),
        };
        if self.layout.is_none() {
            self.check_record_length()?;
        }
        Ok(self.layout.is_some())
    }

    /// Turns each CR into LF, if the first line ends in CR alone. No offset changes.
    pub fn mend_line_ends(&mut self, at_end: bool) {
        if self.ends_in_cr.is_none()
            && let Some(at) =
                memchr2(b'\r', b'\n', &self.buffer).filter(|at| at_end || self.buffer[*at..] != *b"\r")
        {
            let count = |byte| memchr_iter(byte, &self.buffer).count();
            let is_lone_cr = self.buffer[at] == b'\r' && self.buffer.get(at + 1) != Some(&b'\n');
            self.ends_in_cr =
                Some(is_lone_cr && count(b'\r') > count(b'\n') && !is_quoted_in_lf_text(&self.buffer, at));
        }
        if self.ends_in_cr == Some(true) {
            for byte in self.buffer.iter_mut().filter(|byte| **byte == b'\r') {
                *byte = b'\n';
            }
        }
    }

    /// The whole records in the buffer, if there are any.
    pub fn cut(&mut self, at_end: bool) -> Result<Option<Piece>> {
        self.pass_preamble(at_end)?;
        let Some(layout) = self.layout.clone() else { return Ok(None) };
        let mut places = None;
        let end = match (&self.stream.format.syntax, &layout) {
            (_, Layout::Json(Framing::Array | Framing::Sequence)) => {
                let (found, end) =
                    documents::values(&self.buffer, at_end).map_err(|error| self.explain(&error))?;
                places = Some(found);
                end
            }
            _ if at_end => self.buffer.len(),
            (Syntax::Csv(dialect), _) => dialect.record_ends(&self.buffer, memrchr).last().unwrap_or(0),
            _ => memrchr(b'\n', &self.buffer).map_or(0, |at| at + 1),
        };
        if end == 0 {
            if at_end && matches!(layout, Layout::Json(Framing::Array)) && self.last_byte != b']' {
                return Err(self.fault(0, "the array is never closed, so the file may have been cut short"));
            }
            return self.check_record_length().map(|()| None);
        }
        let first_line = self.line;
        let bytes = self.take(end);
        if let Some(places) = &places {
            let rest = json::loose::to_outline(&bytes[places.last().map_or(0, |last| last.end - 1)..]);
            self.last_byte = rest.trim_ascii_end().last().copied().unwrap_or(self.last_byte);
        }
        Ok(Some(Piece { stream: self.stream.clone(), layout, bytes, first_line, places }))
    }

    fn check_record_length(&self) -> Result<()> {
        match self.buffer.len() > MAX_RECORD_BYTES {
            true => Err(self.fault(0, "the record is longer than the limit of 16 MiB")),
            false => Ok(()),
        }
    }

    /// Removes the start of the buffer, and counts its lines.
    fn take(&mut self, length: usize) -> Vec<u8> {
        let rest = self.buffer.split_off(length);
        let bytes = std::mem::replace(&mut self.buffer, rest);
        self.line += memchr_iter(b'\n', &bytes).count();
        bytes
    }

    /// Takes out the lines before the data, and settles the dialect. `None` if they have not all arrived.
    fn read_header(&mut self, dialect: csv::Dialect, at_end: bool) -> Result<Option<Header>> {
        let found = preamble::read(&self.stream.format, dialect, &self.buffer, at_end)
            .map_err(|NoHeader { at, error }| self.fault(at, &error.to_string()))?;
        let Some(Preamble { length, dialect, header }) = found else { return Ok(None) };
        if let Some(missing) = header.renamed.as_ref().filter(|_| self.stream.split.is_some()) {
            tracing::warn!(
                "The header of {} has no `{missing}`, so its columns are matched by position.",
                self.stream.name
            );
        }
        self.take(length);
        self.set_format(TextFormat { syntax: Syntax::Csv(dialect), ..self.stream.format.clone() });
        Ok(Some(header))
    }

    /// Pieces that have been cut off keep the format that they had.
    fn set_format(&mut self, format: TextFormat) {
        self.stream = Arc::new(Stream { format, name: self.stream.name.clone(), split: self.stream.split });
    }

    fn explain(&self, syntax_error: &SyntaxError) -> Error {
        self.fault(syntax_error.position(&self.buffer), &json::explain_mistake(&syntax_error.error))
    }

    /// At this place in the buffer.
    fn fault(&self, at: usize, problem: &str) -> Error {
        let line = self.line + memchr_iter(b'\n', &self.buffer[..at]).count();
        format!("{}, line {line}: {problem}", self.stream.name).into()
    }
}

/// Whether the byte at `at` is inside quotes, in text that has an LF.
fn is_quoted_in_lf_text(text: &[u8], at: usize) -> bool {
    memchr_iter(b'"', &text[..at]).count() % 2 == 1 && text.contains(&b'\n')
}

/// The error for input that cannot be read at this `place`.
pub fn failed_read(place: &str, error: &io::Error) -> Error {
    let message = format!("cannot read {place}: {error}");
    // Another try would read what is left of the file, and take that for all of it.
    if error.kind() == io::ErrorKind::UnexpectedEof { Error::Final(message) } else { message.into() }
}
