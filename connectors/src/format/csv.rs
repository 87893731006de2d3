//! Finds the records of CSV text and the wanted fields in them, copying only fields with doubled quotes.
//!
//! A quote opens a field only at its start. A record ends at LF or CRLF outside quotes. A quote that
//! nothing closes properly spoils its own line, and takes no later row with it.
//!
//! The `dialect` knows the rules of quoting, and the `preamble` of a file may have a `header` that settles
//! it. `scan` then walks through the records, and this module keeps the fields that are wanted.

mod dialect;
mod header;
pub(crate) mod options;
pub(super) mod preamble;
mod scan;
#[cfg(test)]
mod tests;

use std::ops::Range;

use isobar_dataflow::FaultKind;
use isobar_types::Type;

use super::cells::{Cell, Cells, Findings};
use super::{Format, Plan, Syntax, TextFormat, options as shared};
use crate::OptionSpec;
pub use dialect::{Dialect, QuoteError, is_fence};
pub use header::{DELIMITERS, Header};
use scan::Scanner;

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

/// Finds the records of a piece of a file, and passes over blank lines, empty rows and repeated headers.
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
    let Cells { format, text, found, .. } = cells;
    let header = Header::by_position(format);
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
        found: &mut Findings,
    ) -> (usize, Option<String>) {
        let dialect = scanner.dialect;
        let slots = self.header.slots.as_slice();
        let cells = self.cells.as_mut_slice();
        let unwanted = cells.len() - 1;
        let (end, count) = scanner.record(start, |number, range, doubled| {
            cells[slots.get(number).copied().unwrap_or(unwanted)] = match doubled {
                true => found.keep_unescaped(&dialect.unescape(&text[range], true)),
                false => Cell::at(range),
            };
        });
        let problem = match count {
            Err(problem) => Some(problem.to_string()),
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
