//! The sink of a `SELECT`: prints rows as they come, or folds a changelog and prints its final table.
//!
//! `render` writes rows as text, and the `sorter` orders a final table of any size.

mod render;
mod sorter;

use std::io;

use isobar_dataflow::{
    Batch, Bolt, Commit, Context, Converter, Grouping, KeyGroup, Operator, Result, ResultSpec, SinkPlan,
    Watermark, decode_key,
};
use isobar_operator_state::{Key, KeyedState, Stored};
use isobar_types::{Field, SortKey, Type, Value};
use serde::{Deserialize, Serialize};

use crate::console;
use render::Renderer;
pub use render::table;
use sorter::Sorter;

pub const KIND: &str = "results";
/// The final table is sorted in runs of this size, and printed in pieces of this one.
const RUN_BYTES: usize = 8 << 20;
const PIECE_BYTES: usize = 256 << 10;
/// After an edit, its rows get their new columns this many at a time.
const CONVERTED_ROWS: usize = 8192;

/// How the rows of a query's result are written.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum ResultFormat {
    /// In aligned columns, for people.
    #[default]
    Table,
    /// With a header. NULL is an empty field.
    Csv,
    /// With no text that a spreadsheet would take for a formula.
    DefusedCsv,
    /// An object for each row.
    JsonLines,
    /// Only the first rows, for a server to read. Each is such an object, and then an array of its table's name,
    /// whether it is the heading, and its values as text.
    Preview,
}

/// What the user has asked of a query's output.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResultStyle {
    /// How each row is written.
    pub format: ResultFormat,
    /// Print every change, even where the final table could be printed.
    pub changelog: bool,
}

/// What is printed.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Mode {
    Rows,
    Changes,
    FinalTable,
}

/// Of the operator.
#[derive(Serialize, Deserialize)]
pub struct Parameters {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    table: Option<String>,
    columns: Vec<Field>,
    /// How many of the last columns are there only to be sorted by.
    hidden: usize,
    order: Vec<SortKey>,
    format: ResultFormat,
    mode: Mode,
}

/// A result that updates or is ordered is printed as its final table, if it has an end.
pub fn plan(style: ResultStyle, result: &ResultSpec) -> SinkPlan {
    let ResultSpec { table, columns, hidden, order, updating, bounded } = result.clone();
    let (mode, description, grouping) = match (updating || !order.is_empty(), bounded) {
        _ if style.changelog => (Mode::Changes, "print each change", Grouping::Global),
        (true, false) => (Mode::Changes, "print each change", Grouping::Global),
        (true, true) => {
            (Mode::FinalTable, "print the final table", Grouping::Fields((0..columns.len()).collect()))
        }
        (false, _) => (Mode::Rows, "print each row", Grouping::Global),
    };
    let parameters = Parameters { table, columns, hidden, order, format: style.format, mode };
    let identity = (mode == Mode::FinalTable).then(|| "the final table".into());
    SinkPlan { grouping, identity, ..SinkPlan::stateless(Operator::new(KIND, &parameters), description) }
}

/// The bolt. It keeps state only for a final table.
pub struct Results {
    types: Vec<Type>,
    shown: usize,
    order: Vec<SortKey>,
    mode: Mode,
    renderer: Renderer,
}

/// How often a row, which is its own key, is in the table.
#[derive(Clone, Default)]
pub struct Copies(pub(crate) i64);

