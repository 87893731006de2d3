//! The lines of a CSV file that come before its rows: Excel's `sep=`, skipped lines, titles and the header.

use isobar_types::Type;
use memchr::{memchr, memchr_iter};

use super::header::HeaderError;
use super::{Dialect, Header};
use crate::format::{TextFormat, convert};

/// A header is looked for among this many records.
const MAX_TITLES: usize = 100;

/// What the start of a file has shown.
pub struct Preamble {
    /// In bytes, up to the first row.
    pub length: usize,
    pub dialect: Dialect,
    pub header: Header,
}

/// Why the first record that should have been the header is not.
pub struct NoHeader {
    /// Where that record starts.
    pub at: usize,
    pub error: HeaderError,
}

/// What one record at the start of a file is.
enum Record {
    /// With the dialect in which it names the table's columns.
    Header(Header, Dialect),
    /// Neither the header nor a row, so the header may still come.
    Title(HeaderError),
    /// A line that says nothing of whether there is a header.
    Filler,
    Row,
}

/// Reads the start of `text`. `None` if more of it must arrive first.
pub fn read(
    format: &TextFormat,
    dialect: Dialect,
    text: &[u8],
    at_end: bool,
) -> Result<Option<Preamble>, NoHeader> {
    let mut search = Search { format, dialect, position: 0, lines: 0, titles: 0, first_title: None };
    loop {
        let rest = &text[search.position..];
        let is_skipped = search.lines < search.dialect.skipped_lines || search.dialect.is_blank(rest);
        let unended = if at_end { rest.len() } else { 0 };
        let record = &rest[..search.record_length(rest, is_skipped).unwrap_or(unended)];
        if record.is_empty() && !at_end {
            return Ok(None);
        }
        if record.is_empty() || search.titles == MAX_TITLES {
            return search.give_up();
        }
        let is_hint = search.lines == 0 && search.take_delimiter_hint(record);
        let kind = if is_hint || is_skipped { Record::Filler } else { search.classify(record) };
        match kind {
            Record::Header(header, dialect) => {
                return Ok(Some(Preamble { length: search.position + record.len(), dialect, header }));
            }
            Record::Row => return Ok(Some(search.without_header())),
            Record::Title(error) => {
                search.titles += 1;
                search.first_title.get_or_insert(NoHeader { at: search.position, error });
            }
            Record::Filler => {}
        }
        search.lines += memchr_iter(b'\n', record).count();
        search.position += record.len();
    }
}

/// How far the search for a header has come.
struct Search<'a> {
    format: &'a TextFormat,
    dialect: Dialect,
    /// The bytes, the lines and the titles that it has passed.
    position: usize,
    lines: usize,
    titles: usize,
    first_title: Option<NoHeader>,
}

impl Search<'_> {
    /// With its line end. A skipped line or a title need not be CSV, so its quotes do not count.
    fn record_length(&self, text: &[u8], is_skipped: bool) -> Option<usize> {
        if is_skipped || self.titles > 0 {
            memchr(b'\n', text).map(|at| at + 1)
        } else {
            self.dialect.record_ends(text, memchr).next()
        }
    }

    /// Returns whether the record is a line such as `sep=;`. A delimiter that the user has named stays.
    fn take_delimiter_hint(&mut self, record: &[u8]) -> bool {
        match record.trim_ascii_end().strip_prefix(b"sep=") {
            Some(&[named])
                if named.is_ascii_punctuation()
                    && Some(named) != self.dialect.quote
                    && !self.is_plain_text(record) =>
            {
                if self.dialect.finds_delimiter {
                    self.dialect.delimiter = named;
                }
                self.dialect.finds_delimiter = false;
                true
            }
            // A tab has been trimmed off with the line end.
            Some(b"") if record.contains(&b'\t') && self.dialect.finds_delimiter => {
                self.dialect.delimiter = b'\t';
                true
            }
            _ => false,
        }
    }

    fn classify(&self, record: &[u8]) -> Record {
        let found = match str::from_utf8(record) {
            Ok(text) => Header::find(self.format, &self.dialect, text),
            Err(_) => Err(self.format.not_utf8().into()),
        };
        match (self.dialect.has_header, found) {
            (Some(false), _) => Record::Row,
            (Some(true), Ok((header, dialect))) => Record::Header(header, dialect),
            (Some(true), Err(error)) => Record::Title(error),
            (None, Ok((header, _))) if header.renamed.is_some() || self.is_plain_text(record) => Record::Row,
            (None, Ok((header, dialect))) => Record::Header(header, dialect),
            (None, Err(error)) if !self.may_be_row(record) => Record::Title(error),
            (None, Err(_)) if self.titles > 0 && self.dialect.is_empty_row(record) => Record::Filler,
            (None, Err(_)) => Record::Row,
        }
    }

    /// No record is left that could be the header. `None` if there has been nothing but filler.
    fn give_up(self) -> Result<Option<Preamble>, NoHeader> {
        match self.first_title {
            None => Ok(None),
            Some(title) if self.dialect.has_header.is_some() => Err(title),
            Some(_) => Ok(Some(self.without_header())),
        }
    }

    /// With no header, what might have been titles are rows.
    fn without_header(self) -> Preamble {
        Preamble {
            length: self.first_title.map_or(self.position, |title| title.at),
            dialect: self.dialect,
            header: Header::by_position(self.format),
        }
    }

    /// Whether it has a field for each column, and starts as a row does. A spreadsheet pads a title with
    /// empty fields.
    fn may_be_row(&self, record: &[u8]) -> bool {
        let columns = &self.format.columns;
        self.dialect.fields(&String::from_utf8_lossy(record)).is_ok_and(|fields| {
            fields.len() == columns.len() && convert::value(self.format, &columns[0].kind, &fields[0]).is_ok()
        })
    }

    /// Under a table of one column of text, any line of one field is a row, unless the user has said that
    /// there is a header.
    fn is_plain_text(&self, record: &[u8]) -> bool {
        matches!(&self.format.columns[..], [only] if only.kind == Type::String)
            && self.dialect.has_header != Some(true)
            && self.may_be_row(record)
    }
}
