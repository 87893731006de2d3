//! One piece of input on its way to columns: where each wanted field is, and which records are bad.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanArray;
use isobar_dataflow::{Batch, Chunk, Fault, FaultKind, Result, Trace};
use isobar_types::{Field, Type, Value, column};
use memchr::memchr_iter;

use super::{TextFormat, convert};

/// One file, or standard input.
pub struct Stream {
    pub format: TextFormat,
    pub name: String,
    /// `None` for a preview, which warns of nothing.
    pub split: Option<usize>,
}

/// Where a field's text is. Positions past the piece's end are in the unescaped text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    start: u32,
    end: u32,
}

impl Cell {
    pub const NULL: Self = Self { start: u32::MAX, end: 0 };

    pub fn at(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// One cell of each record.
#[derive(Clone, Copy)]
pub struct ColumnCells<'a> {
    /// From the first of them on, with `width` from one to the next.
    cells: &'a [Cell],
    width: usize,
    pub rows: usize,
    text: &'a str,
    unescaped: &'a str,
}

impl<'a> ColumnCells<'a> {
    /// The text that the cell is in, and where.
    #[inline(always)]
    pub fn place(&self, row: usize) -> Option<(&'a str, Range<usize>)> {
        let cell = self.cells[row * self.width];
        match cell.range() {
            _ if cell == Cell::NULL => None,
            range if range.end <= self.text.len() => Some((self.text, range)),
            Range { start, end } => Some((self.unescaped, start - self.text.len()..end - self.text.len())),
        }
    }

    /// `None` for NULL.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        let (text, range) = self.place(row)?;
        Some(&text[range])
    }
}

/// A piece's text, and the cells that have been found in it.
pub struct Cells<'a> {
    pub format: &'a TextFormat,
    /// With a question mark for each byte that is not UTF-8.
    pub text: String,
    /// The bytes as they were, if there was any such.
    original: Option<Vec<u8>>,
    pub found: Findings,
}

/// What a format has found in a piece's text so far.
#[derive(Default)]
pub struct Findings {
    text_length: usize,
    /// Where the text had bytes that are not UTF-8, last first.
    invalid: Vec<usize>,
    unescaped: String,
    /// Record after record.
    cells: Vec<Cell>,
    /// Where each record is.
    places: Vec<Cell>,
    problems: Problems,
    notes: Notes,
}

/// What is wrong with each bad record, by its number. The text follows the record's position in a message.
pub type Problems = BTreeMap<u32, String>;
/// The same for the records that are no bad rows, though something is wrong with them.
pub type Notes = BTreeMap<u32, (FaultKind, String)>;

/// What some records came to. One may give any number of rows.
#[derive(Default)]
pub struct Records {
    pub batch: Batch,
    /// The number of each row's record.
    pub numbers: Vec<u32>,
    pub problems: Problems,
    pub notes: Notes,
}

impl Records {
    /// From each record's values, or what is wrong with it.
    pub fn of_rows<'a>(
        fields: &[Field],
        read: impl Iterator<Item = std::result::Result<Vec<Value<'a>>, impl ToString>>,
    ) -> Result<Self> {
        let mut problems = Problems::new();
        let rows = Vec::from_iter((0..).zip(read).map(|(at, row)| {
            row.unwrap_or_else(|error| {
                problems.insert(at, error.to_string());
                Vec::new()
            })
        }));
        let column = |(at, field): (usize, &Field)| {
            column::build(&field.kind, rows.iter().map(|row| row.get(at).unwrap_or(&Value::Null)))
        };
        let batch = Batch::new(fields.iter().enumerate().map(column).collect(), rows.len());
        Self::keeping_good(batch, problems, Notes::new())
    }

    /// `batch` has a row for each record. Those with problems are left out, and so are the empty ones.
    pub fn keeping_good(batch: Batch, problems: Problems, notes: Notes) -> Result<Self> {
        if problems.is_empty() && notes.is_empty() {
            return Ok(Self { numbers: (0..batch.rows as u32).collect(), batch, problems, notes });
        }
        let is_row =
            |at| !problems.contains_key(&at) && !matches!(notes.get(&at), Some((FaultKind::EmptyRow, _)));
        let good = BooleanArray::from_iter((0..batch.rows as u32).map(|at| Some(is_row(at))));
        Ok(Self {
            numbers: good.values().set_indices_u32().collect(),
            batch: batch.filter(&good)?,
            problems,
            notes,
        })
    }

    /// The same, with other numbers for the records.
    pub fn renumbered(self, numbers: &[u32]) -> Self {
        Self {
            batch: self.batch,
            numbers: self.numbers.iter().map(|at| numbers[*at as usize]).collect(),
            problems: self
                .problems
                .into_iter()
                .map(|(at, problem)| (numbers[at as usize], problem))
                .collect(),
            notes: self.notes.into_iter().map(|(at, note)| (numbers[at as usize], note)).collect(),
        }
    }

    /// Each record's number is its offset, and there are `count` of them.
    pub fn into_chunk(self, count: usize, trace: impl Fn(usize) -> Trace + Send + 'static) -> Chunk {
        let Self { batch, numbers, problems, mut notes } = self;
        notes.extend(problems.into_iter().map(|(at, problem)| (at, (FaultKind::BadRow, problem))));
        let fault =
            |(offset, (kind, problem))| Fault { offset, kind, trace: trace(offset as usize), problem };
        Chunk {
            batch,
            offsets: Some(numbers.clone()),
            length: count as u64,
            faults: notes.into_iter().map(fault).collect(),
            locate: Box::new(move |row| trace(numbers[row] as usize)),
            ..Chunk::generated(Batch::default())
        }
    }
}

