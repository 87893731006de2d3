//! What the formats of text share: a table's columns, its encoding, and what becomes of a bad row.

use std::io::{BufRead, BufReader, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use isobar_dataflow::{BadRowPolicy, TableSpec};
use isobar_types::Field;
use serde::{Deserialize, Serialize};

use super::options::{ENCODING, bad_row_policy};
use super::times::TimePatterns;
use super::{csv, debezium, json};
use crate::{Options, Planned};

/// A record has bytes that are not UTF-8.
#[derive(Debug, thiserror::Error)]
#[error(
    "the text is not UTF-8; save it as UTF-8, or name its encoding in '{format}.encoding' (a compressed \
     file's name must end in .gz, .bz2, .xz, .zst or .deflate)"
)]
pub struct NotUtf8 {
    format: &'static str,
}

/// How one table is read from text, and written as text.
#[derive(Clone, Serialize, Deserialize)]
pub struct TextFormat {
    pub(super) syntax: Syntax,
    pub(super) columns: Vec<Field>,
    /// Only these columns are decoded.
    pub(super) wanted: Vec<usize>,
    pub(super) encoding: Option<String>,
    pub(super) times: TimePatterns,
    #[serde(rename = "leniency")]
    pub(super) bad_row_policy: BadRowPolicy,
    /// If it is set, `columns` are the envelope's.
    pub(super) envelope: Option<debezium::Envelope>,
    /// The columns as a sink writes them, which tells an instant from a local time. Version 1 has none.
    #[serde(default)]
    pub(super) written: Option<Vec<Field>>,
    /// Whether it reads any form that has one reading. A plan of version 1 reads only the standard ones.
    #[serde(default)]
    pub(super) is_liberal: bool,
}

/// How records and their fields are marked.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Syntax {
    Csv(csv::Dialect),
    Json(json::Dialect),
    Raw,
}

impl TextFormat {
    /// Reads the options that they all have.
    pub(super) fn new(
        syntax: Syntax,
        envelope: Option<debezium::Envelope>,
        table: &TableSpec,
        wanted: &[usize],
        options: &mut Options,
    ) -> Planned<Self> {
        let times = if matches!(syntax, Syntax::Raw) {
            TimePatterns::default()
        } else {
            TimePatterns::plan(options)?
        };
        let columns = envelope.as_ref().map_or_else(|| table.columns.clone(), debezium::Envelope::columns);
        let wanted = if envelope.is_some() { Vec::from_iter(0..columns.len()) } else { wanted.to_vec() };

        Ok(Self {
            syntax,
            columns,
            wanted,
            envelope,
            written: Some(table.declared_columns()),
            is_liberal: true,
            encoding: options.get(&ENCODING)?,
            times,
            bad_row_policy: bad_row_policy(options)?,
        })
    }

    /// The value of `'format'` that chose it.
    pub fn name(&self) -> &'static str {
        match self.syntax {
            _ if self.envelope.is_some() => debezium::NAME,
            Syntax::Csv(_) => "csv",
            Syntax::Json(_) => "json",
            Syntax::Raw => "raw",
        }
    }

    /// Whether it can write a row that takes another back.
    pub fn takes_changes(&self) -> bool {
        self.envelope.is_some()
    }

    /// The encoding that the table names, unless it is UTF-8.
    pub fn foreign_encoding(&self) -> Option<&'static Encoding> {
        Encoding::for_label(self.encoding.as_ref()?.as_bytes())
            .filter(|encoding| *encoding != encoding_rs::UTF_8)
    }

    /// The same text in UTF-8. A byte-order mark tells UTF-16.
    pub fn transcode(&self, bytes: Box<dyn Read + Send>) -> std::io::Result<Box<dyn Read + Send>> {
        let mut bytes = BufReader::new(bytes);
        let encoding = self.foreign_encoding();
        // The decoder waits for three bytes, which is more than a pipe's first line may have.
        if encoding.is_none() && !matches!(bytes.fill_buf()?, [0xfe | 0xff, ..]) {
            return Ok(Box::new(bytes));
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        Ok(Box::new(
            decoder.encoding(encoding).bom_override(true).utf8_passthru(encoding.is_none()).build(bytes),
        ))
    }

    /// Whether [`TextFormat::transcode`] changes a file that starts with these bytes.
    pub fn transcodes(&self, start: &[u8]) -> bool {
        self.foreign_encoding().is_some()
            || Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8)
    }

    /// Whether a field that cannot be read is NULL, and its row is kept.
    pub(super) fn is_lenient(&self) -> bool {
        matches!(self.bad_row_policy, BadRowPolicy::IsSkipped)
    }

    pub(super) fn wanted_columns(&self) -> impl Iterator<Item = &Field> {
        self.wanted.iter().map(|at| &self.columns[*at])
    }

    pub(super) fn not_utf8(&self) -> NotUtf8 {
        NotUtf8 { format: self.name() }
    }
}
