//! A small CSV file as a spreadsheet saved it: a table for the optimizer, or a load trace.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::Args;
use encoding_rs::Encoding;
use isobar_connectors::{Sheet, SheetOptions};

use super::InputError;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Args, Clone, Default)]
pub struct Dialect {
    /// The character between fields, or \t [default: what the header shows]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// . or , [default: a point, unless a number has no such reading]
    #[arg(long, value_name = "CHAR", value_parser = decimal_separator)]
    pub decimal_separator: Option<char>,
    /// Lines to pass over before the header
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub skip_lines: usize,
    /// Such as windows-1252 or utf-16le [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// Whether the user writes these as the settings of a trace, and not as flags.
    #[arg(skip)]
    pub are_settings: bool,
}

pub fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" => Ok(b'\t'),
        [byte] if !b"\r\n\"".contains(byte) => Ok(*byte),
        _ => Err("write one ASCII character, or \\t for a tab"),
    }
}

pub fn decimal_separator(text: &str) -> Result<char, &'static str> {
    text.parse().ok().filter(|mark| matches!(mark, '.' | ',')).ok_or("write . or ,")
}

pub fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("write a name such as windows-1252 or utf-16le")
}

impl Dialect {
    /// One of the options, as the user writes it.
    pub fn option(&self, name: &str) -> String {
        if self.are_settings { format!("'source.trace-{name}'") } else { format!("--{name}") }
    }

    /// Its header is the first line with the `known` columns, if any has them.
    pub fn read(&self, path: &Path, known: &[&str]) -> Result<Sheet, InputError> {
        let name = path.display();
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| InputError(format!("cannot read {name}: {error}")))? as u64 > MAX_BYTES {
            return Err(InputError(format!(
                "{name} is larger than the limit of 256 MiB; give it fewer rows"
            )));
        }
        let options = SheetOptions {
            delimiter: self.delimiter,
            decimal_separator: self.decimal_separator,
            skip_lines: self.skip_lines,
            encoding: self.encoding.map(|encoding| encoding.name().into()),
        };
        let sheet = Sheet::read(bytes, &options, known).map_err(|why| {
            InputError(format!("cannot read {name}: {why}; name its encoding in {}", self.option("encoding")))
        })?;
        sheet.ok_or_else(|| InputError(format!("{name} is empty; it needs a header and some rows")))
    }

    /// What to do about a cell that is no number.
    pub fn number_advice(&self) -> String {
        let example = if self.decimal_separator == Some(',') { "1234,5" } else { "1234.5" };
        format!("write it like {example}, or set {}", self.option("decimal-separator"))
    }

    /// What to do about a first line that is not the header that was expected.
    pub fn header_advice(&self) -> String {
        let [skip, delimiter] = ["skip-lines", "delimiter"].map(|name| self.option(name));
        format!("if a title comes first, set {skip}, and if no commas separate the fields, set {delimiter}")
    }
}
