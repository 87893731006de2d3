//! The sink of a `SELECT`: prints rows as they come, or folds a changelog and prints its final table.

mod render;

use std::io;

use isobar_dataflow::{
    Batch, Bolt, Context, Field, Grouping, Operator, Result, ResultSpec, SinkPlan, SortKey, Type, Value,
    Watermark, decode_key,
};
use isobar_operator_state::Stored;
use serde::{Deserialize, Serialize};

use crate::console;
use render::Renderer;
pub use render::{printable, table};

pub const KIND: &str = "results";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum ResultFormat {
    #[default]
    Table,
    Csv,
    JsonLines,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ResultStyle {
    pub format: ResultFormat,
    /// Print every change, even where the final table could be printed.
    pub changelog: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Mode {
    Rows,
    Changes,
    FinalTable,
}

#[derive(Serialize, Deserialize)]
pub struct Parameters {
    columns: Vec<Field>,
    hidden: usize,
    order: Vec<SortKey>,
    format: ResultFormat,
    mode: Mode,
}

pub fn plan(style: ResultStyle, result: &ResultSpec) -> SinkPlan {
    let ResultSpec { columns, hidden, order, updating, bounded } = result.clone();
    let (mode, description, grouping) = match (updating || !order.is_empty(), bounded) {
        _ if style.changelog => (Mode::Changes, "print each change", Grouping::Global),
        (true, false) => (Mode::Changes, "print each change", Grouping::Global),
        (true, true) => {
            (Mode::FinalTable, "print the final table", Grouping::Fields((0..columns.len()).collect()))
        }
        (false, _) => (Mode::Rows, "print each row", Grouping::Global),
    };
    let parameters = Parameters { columns, hidden, order, format: style.format, mode };
    let identity = (mode == Mode::FinalTable).then(|| "the final table".into());
    SinkPlan { grouping, identity, ..SinkPlan::stateless(Operator::new(KIND, &parameters), description) }
}

pub struct Results {
    types: Vec<Type>,
    shown: usize,
    order: Vec<SortKey>,
    mode: Mode,
    renderer: Renderer,
}

/// How often a row, which is its own key, is in the table.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Copies(i64);

impl Stored for Copies {
    fn is_vacant(&self) -> bool {
        self.0 == 0
    }

    fn heap_bytes(&self) -> usize {
        0
    }

    fn timer(&self) -> Option<i64> {
        (self.0 != 0).then_some(Watermark::END.0)
    }
}

impl Results {
    pub fn new(Parameters { mut columns, hidden, order, format, mode }: Parameters) -> Self {
        let types = columns.iter().map(|column| column.kind.clone()).collect();
        let shown = columns.len() - hidden;
        columns.truncate(shown);
        if mode == Mode::Changes {
            columns.insert(0, Field::new("_op", Type::String));
        }
        Self { types, shown, order, mode, renderer: Renderer::new(format, columns) }
    }

    fn print(&mut self, rows: &[Vec<Value>], context: &mut Context<Copies>) -> Result<()> {
        console::write(io::stdout().lock(), &self.renderer.render(rows))?;
        context.effects.written_rows += rows.len() as u64;
        Ok(())
    }
}

impl Bolt for Results {
    type Entry = Copies;

    fn process(&mut self, batch: Batch, context: &mut Context<Copies>) -> Result<()> {
        if self.mode == Mode::FinalTable {
            for (key, rows) in batch.rows_by_key().iter() {
                let change: i64 = rows.iter().map(|row| batch.kind(*row as usize).weight()).sum();
                context.state.update(key, |copies| copies.0 += change);
            }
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
        let mut rows = Vec::new();
        context.state.fire(Watermark::END.0, |key, copies| {
            let count =
                usize::try_from(std::mem::take(copies).0).expect("invariant: a retraction matches a row");
            rows.extend(std::iter::repeat_n(
                decode_key(&self.types, key).map(Value::into_owned).collect::<Vec<_>>(),
                count,
            ));
        });
        rows.sort_unstable();
        rows.sort_by_cached_key(|row| {
            let mut bytes = Vec::new();
            self.order.iter().for_each(|key| key.write(&row[key.column], &mut bytes));
            bytes
        });
        rows.iter_mut().for_each(|row| row.truncate(self.shown));
        self.print(&rows, context)
    }
}
