//! Cuts one stream into pieces that end between records, so that each can be decoded alone.

use std::io;
use std::sync::Arc;

use isobar_dataflow::{Decode, Error, Result};
use memchr::{memchr, memchr_iter, memrchr};

use super::cells::{Cells, Stream};
use super::header::Header;
use super::{Format, Syntax, csv, json, raw};

/// Large enough to pay for handing it to another thread, and small enough to stay in the cache.
pub const PIECE_BYTES: usize = 256 << 10;
const MAX_RECORD_BYTES: usize = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Cutter {
    /// What has been read and not yet cut off. It starts at a record.
    pub buffer: Vec<u8>,
    stream: Arc<Stream>,
    /// The number of the line at the buffer's start.
    pub line: usize,
    /// Known once the first CSV record has been seen.
    header: Option<Arc<Header>>,
}

impl Cutter {
    /// `split` is `None` for a preview, which warns of nothing.
    pub fn new(format: &Format, name: String, split: Option<usize>) -> Self {
        let stream = Stream { format: format.clone(), name, split };
        Self { buffer: Vec::new(), stream: Arc::new(stream), line: 1, header: None }
    }

    pub fn read_failed(&self, error: &io::Error) -> Error {
        format!("cannot read {} past line {}: {error}", self.stream.name, self.line).into()
    }

    /// Takes what comes before the first record out of the buffer. Returns false if more must be read first.
    pub fn pass_preamble(&mut self, at_end: bool) -> Result<bool> {
        let stream = self.stream.clone();
        if self.line == 1 && self.buffer.starts_with(BYTE_ORDER_MARK) {
            self.buffer.drain(..BYTE_ORDER_MARK.len());
        }
        let Syntax::Csv(dialect) = &stream.format.syntax else { return Ok(true) };
        self.read_header(dialect, at_end).map(|()| self.header.is_some())
    }

    /// The work of decoding the whole records in the buffer, if there are any.
    pub fn cut(&mut self, at_end: bool) -> Result<Option<Decode>> {
        let (stream, at_records) = (self.stream.clone(), self.pass_preamble(at_end)?);
        let end = match &stream.format.syntax {
            _ if !at_records => None,
            _ if at_end => Some(self.buffer.len()).filter(|length| *length > 0),
            Syntax::Csv(dialect) => dialect.record_ends(&self.buffer, memrchr).last(),
            Syntax::Json(_) | Syntax::Raw => memrchr(b'\n', &self.buffer).map(|at| at + 1),
        };
        let Some(end) = end else {
            return match self.buffer.len() > MAX_RECORD_BYTES {
                true => Err(self.fault("the record is longer than the limit of 16 MiB")),
                false => Ok(None),
            };
        };
        let (first_line, piece, header) = (self.line, self.take(end), self.header.clone());
        Ok(Some(Box::new(move || {
            let mut cells = Cells::new(&stream.format, piece);
            match (&stream.format.syntax, header) {
                (Syntax::Csv(dialect), Some(header)) => {
                    csv::split(dialect, &header, first_line == 1, &mut cells)
                }
                (Syntax::Json(dialect), _) => json::split(dialect, None, &mut cells),
                (Syntax::Raw, _) => raw::split(&mut cells),
                (Syntax::Csv(_), None) => unreachable!("invariant: the header comes before any piece"),
            }
            cells.into_chunk(&stream, first_line)
        })))
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let rest = self.buffer.split_off(length);
        let bytes = std::mem::replace(&mut self.buffer, rest);
        self.line += memchr_iter(b'\n', &bytes).count();
        bytes
    }

    /// Passes over the lines before the data. Leaves `header` unset if they have not all arrived.
    fn read_header(&mut self, dialect: &csv::Dialect, at_end: bool) -> Result<()> {
        let stream = self.stream.clone();
        let format = &stream.format;
        let mut passed = 0;
        while self.header.is_none() && passed < self.buffer.len() {
            let rest = &self.buffer[passed..];
            let skipped = self.line <= dialect.skipped_lines || dialect.is_blank(rest);
            let end = if skipped {
                memchr(b'\n', rest).map(|at| at + 1)
            } else {
                dialect.record_ends(rest, memchr).next()
            };
            let Some(record) = end.or(at_end.then_some(rest.len())).map(|end| &rest[..end]) else { break };
            if !skipped && !dialect.has_header {
                self.header = Some(Arc::new(Header::by_position(format)));
                break;
            }
            if !skipped {
                let text = str::from_utf8(record).map_err(|_| self.fault(&format.not_utf8()))?;
                self.header = Some(Arc::new(
                    Header::by_name(format, dialect, text, &stream).map_err(|why| self.fault(&why))?,
                ));
            }
            self.line += memchr_iter(b'\n', record).count();
            passed += record.len();
        }
        self.buffer.drain(..passed);
        Ok(())
    }

    fn fault(&self, problem: &str) -> Error {
        format!("{}, line {}: {problem}", self.stream.name, self.line).into()
    }
}