impl Stored for Copies {
    fn is_vacant(&self) -> bool {
        self.0 == 0
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Results {
    pub fn new(Parameters { table, mut columns, hidden, order, format, mode }: Parameters) -> Self {
        let types = columns.iter().map(|column| column.kind.clone()).collect();
        let shown = columns.len() - hidden;
        columns.truncate(shown);
        if mode == Mode::Changes {
            columns.insert(0, Field::new("_op", Type::String));
        }
        let renderer = Renderer::new(table.unwrap_or(KIND.into()), format, columns);
        Self { types, shown, order, mode, renderer }
    }

    /// Bytes that sort as the row does, by `ORDER BY` and then by every column. The row follows, and its
    /// length.
    fn record(&self, row: &[u8]) -> Vec<u8> {
        /// Mostly enough for the keys' tags and the row's length, besides the row twice.
        const SPARE_BYTES: usize = 16;
        let values = Vec::from_iter(decode_key(&self.types, row));
        let mut bytes = Vec::with_capacity(2 * row.len() + SPARE_BYTES);
        let ties = (0..values.len()).map(|column| SortKey { column, descending: false, nulls_first: true });
        for key in self.order.iter().copied().chain(ties) {
            key.write(&values[key.column], &mut bytes);
        }
        bytes.extend(row);
        bytes.extend(row.len().to_ne_bytes());
        bytes
    }

    /// Moves every copy of every row out of the state.
    fn take_sorted(&self, context: &mut Context<Copies>) -> Result<Sorter> {
        let mut sorter = Sorter::new(RUN_BYTES);
        let mut stored = Ok(());
        context.state.update_all(|row, copies| {
            let count = usize::try_from(std::mem::take(copies).0).unwrap_or(0);
            if stored.is_ok() {
                stored =
                    std::iter::repeat_n(self.record(row), count).try_for_each(|record| sorter.push(record));
            }
        });
        stored.map(|()| sorter)
    }

    fn print_records(&mut self, records: &[Vec<u8>], context: &mut Context<Copies>) -> Result<()> {
        let rows = records.iter().filter_map(|record| record.split_last_chunk()).map(|(rest, length)| {
            let row = &rest[rest.len() - usize::from_ne_bytes(*length)..];
            decode_key(&self.types[..self.shown], row).collect()
        });
        self.print(&Vec::from_iter(rows), context)
    }

    fn print(&mut self, rows: &[Vec<Value>], context: &mut Context<Copies>) -> Result<()> {
        console::write(io::stdout().lock(), &self.renderer.render(rows))?;
        context.effects.count_written(rows.len() as u64);
        Ok(())
    }
}

impl Bolt for Results {
    type Entry = Copies;

    fn process(&mut self, batch: Batch, context: &mut Context<Copies>) -> Result<()> {
        if self.mode == Mode::FinalTable {
            context.state.update_each(batch.rows_by_key().iter(), |_, rows, copies| {
                // A change stream may delete a row that it never gave.
                for row in rows {
                    copies.0 = (copies.0 + batch.kind(*row as usize).weight()).max(0);
                }
            });
            return Ok(());
        }
        let row = |row| {
            let change = (self.mode == Mode::Changes).then(|| batch.kind(row).symbol().into());
            change
                .into_iter()
                .chain(batch.columns[..self.shown].iter().map(|column| Value::at(column, row)))
                .collect()
        };
        self.print(&(0..batch.rows).map(row).collect::<Vec<_>>(), context)
    }

    /// At the end, prints the final table in sorted order, and the heading if no row has.
    fn advance(&mut self, context: &mut Context<Copies>) -> Result<()> {
        if context.watermark != Watermark::END {
            return Ok(());
        }
        let mut piece = Vec::new();
        let mut bytes = 0;
        for record in self.take_sorted(context)?.finish()? {
            bytes += piece.push_mut(record?).len();
            if bytes >= PIECE_BYTES {
                self.print_records(&std::mem::take(&mut piece), context)?;
                bytes = 0;
            }
        }
        self.print_records(&piece, context)
    }

    /// A row is its own key, and so may move to any group. The one task has them all, and converts them at once.
    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<Copies>,
    ) -> Result<()> {
        let Some(converter) = converter.rows(0).filter(|_| state.first_group() == Some(group)) else {
            return Ok(());
        };
        let mut rows = Vec::new();
        state.update_all(|row, copies| rows.push((row.to_vec(), std::mem::take(copies))));
        for rows in rows.chunks(CONVERTED_ROWS) {
            let converted = converter.convert_encoded(rows.iter().map(|(row, _)| &row[..]).collect())?;
            for (row, (_, copies)) in converted.iter().zip(rows) {
                state.update(Key::new(row), |all| all.0 += copies.0);
            }
        }
        Ok(())
    }
}
