//! The inner loop of CSV: from one field of a record to the next.

use std::ops::Range;

use memchr::memchr;
use wide::u8x16;

use super::dialect::{Dialect, Padding, QuoteError, Quoted};

/// The bytes that are searched at once: one for each bit of a mask.
const BLOCK: usize = u64::BITS as usize;

/// Walks from one delimiter or line end to the next, finding them 64 bytes at a time.
pub struct Scanner<'a> {
    pub dialect: &'a Dialect,
    text: &'a [u8],
    /// Where the block starts in the text.
    block: usize,
    /// A bit for each separator in the block that has not been passed.
    separators: u64,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(dialect: &'a Dialect, text: &'a [u8]) -> Self {
        let mut scanner = Self { dialect, text, block: 0, separators: 0 };
        scanner.seek(0);
        scanner
    }

    /// Passes everything before `position`.
    #[inline]
    pub fn seek(&mut self, position: usize) {
        self.block = position;
        let rest = self.text.get(position..).unwrap_or_default();
        // The end of the text counts as a line end.
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'\n'));
        let block: [u8; BLOCK] = rest.first_chunk().copied().unwrap_or_else(padded);
        let delimiter = u8x16::splat(self.dialect.delimiter);
        let line_end = u8x16::splat(b'\n');
        self.separators = block.as_chunks().0.iter().rev().fold(0, |bits, bytes: &[u8; 16]| {
            let bytes = u8x16::from(*bytes);
            bits << 16 | u64::from((bytes.simd_eq(delimiter) | bytes.simd_eq(line_end)).to_bitmask())
        });
    }

    #[inline]
    fn next_separator(&mut self) -> usize {
        while self.separators == 0 {
            self.seek(self.block + BLOCK);
        }
        let at = self.block + self.separators.trailing_zeros() as usize;
        self.separators &= self.separators - 1;
        at
    }

    /// Gives `field` the number and place of each field of the record at `start`, and whether it has
    /// doubled quotes. Returns where the record's line end is, and its number of fields.
    #[inline]
    pub fn record(
        &mut self,
        mut start: usize,
        mut field: impl FnMut(usize, Range<usize>, bool),
    ) -> (usize, Result<usize, QuoteError>) {
        let text = self.text;
        let mut count = 0;
        loop {
            let mut inside = None;
            start = self.dialect.after_padding(text, start, count == 0);
            if self.dialect.quote.is_some() && text.get(start).copied() == self.dialect.quote {
                match self.dialect.quoted(text, start) {
                    Quoted::Closed { at, doubled } => inside = Some((start + 1..at, doubled)),
                    Quoted::Stray(problem) => return (self.skip_line(start), Err(problem)),
                    Quoted::Unfinished => return (self.skip_line(start), Err(QuoteError::NeverClosed)),
                }
                if let Some((range, _)) = &inside {
                    self.seek(range.end);
                }
            }
            let end = self.next_separator();
            let last = text.get(end) != Some(&self.dialect.delimiter);
            let mut stop = end - usize::from(last && end > start && text[end - 1] == b'\r');
            if self.dialect.padding == Padding::Any {
                stop = start + text[start..stop].trim_ascii_end().len();
            }
            let (range, doubled) = inside.unwrap_or((start..stop, false));
            field(count, range, doubled);
            count += 1;
            if last {
                return (end, Ok(count));
            }
            start = end + 1;
        }
    }

    /// Returns where the line ends.
    #[inline]
    pub fn skip_line(&mut self, start: usize) -> usize {
        let end = memchr(b'\n', &self.text[start..]).map_or(self.text.len(), |at| start + at);
        self.seek(end + 1);
        end
    }
}

impl Dialect {
    /// The fields of one record.
    pub fn fields(&self, record: &str) -> Result<Vec<String>, QuoteError> {
        let mut fields = Vec::new();
        let keep = |_, range: Range<usize>, doubled| fields.push(self.unescape(&record[range], doubled));
        let (_, count) = Scanner::new(self, record.as_bytes()).record(0, keep);
        count.map(|_| fields)
    }
}
