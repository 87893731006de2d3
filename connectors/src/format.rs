//! From bytes to columns, for CSV, JSON lines and plain lines. `encode` goes the other way.
//!
//! The `cutter` takes pieces of whole records off a stream, in order. Then, on any thread, `csv`,
//! `json` or `raw` finds the wanted fields of a piece, and `cells` converts them a column at a time.

mod cells;
mod convert;
mod csv;
mod cutter;
mod encode;
mod header;
mod json;
mod raw;

use std::io::Read;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use isobar_dataflow::{Field, TableSpec};
use serde::{Deserialize, Serialize};

pub use cutter::{Cutter, PIECE_BYTES};

use crate::options::error;
use crate::{Options, Planned};

#[derive(Clone, Serialize, Deserialize)]
pub struct Format {
    syntax: Syntax,
    columns: Vec<Field>,
    /// Only these columns are decoded.
    wanted: Vec<usize>,
    encoding: Option<String>,
    skips_bad_rows: bool,
}

#[derive(Clone, Serialize, Deserialize)]
enum Syntax {
    Csv(csv::Dialect),
    Json(json::Dialect),
    Raw,
}

impl Format {
    pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        let name = options.required("format")?;
        let syntax = match name {
            "csv" => Syntax::Csv(csv::Dialect::plan(table, wanted, options)?),
            "json" => Syntax::Json(json::Dialect::plan(options)?),
            "raw" => raw::check(table).map(|()| Syntax::Raw)?,
            _ => {
                return Err(error(
                    "format",
                    format!("the format '{name}' is not supported; use 'csv', 'json' or 'raw'"),
                ));
            }
        };
        let known =
            |label: &str| Encoding::for_label_no_replacement(label.as_bytes()).map(|it| it.name().to_owned());
        Ok(Self {
            syntax,
            columns: table.columns.clone(),
            wanted: wanted.to_vec(),
            encoding: options.read(
                &format!("{name}.encoding"),
                "a name such as 'windows-1252' or 'utf-16le'",
                known,
            )?,
            skips_bad_rows: options.flag(&format!("{name}.ignore-parse-errors"))?,
        })
    }

    pub fn name(&self) -> &'static str {
        match self.syntax {
            Syntax::Csv(_) => "csv",
            Syntax::Json(_) => "json",
            Syntax::Raw => "raw",
        }
    }

    /// The encoding that the table names, unless it is UTF-8.
    pub fn foreign_encoding(&self) -> Option<&'static Encoding> {
        Encoding::for_label(self.encoding.as_ref()?.as_bytes()).filter(|it| *it != encoding_rs::UTF_8)
    }

    /// The same text in UTF-8.
    pub fn transcode(&self, bytes: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
        match self.foreign_encoding() {
            None => bytes,
            encoding => {
                Box::new(DecodeReaderBytesBuilder::new().encoding(encoding).bom_override(true).build(bytes))
            }
        }
    }

    fn wanted_columns(&self) -> impl Iterator<Item = &Field> {
        self.wanted.iter().map(|at| &self.columns[*at])
    }

    fn not_utf8(&self) -> String {
        format!(
            "the text is not UTF-8; save it as UTF-8, or name its encoding in '{}.encoding' (a gzip file's name must end in .gz)",
            self.name()
        )
    }
}
