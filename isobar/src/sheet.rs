//! A small CSV file as a spreadsheet saved it: a table for the optimizer, or a load trace.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::Args;
use csv::StringRecord;
use encoding_rs::Encoding;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Args, Clone, Default)]
pub struct Dialect {
    /// The character between fields, or \t [default: ,]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// . or , [default: .]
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

pub fn delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"\\t" => Ok(b'\t'),
        [byte] if !b"\r\n\"".contains(byte) => Ok(*byte),
        _ => Err("write one ASCII character, or \\t for a tab".into()),
    }
}

pub fn decimal_separator(text: &str) -> Result<char, String> {
    text.parse().ok().filter(|it| matches!(it, '.' | ',')).ok_or_else(|| "write . or ,".into())
}

pub fn encoding(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| "write a name such as windows-1252 or utf-16le".into())
}

impl Dialect {
    /// One of the options, as the user writes it.
    pub fn option(&self, name: &str) -> String {
        if self.are_settings { format!("'source.trace-{name}'") } else { format!("--{name}") }
    }

    /// The header and then the rows, without empty ones. Each has its line in its position.
    pub fn records(&self, path: &Path) -> Result<impl Iterator<Item = StringRecord> + use<>, String> {
        let (name, mut bytes) = (path.display(), Vec::new());
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| format!("cannot read {name}: {error}"))? as u64 > MAX_BYTES {
            return Err(format!("{name} is larger than the limit of 256 MiB; give it fewer rows"));
        }
        let encoding = self.encoding.unwrap_or(encoding_rs::UTF_8);
        let (text, _, is_malformed) = encoding.decode(&bytes);
        if is_malformed {
            let (encoding, option) = (encoding.name(), self.option("encoding"));
            return Err(format!("{name} is not {encoding} text; name its encoding in {option}"));
        }
        // Skipped lines are left as blank ones, so that the others keep their numbers.
        let line = |(at, line)| [if at < self.skip_lines { "" } else { line }, "\n"];
        let text = String::from_iter(text.lines().enumerate().flat_map(line));
        let mut reader = csv::ReaderBuilder::new();
        reader
            .delimiter(self.delimiter.unwrap_or(b','))
            .trim(csv::Trim::All)
            .flexible(true)
            .has_headers(false);
        let mut reader = reader.from_reader(std::io::Cursor::new(text));
        let next = move || {
            let mut record = StringRecord::new();
            reader.read_record(&mut record).ok().filter(|is_there| *is_there)?;
            // The reader counts a record from the end of the one before, whatever blank lines follow that.
            let mut position = record.position()?.clone();
            let after = reader.get_ref().get_ref().bytes().skip(position.byte() as usize);
            position.set_line(position.line() + after.take_while(|byte| *byte == b'\n').count() as u64);
            record.set_position(Some(position));
            Some(record)
        };
        Ok(std::iter::from_fn(next).filter(|record| !record.iter().all(str::is_empty)))
    }

    pub fn number(&self, cell: &str) -> Option<f64> {
        match self.decimal_separator {
            Some(',') if cell.contains('.') => None,
            Some(',') => cell.replace(',', ".").parse().ok(),
            _ => cell.parse().ok(),
        }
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

pub fn place(name: impl std::fmt::Display, record: &StringRecord) -> String {
    format!("{name}, line {}", record.position().map_or(0, csv::Position::line))
}
