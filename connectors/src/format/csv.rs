//! Finds the records of CSV text and the wanted fields in them, copying only fields with doubled quotes.
//!
//! A quote opens a field only at its start. A record ends at LF or CRLF outside quotes. A quote that
//! nothing closes properly spoils its own line, and takes no later row with it.

pub(crate) mod options;

use std::ops::Range;

use isobar_dataflow::{FaultKind, TableSpec};
use isobar_types::{Layout, Type};
use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};
use wide::u8x16;

use super::cells::{Cell, Cells, Found};
use super::header::Header;
use super::numbers::DecimalMark;
use super::{Format, Plan, Syntax, TextFormat, options as shared};
use crate::{OptionSpec, Options, Planned};

const MAX_QUOTED_BYTES: usize = 8 << 20;
const NEVER_CLOSED: &str = "a quoted field is never closed, or is longer than the limit of 8 MiB";

/// `csv`.
pub struct Csv;

impl Format for Csv {
    fn name(&self) -> &'static str {
        "csv"
    }

    fn options(&self) -> Vec<OptionSpec> {
        [options::all(), shared::of_text(), shared::of_times(), shared::of_bad_rows()].concat()
    }

    fn text(&self) -> Option<Plan<TextFormat>> {
        Some(|table, wanted, options| {
            let syntax = Syntax::Csv(Dialect::plan(table, wanted, options)?);
            TextFormat::new(syntax, None, table, wanted, options)
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    allows_comments: bool,
    /// This and the next are `None` if the user has not said.
    #[serde(default)]
    skips_empty_rows: Option<bool>,
    pub has_header: Option<bool>,
    pub skipped_lines: usize,
    pub null_literal: Option<String>,
    pub decimal_comma: bool,
    pub defuses_formulas: bool,
    /// Whether a file may show another delimiter, and another decimal mark. Both are false if the user named one.
    #[serde(default)]
    pub finds_delimiter: bool,
    #[serde(default)]
    finds_decimal_mark: bool,
    #[serde(default)]
    pub plain_decimals: bool,
    /// Whether a Markdown fence is passed over. It could be a row of a table that has one column.
    #[serde(default)]
    skips_fences: bool,
    /// As a file's header shows it.
    #[serde(skip)]
    pub padding: Padding,
}

/// The spaces that a file has beside its delimiters, which are no part of its fields.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Padding {
    #[default]
    None,
    OneAfter,
    Any,
}

impl Dialect {
    pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        if let Some(nested) =
            wanted.iter().map(|at| &table.columns[*at]).find(|it| it.kind.layout() == Layout::Nested)
        {
            let message =
                format!("keeping `{}`, a {}, in CSV is not supported; use 'json'", nested.name, nested.kind);
            return Err(options.error(&shared::FORMAT, message));
        }
        let given_delimiter = options.get(&options::DELIMITER)?;
        let delimiter = given_delimiter.unwrap_or(b',');
        let quote = options.value(&options::QUOTE)?;
        let quote = (!options.value(&options::NO_QUOTES)?).then_some(quote);
        if quote == Some(delimiter) {
            return Err(
                options.error(&options::DELIMITER, "the delimiter and the quote character must differ")
            );
        }
        let decimal_comma = options.get(&options::DECIMAL_COMMA)?;
        Ok(Self {
            delimiter,
            quote,
            allows_comments: options.value(&options::COMMENTS)?,
            skips_empty_rows: options.get(&options::SKIP_EMPTY)?,
            has_header: options.get(&options::HEADER)?,
            defuses_formulas: options.value(&options::DEFUSES)?,
            skipped_lines: options.value(&options::SKIP_LINES)?,
            null_literal: options.get(&options::NULL_LITERAL)?,
            decimal_comma: decimal_comma.unwrap_or(false),
            finds_delimiter: given_delimiter.is_none(),
            finds_decimal_mark: decimal_comma.is_none(),
            plain_decimals: !options.value(&options::SCIENTIFIC)?,
            skips_fences: table.columns.len() != 1,
            padding: Padding::None,
        })
    }

    pub fn decimal_mark(&self) -> DecimalMark {
        match (self.finds_decimal_mark, self.delimiter) {
            (false, _) => DecimalMark::Given(if self.decimal_comma { ',' } else { '.' }),
            (true, b',') => DecimalMark::Point,
            (true, _) => DecimalMark::PointOrComma,
        }
    }

    /// Whether the line at the start of `text` is empty, a comment or a fence.
    #[inline]
    pub fn is_blank(&self, text: &[u8]) -> bool {
        match text.iter().find(|byte| !matches!(byte, b' ' | b'\t' | b'\r') || **byte == self.delimiter) {
            None | Some(b'\n') => true,
            Some(b'`') => self.skips_fences && is_fence(text),
            _ => self.allows_comments && text[0] == b'#',
        }
    }

    /// Whether the line at the start of `text` has nothing but delimiters, as a spreadsheet saves an empty row.
    #[inline]
    pub fn is_empty_row(&self, text: &[u8]) -> bool {
        let is_filler =
            |byte: &u8| *byte == self.delimiter || (*byte == b' ' && self.padding != Padding::None);
        text.first().is_some_and(is_filler)
            && matches!(text.iter().find(|byte| !is_filler(byte)), None | Some(b'\r' | b'\n'))
    }

    /// Where a field's own text starts. It `is_first` in its record, or follows a delimiter.
    #[inline]
    fn after_padding(&self, text: &[u8], start: usize, is_first: bool) -> usize {
        match self.padding {
            Padding::None => start,
            Padding::OneAfter => start + usize::from(!is_first && text.get(start) == Some(&b' ')),
            Padding::Any => start + text[start..].iter().take_while(|byte| **byte == b' ').count(),
        }
    }

    /// For each stretch of `text` outside quotes, the position after the line end that `find` picks in it.
    pub fn record_ends(
        &self,
        text: &[u8],
        find: fn(u8, &[u8]) -> Option<usize>,
    ) -> impl Iterator<Item = usize> {
        let mut outside = Some(0);
        let stretches = std::iter::from_fn(move || {
            let start = outside?;
            let opening = self.opening_quote(text, start);
            outside = opening.and_then(|at| match self.quoted(text, at) {
                Quoted::Closed { at, .. } => Some(at + 1),
                Quoted::Stray(_) => memchr(b'\n', &text[at..]).map(|end| at + end),
                Quoted::Unfinished => None,
            });
            Some(start..opening.unwrap_or(text.len()))
        });
        stretches
            .filter_map(move |stretch| find(b'\n', &text[stretch.clone()]).map(|at| stretch.start + at + 1))
    }

    fn opening_quote(&self, text: &[u8], mut from: usize) -> Option<usize> {
        loop {
            let at = from + memchr(self.quote?, &text[from..])?;
            let padding = if self.padding == Padding::None {
                0
            } else {
                text[..at].iter().rev().take_while(|byte| **byte == b' ').count()
            };
            let before = text[..at - padding].last().copied().unwrap_or(b'\n');
            let starts_field = (before == self.delimiter || before == b'\n')
                && self.after_padding(text, at - padding, before == b'\n') == at;
            let in_comment = || text[memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)] == b'#';
            if starts_field && !(self.allows_comments && in_comment()) {
                return Some(at);
            }
            from = at + 1;
        }
    }

    /// The fields of one record.
    pub fn fields(&self, record: &str) -> Result<Vec<String>, &'static str> {
        let mut fields = Vec::new();
        Scanner::new(self, record.as_bytes())
            .record(0, |_, range, doubled| fields.push(self.unescape(&record[range], doubled)))
            .1?;
        Ok(fields)
    }

    fn unescape(&self, field: &str, doubled: bool) -> String {
        let quote = self.quote.filter(|_| doubled).map(|quote| char::from(quote).to_string());
        quote.map_or_else(|| field.to_owned(), |quote| field.replace(&quote.repeat(2), &quote))
    }

    /// What follows the quote at `opening`.
    fn quoted(&self, text: &[u8], opening: usize) -> Quoted {
        let (quote, mut from) = (text[opening], opening + 1);
        let limit = text.len().min(opening + MAX_QUOTED_BYTES);
        while let Some(at) = text.get(from..limit).and_then(|rest| memchr(quote, rest)).map(|at| from + at) {
            let next =
                if self.padding == Padding::Any { self.after_padding(text, at + 1, false) } else { at + 1 };
            match text[next..] {
                [second, ..] if second == quote && next == at + 1 => from = at + 2,
                [next, ..] if next == self.delimiter => {
                    return Quoted::Closed { at, doubled: from != opening + 1 };
                }
                [] | [b'\r'] | [b'\n', ..] | [b'\r', b'\n', ..] => {
                    return Quoted::Closed { at, doubled: from != opening + 1 };
                }
                _ if memchr(b'\n', &text[opening..at]).is_some() => return Quoted::Stray(NEVER_CLOSED),
                _ => {
                    return Quoted::Stray("text follows a closing quote; write a quote inside a field twice");
                }
            }
        }
        if limit < text.len() { Quoted::Stray(NEVER_CLOSED) } else { Quoted::Unfinished }
    }
}