impl Findings {
    /// Keeps the text of a field that had escapes in it.
    pub fn keep_unescaped(&mut self, text: &str) -> Cell {
        let start = self.text_length + self.unescaped.len();
        self.unescaped += text;
        Cell::at(start..start + text.len())
    }

    /// Says what is wrong with the next record, which is no bad row for that.
    pub fn note(&mut self, kind: FaultKind, problem: &str) {
        self.notes.insert(self.places.len() as u32, (kind, format!(": {problem}")));
    }

    /// Adds the record at `place`, with a cell for each wanted column, and what is wrong with it.
    #[inline]
    pub fn record(
        &mut self,
        place: Range<usize>,
        cells: &[Cell],
        mut problem: Option<String>,
        format: &TextFormat,
    ) {
        while let Some(at) = self.invalid.pop_if(|at| *at < place.end) {
            problem = if at < place.start { problem } else { Some(format.not_utf8().to_string()) };
        }
        match problem {
            None => self.cells.extend_from_slice(cells),
            Some(problem) => {
                self.problems.insert(self.places.len() as u32, format!(": {problem}"));
                self.cells.extend(cells.iter().map(|_| Cell::NULL));
            }
        }
        self.places.push(Cell::at(place));
    }
}

impl<'a> Cells<'a> {
    /// Nothing has been found yet.
    pub fn new(format: &'a TextFormat, bytes: Vec<u8>) -> Self {
        let mut invalid = Vec::new();
        let mut original = None;
        let text = String::from_utf8(bytes).unwrap_or_else(|error| {
            let mut text = String::new();
            for run in original.insert(error.into_bytes()).utf8_chunks() {
                text += run.valid();
                invalid.extend((!run.invalid().is_empty()).then_some(text.len()));
                text.extend(run.invalid().iter().map(|_| '?'));
            }
            text
        });
        invalid.reverse();
        Self {
            format,
            found: Findings { text_length: text.len(), invalid, ..Findings::default() },
            text,
            original,
        }
    }

    /// Converts what has been found.
    pub fn records(&mut self) -> Result<Records> {
        let Self { format, text, found: Findings { cells, unescaped, places, problems, notes, .. }, .. } =
            self;
        let rows = places.len();
        let width = cells.len().checked_div(places.len()).unwrap_or(0);
        let mut columns = (0..).map(|at| ColumnCells {
            cells: cells.get(at..).unwrap_or_default(),
            width,
            rows,
            text,
            unescaped,
        });
        let mut refuse = |row: usize, name: &str, kind: &Type, field: &str| {
            let describe = || format!(", column `{name}`: {}", convert::explain(format, kind, field));
            if format.is_lenient() {
                notes.entry(row as u32).or_insert_with(|| (FaultKind::BadField, describe()));
            } else {
                problems.entry(row as u32).or_insert_with(describe);
            }
        };
        let column =
            |field: &Field| convert::next_column(format, &field.name, &field.kind, &mut columns, &mut refuse);
        let batch = Batch::new(format.wanted_columns().map(column).collect(), places.len());
        let records = Records::keeping_good(batch, std::mem::take(problems), std::mem::take(notes))?;
        match &format.envelope {
            Some(envelope) => envelope.changes_in(records),
            None => Ok(records),
        }
    }

    /// For a piece of a stream, which starts at its line `first_line`. Offsets count its bytes, which it also
    /// gives.
    pub fn into_chunk(mut self, stream: &Stream, first_line: usize) -> Result<(Chunk, Arc<Vec<u8>>)> {
        let records = self.records()?;
        let piece = Arc::new(self.original.unwrap_or(self.text.into_bytes()));
        let places = Arc::new(self.found.places);
        let trace = {
            let name = stream.name.clone();
            let bytes = piece.clone();
            let places = places.clone();
            let line_ends = OnceCell::new();
            move |record: usize| {
                let place = places[record].range();
                let line_ends = line_ends.get_or_init(|| Vec::from_iter(memchr_iter(b'\n', &bytes)));
                let line = first_line + line_ends.partition_point(|end| *end < place.start);
                let payload = bytes[place.clone()].strip_suffix(b"\r").unwrap_or(&bytes[place]).to_vec();
                Trace { position: format!("{name}, line {line}"), payload }
            }
        };
        let mut chunk = records.into_chunk(piece.len(), trace);
        for offset in
            chunk.offsets.iter_mut().flatten().chain(chunk.faults.iter_mut().map(|fault| &mut fault.offset))
        {
            *offset = places[*offset as usize].start;
        }
        Ok((
            Chunk {
                split: stream.split.unwrap_or(0),
                bad_row_policy: stream.format.bad_row_policy.clone(),
                ..chunk
            },
            piece,
        ))
    }
}
