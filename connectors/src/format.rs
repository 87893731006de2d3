//! From bytes to columns and back.
//!
//! A [`Format`] is one of text. The `cutter` takes pieces of whole records off a stream, in order. Then, on
//! any thread, `csv`, `json` or `raw` finds the wanted fields of a piece, and `cells` converts them a column
//! at a time. `debezium` takes changes out of their JSON envelopes, and `encode` goes the other way.
//!
//! A `message` holds such text, `avro`, or one bare value. Files can also be `parquet`.

mod avro;
mod cells;
mod convert;
mod csv;
mod cutter;
mod debezium;
mod documents;
pub(crate) mod encode;
mod header;
mod json;
mod message;
mod numbers;
pub mod parquet;
mod raw;

pub mod sheet;
pub mod times;

use std::io::{BufRead, BufReader, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use isobar_dataflow::{BadRowPolicy, TableSpec};
use isobar_types::Field;
use serde::{Deserialize, Serialize};

pub use cells::Records;
pub use cutter::{Cutter, PIECE_BYTES, failed_read};
pub use debezium::changes;
pub use encode::Bytes;
pub use message::{MessageFormat, Payloads};

use crate::{Options, Planned};
use times::TimePatterns;

/// Those of a schema registry.
pub const SECRETS: &[&str] = &["basic-auth.user-info", "basic.auth.user.info", "bearer-auth.token"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Format {
    syntax: Syntax,
    columns: Vec<Field>,
    /// Only these columns are decoded.
    wanted: Vec<usize>,
    encoding: Option<String>,
    times: TimePatterns,
    leniency: BadRowPolicy,
    /// If it is set, `columns` are the envelope's.
    envelope: Option<debezium::Envelope>,
    /// The columns as a sink writes them, which tells an instant from a local time. Version 1 has none.
    #[serde(default)]
    written: Option<Vec<Field>>,
    /// Whether it reads any form that has one reading. A plan of version 1 reads only the standard ones.
    #[serde(default)]
    is_liberal: bool,
}

#[derive(Clone, Serialize, Deserialize)]
enum Syntax {
    Csv(csv::Dialect),
    Json(json::Dialect),
    Raw,
}

impl Format {
    pub const NAMES: [&str; 4] = ["csv", "json", debezium::NAME, "raw"];

    /// `name` is one of [`Self::NAMES`].
    pub fn plan(name: &str, table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        let syntax = match name {
            "csv" => Syntax::Csv(csv::Dialect::plan(table, wanted, options)?),
            "raw" => raw::check(table).map(|()| Syntax::Raw)?,
            _ => Syntax::Json(json::Dialect::plan(name, options)?),
        };
        let envelope = (name == debezium::NAME).then(|| debezium::Envelope::plan(table, wanted, options));
        let envelope = envelope.transpose()?;
        let columns = envelope.as_ref().map_or_else(|| table.columns.clone(), debezium::Envelope::columns);
        let wanted = if envelope.is_some() { Vec::from_iter(0..columns.len()) } else { wanted.to_vec() };
        let known =
            |label: &str| Encoding::for_label_no_replacement(label.as_bytes()).map(|it| it.name().to_owned());
        Ok(Self {
            syntax,
            columns,
            wanted,
            envelope,
            written: Some(table.declared_columns()),
            is_liberal: true,
            encoding: options.read(
                &format!("{name}.encoding"),
                "a name such as 'windows-1252' or 'utf-16le'",
                known,
            )?,
            times: if name == "raw" { TimePatterns::default() } else { TimePatterns::plan(name, options)? },
            leniency: leniency(name, options)?,
        })
    }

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
        Encoding::for_label(self.encoding.as_ref()?.as_bytes()).filter(|it| *it != encoding_rs::UTF_8)
    }

    /// The same text in UTF-8. A byte-order mark tells UTF-16.
    pub fn transcode(&self, bytes: Box<dyn Read + Send>) -> std::io::Result<Box<dyn Read + Send>> {
        let (mut bytes, encoding) = (BufReader::new(bytes), self.foreign_encoding());
        // The decoder waits for three bytes, which is more than a pipe's first line may have.
        if encoding.is_none() && !matches!(bytes.fill_buf()?, [0xfe | 0xff, ..]) {
            return Ok(Box::new(bytes));
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        Ok(Box::new(
            decoder.encoding(encoding).bom_override(true).utf8_passthru(encoding.is_none()).build(bytes),
        ))
    }

    /// Whether [`Format::transcode`] changes a file that starts with these bytes.
    pub fn transcodes(&self, start: &[u8]) -> bool {
        self.foreign_encoding().is_some()
            || Encoding::for_bom(start).is_some_and(|(it, _)| it != encoding_rs::UTF_8)
    }

    /// Whether a field that cannot be read is NULL, and its row is kept.
    fn is_lenient(&self) -> bool {
        matches!(self.leniency, BadRowPolicy::IsSkipped)
    }

    fn wanted_columns(&self) -> impl Iterator<Item = &Field> {
        self.wanted.iter().map(|at| &self.columns[*at])
    }

    fn not_utf8(&self) -> String {
        format!(
            "the text is not UTF-8; save it as UTF-8, or name its encoding in '{}.encoding' (a compressed file's name must end in .gz, .bz2, .xz, .zst or .deflate)",
            self.name()
        )
    }
}

/// The table's `format`, which must be a text format or one of `more`.
pub fn name<'a>(more: &[&str], options: &mut Options<'a>) -> Planned<&'a str> {
    let (name, known) = (options.required("format")?, [&Format::NAMES, more].concat());
    let message = || format!("the format '{name}' is not supported here; use '{}'", known.join("', '"));
    if known.contains(&name) { Ok(name) } else { Err(options.error("format", message())) }
}

fn leniency(format: &str, options: &mut Options) -> Planned<BadRowPolicy> {
    let key = format!("{format}.ignore-parse-errors");
    Ok(if options.flag(&key)? {
        BadRowPolicy::IsSkipped
    } else {
        BadRowPolicy::Fails(Some(options.spell(&key)))
    })
}