/// Whether the line at the start of `text` opens or closes a block of code in Markdown.
pub fn is_fence(text: &[u8]) -> bool {
    let Some(rest) = text.strip_prefix(b"```") else { return false };
    matches!(rest.iter().find(|byte| !byte.is_ascii_alphanumeric()), None | Some(b'\r' | b'\n'))
}

enum Quoted {
    /// By the quote `at` this position, with doubled quotes before it or none.
    Closed {
        at: usize,
        doubled: bool,
    },
    Stray(&'static str),
    /// The text ends first.
    Unfinished,
}

const BLOCK: usize = u64::BITS as usize;

/// Walks from one delimiter or line end to the next, finding them 64 bytes at a time.
struct Scanner<'a> {
    dialect: &'a Dialect,
    text: &'a [u8],
    block: usize,
    /// A bit for each separator in the block that has not been passed.
    separators: u64,
}

impl<'a> Scanner<'a> {
    fn new(dialect: &'a Dialect, text: &'a [u8]) -> Self {
        let mut scanner = Self { dialect, text, block: 0, separators: 0 };
        scanner.seek(0);
        scanner
    }

    /// Passes everything before `position`.
    #[inline]
    fn seek(&mut self, position: usize) {
        self.block = position;
        let rest = self.text.get(position..).unwrap_or_default();
        // The end of the text counts as a line end.
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'\n'));
        let block: [u8; BLOCK] = rest.first_chunk().copied().unwrap_or_else(padded);
        let (delimiter, line_end) = (u8x16::splat(self.dialect.delimiter), u8x16::splat(b'\n'));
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
    fn record(
        &mut self,
        mut start: usize,
        mut field: impl FnMut(usize, Range<usize>, bool),
    ) -> (usize, Result<usize, &'static str>) {
        let (text, mut count) = (self.text, 0);
        loop {
            let mut inside = None;
            start = self.dialect.after_padding(text, start, count == 0);
            if self.dialect.quote.is_some() && text.get(start).copied() == self.dialect.quote {
                match self.dialect.quoted(text, start) {
                    Quoted::Closed { at, doubled } => inside = Some((start + 1..at, doubled)),
                    Quoted::Stray(problem) => return (self.skip_line(start), Err(problem)),
                    Quoted::Unfinished => return (self.skip_line(start), Err(NEVER_CLOSED)),
                }
                inside.iter().for_each(|(range, _)| self.seek(range.end));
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
    fn skip_line(&mut self, start: usize) -> usize {
        let end = memchr(b'\n', &self.text[start..]).map_or(self.text.len(), |at| start + at);
        self.seek(end + 1);
        end
    }
}

pub fn split(dialect: &Dialect, header: &Header, cells: &mut Cells) {
    let Cells { format, text, found, .. } = cells;
    let mut scanner = Scanner::new(dialect, text.as_bytes());
    let mut row = Row::new(header, format);
    let no_cells = vec![Cell::NULL; format.wanted.len()];
    let skips_empty_rows = dialect.skips_empty_rows.unwrap_or(header.is_named && format.columns.len() > 1);
    // Version 1 counted a repeated header as a row only if it could read it as one.
    let skips_headers =
        format.is_liberal || format.wanted_columns().all(|column| column.kind == Type::String);
    let mut start = 0;
    while start < text.len() {
        let rest = &text.as_bytes()[start..];
        let is_empty = skips_empty_rows && dialect.is_empty_row(rest);
        let end = if dialect.is_blank(rest) || (is_empty && dialect.skips_empty_rows.is_some()) {
            scanner.skip_line(start)
        } else if is_empty || (skips_headers && header.is_repeated_by(rest)) {
            let end = scanner.skip_line(start);
            found.note(
                FaultKind::EmptyRow,
                if is_empty { "the row has only delimiters" } else { "the row repeats the header" },
            );
            found.record(start..end, &no_cells, None, format);
            end
        } else {
            let (end, problem) = row.read(&mut scanner, text, start, found);
            found.record(start..end, row.cells(), problem, format);
            end
        };
        start = end + 1;
    }
}

/// Each of the `messages` holds one record.
pub fn split_messages(dialect: &Dialect, messages: &[Range<usize>], cells: &mut Cells) {
    let (header, Cells { format, text, found, .. }) = (Header::by_position(cells.format), cells);
    let mut row = Row::new(&header, format);
    for message in messages {
        let text = &text[..message.end];
        let mut scanner = Scanner::new(dialect, text.as_bytes());
        scanner.seek(message.start);
        let (end, problem) = row.read(&mut scanner, text, message.start, found);
        let more =
            || (!text[end..].trim_ascii().is_empty()).then(|| "the message holds more than one line".into());
        found.record(message.clone(), row.cells(), problem.or_else(more), format);
    }
}

/// The wanted fields of one record.
struct Row<'a> {
    header: &'a Header,
    /// One more cell than is wanted takes the other fields, which saves a branch on each.
    cells: Vec<Cell>,
    is_lenient: bool,
}

impl<'a> Row<'a> {
    fn new(header: &'a Header, format: &TextFormat) -> Self {
        Self { header, cells: vec![Cell::NULL; format.wanted.len() + 1], is_lenient: format.is_lenient() }
    }

    fn cells(&self) -> &[Cell] {
        &self.cells[..self.cells.len() - 1]
    }

    /// Returns where the record's line end is, and what is wrong with the record.
    #[inline(always)]
    fn read(
        &mut self,
        scanner: &mut Scanner,
        text: &str,
        start: usize,
        found: &mut Found,
    ) -> (usize, Option<String>) {
        let (dialect, slots, cells) =
            (scanner.dialect, self.header.slots.as_slice(), self.cells.as_mut_slice());
        let unwanted = cells.len() - 1;
        let (end, count) = scanner.record(start, |number, range, doubled| {
            cells[slots.get(number).copied().unwrap_or(unwanted)] = match doubled {
                true => found.keep_unescaped(&dialect.unescape(&text[range], true)),
                false => Cell::at(range),
            };
        });
        let problem = match count {
            Err(problem) => Some(problem.to_owned()),
            Ok(count) if count == slots.len() => None,
            Ok(count) if count < slots.len() && self.is_lenient => {
                for slot in &slots[count..] {
                    cells[*slot] = Cell::NULL;
                }
                found.note(FaultKind::BadField, &self.header.miscount(count, dialect, &text[start..end]));
                None
            }
            Ok(count) => Some(self.header.miscount(count, dialect, &text[start..end])),
        };
        (end, problem)
    }
}
