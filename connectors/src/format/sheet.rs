//! A small CSV file with a header, read as text by the rules of a table's files.

use std::io::{Cursor, Read};

use isobar_dataflow::{OptionError, TableSpec};
use isobar_types::{Field, Type};
use memchr::{memchr, memchr_iter};

use super::csv::{Dialect, QuoteError, is_fence};
use super::{Cutter, TextFormat, convert, numbers};
use crate::Options;

/// What the user has said of the file. The rest is found from it.
#[derive(Clone, Default)]
pub struct SheetOptions {
    /// The ASCII character between fields.
    pub delimiter: Option<u8>,
    /// `.` or `,`.
    pub decimal_separator: Option<char>,
    /// How many lines come before any header.
    pub skip_lines: usize,
    /// A name such as `windows-1252`.
    pub encoding: Option<String>,
}

/// Why a file cannot be read as a [`Sheet`].
#[derive(Debug, thiserror::Error)]
pub enum SheetError {
    /// One of the [`SheetOptions`] is wrong, as this message says.
    #[error("{0}")]
    Option(String),
    /// It cannot be decoded.
    #[error(transparent)]
    Decoding(#[from] std::io::Error),
    /// It is not UTF-8, and no other encoding was named.
    #[error("it is not UTF-8 text")]
    NotUtf8,
}

/// A CSV file in memory, whose header has been found.
pub struct Sheet {
    dialect: Dialect,
    /// The names of the columns, trimmed.
    pub header: Vec<String>,
    /// The number of the header's line, from 1.
    pub header_line: usize,
    /// What follows the header.
    text: String,
}

impl Sheet {
    /// The header is the first line with the `known` columns, or else the first of all. `None` if the file is
    /// empty, and an error if it is no text in its encoding.
    pub fn read(bytes: Vec<u8>, options: &SheetOptions, known: &[&str]) -> Result<Option<Self>, SheetError> {
        let mut decoded = Vec::new();
        let format = options.format(known)?;
        format.transcode(Box::new(Cursor::new(bytes)))?.read_to_end(&mut decoded)?;
        str::from_utf8(&decoded).map_err(|_| SheetError::NotUtf8)?;
        Ok(Self::with_header(&format, decoded.clone())
            .or_else(|| Self::with_header(&options.format(&[]).ok()?, decoded)))
    }

    fn with_header(format: &TextFormat, text: Vec<u8>) -> Option<Self> {
        let mut cutter = Cutter::new(format, String::new(), None);
        cutter.buffer = text;
        cutter.pass_preamble(true).ok()?;
        let (dialect, header) = cutter.csv_layout().filter(|(_, header)| header.renamed.is_none())?;
        let dialect = dialect.clone();
        let header = header.names.iter().map(|name| name.trim().to_owned()).collect();
        Some(Self {
            dialect,
            header,
            header_line: cutter.line.max(2) - 1,
            text: String::from_utf8(cutter.buffer).ok()?,
        })
    }

    /// Each row's line and its trimmed fields, without the empty ones.
    pub fn rows(&self) -> impl Iterator<Item = (usize, Result<Vec<String>, QuoteError>)> {
        let mut rest = self.text.as_str();
        let mut next_line = self.header_line + 1;
        let records = std::iter::from_fn(move || {
            let line_end = memchr(b'\n', rest.as_bytes()).map_or(rest.len(), |at| at + 1);
            let is_quoted = rest[..line_end].contains('"');
            let end = if is_quoted {
                self.dialect.record_ends(rest.as_bytes(), memchr).next().unwrap_or(rest.len())
            } else {
                line_end
            };
            let record = &rest[..end];
            let line = next_line;
            rest = &rest[end..];
            next_line += memchr_iter(b'\n', record.as_bytes()).count();
            (end > 0).then_some((line, record))
        });
        let records = records.filter(|(_, record)| !is_fence(record.as_bytes()));
        let trimmed =
            |fields: Vec<String>| Vec::from_iter(fields.iter().map(|field| field.trim().to_owned()));
        let is_filler = |fields: &Vec<String>| fields.iter().all(String::is_empty) || *fields == self.header;
        let rows = records.map(move |(line, record)| (line, self.dialect.fields(record).map(trimmed)));
        rows.filter(move |(_, fields)| !fields.as_ref().is_ok_and(is_filler))
    }

    /// Reads a field as a number with the file's decimal mark. `None` if it has no one reading.
    pub fn number(&self, field: &str) -> Option<f64> {
        numbers::read(field, self.dialect.decimal_mark(), |number| number.parse().ok())
    }

    /// In microseconds since 1970.
    pub fn timestamp(field: &str) -> Option<i64> {
        convert::in_any_form(&Type::Timestamp(6), field)?.integer()
    }
}

impl SheetOptions {
    fn format(&self, columns: &[&str]) -> Result<TextFormat, SheetError> {
        let given = [
            ("header", Some("true".into())),
            ("field-delimiter", self.delimiter.map(|byte| char::from(byte).into())),
            ("decimal-separator", self.decimal_separator.map(String::from)),
            ("skip-lines", Some(self.skip_lines.to_string())),
            ("encoding", self.encoding.clone()),
        ];
        let table = TableSpec {
            columns: columns.iter().map(|name| Field::new(name.trim(), Type::String)).collect(),
            options: given
                .into_iter()
                .filter_map(|(key, value)| Some((format!("csv.{key}"), value?)))
                .chain([("format".into(), "csv".into())])
                .collect(),
            ..TableSpec::default()
        };
        super::plan_text(&table, &[], &mut Options::new(&table, None))
            .map_err(|OptionError { message, .. }| SheetError::Option(message))
    }
}
