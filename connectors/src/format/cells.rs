//! One piece of input on its way to columns: where each wanted field is, and which rows are bad.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::BooleanArray;
use isobar_dataflow::{Batch, Chunk, Field, Result, Type};

use super::{Format, convert};

/// One file, or standard input.
pub struct Stream {
    pub format: Format,
    pub name: String,
    pub split: usize,
    /// Whether the user has been shown one of its skipped rows.
    pub warned: AtomicBool,
}

pub struct Piece {
    pub stream: Arc<Stream>,
    pub bytes: Vec<u8>,
    pub first_line: usize,
}

/// Where a field's text is. Positions past the piece's end are in the unescaped text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell(u32, u32);

impl Cell {
    pub const NULL: Self = Self(u32::MAX, 0);

    pub fn at(range: Range<usize>) -> Self {
        Self(range.start as u32, range.end as u32)
    }
}

pub struct Cells {
    pub stream: Arc<Stream>,
    pub text: String,
    pub found: Found,
}

/// What a format has found in a piece's text so far.
#[derive(Default)]
pub struct Found {
    first_line: usize,
    text_length: usize,
    /// Where the text had bytes that are not UTF-8, last first.
    invalid: Vec<usize>,
    unescaped: String,
    /// Row after row.
    cells: Vec<Cell>,
    row_starts: Vec<u32>,
    faults: usize,
    /// Where the first bad row starts, and what follows the line number in the message.
    first_fault: Option<(usize, String)>,
}

impl Piece {
    pub fn into_cells(self) -> Cells {
        let mut invalid = Vec::new();
        let text = String::from_utf8(self.bytes).unwrap_or_else(|error| {
            let mut text = String::new();
            for run in error.as_bytes().utf8_chunks() {
                text += run.valid();
                invalid.extend((!run.invalid().is_empty()).then_some(text.len()));
                text.extend(run.invalid().iter().map(|_| '?'));
            }
            text
        });
        invalid.reverse();
        let found =
            Found { first_line: self.first_line, text_length: text.len(), invalid, ..Found::default() };
        Cells { stream: self.stream, text, found }
    }
}

impl Found {
    pub fn first_line(&self) -> usize {
        self.first_line
    }

    /// Keeps the text of a field that had escapes in it.
    pub fn keep_unescaped(&mut self, text: &str) -> Cell {
        let start = self.text_length + self.unescaped.len();
        self.unescaped += text;
        Cell::at(start..start + text.len())
    }

    /// Adds the record at `place`, with a cell for each wanted column or what is wrong with it.
    #[inline]
    pub fn record(
        &mut self,
        place: Range<usize>,
        cells: std::result::Result<&[Cell], String>,
        format: &Format,
    ) {
        let mut valid = true;
        while let Some(at) = self.invalid.pop_if(|at| *at < place.end) {
            valid &= at < place.start;
        }
        match cells {
            _ if !valid => self.fault(place.start, || format!(": {}", format.not_utf8())),
            Err(problem) => self.fault(place.start, || format!(": {problem}")),
            Ok(cells) => {
                self.cells.extend_from_slice(cells);
                self.row_starts.push(place.start as u32);
            }
        }
    }

    fn fault(&mut self, start: usize, describe: impl FnOnce() -> String) {
        self.faults += 1;
        if self.first_fault.as_ref().is_none_or(|(first, _)| start < *first) {
            self.first_fault = Some((start, describe()));
        }
    }
}

impl Cells {
    /// Fails at the first bad row, or leaves the bad rows out if the table says so.
    pub fn into_chunk(self) -> Result<Chunk> {
        let Self { stream, text, mut found } = self;
        let (format, rows) = (&stream.format, found.row_starts.len());
        let (cells, unescaped) = (std::mem::take(&mut found.cells), std::mem::take(&mut found.unescaped));
        let read = |cell: &Cell| match (cell.0 as usize, cell.1 as usize) {
            _ if *cell == Cell::NULL => None,
            (start, end) if end <= text.len() => Some(&text[start..end]),
            (start, end) => Some(&unescaped[start - text.len()..end - text.len()]),
        };

        let mut good = vec![true; rows];
        let width = cells.len().checked_div(rows).unwrap_or(1).max(1);
        let mut columns = (0..).map(|at| cells.iter().skip(at).step_by(width).map(read));
        let mut refuse = |row: usize, name: &str, kind: &Type, field: &str| {
            if std::mem::take(&mut good[row]) {
                let describe = || format!(", column `{name}`: {}", convert::explain(format, kind, field));
                found.fault(found.row_starts[row] as usize, describe);
            }
        };
        let column = |it: &Field| convert::next_column(format, &it.name, &it.kind, &mut columns, &mut refuse);
        let mut batch = Batch::new(format.wanted_columns().map(column).collect(), rows);

        let (name, first_line) = (stream.name.clone(), found.first_line);
        let place =
            move |start: usize| format!("{name}, line {}", first_line + text[..start].matches('\n').count());
        if let Some((start, problem)) = found.first_fault {
            let (place, option) = (place(start), format!("'{}.ignore-parse-errors'", format.name()));
            if !format.skips_bad_rows {
                return Err(format!("{place}{problem}. To skip such rows, set {option} = 'true'").into());
            }
            if !stream.warned.swap(true, Ordering::Relaxed) {
                tracing::warn!("Skipping bad rows, such as {place}{problem}.");
            }
            let mut kept = good.iter();
            found.row_starts.retain(|_| kept.next() == Some(&true));
            batch = batch.filter(&BooleanArray::from(good))?;
        }
        let locate = Box::new(move |row: usize| place(found.row_starts[row] as usize));
        Ok(Chunk {
            batch,
            start: None,
            split: stream.split,
            skipped: format.skips_bad_rows.then_some(found.faults as u64),
            locate,
        })
    }
}
