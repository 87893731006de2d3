//! A connector of this program's own: a table that counts down to 1.

use isobar::connector::Splitting;
use isobar::connector::{
    Batch, Bookmark, Chunk, Connector, Operator, OptionSpec, Options, PlanSource, Planned, Reading, Registry,
    Result, Sandbox, SourcePlan, Spout, TableSpec, Type, Value, Wake, column, option, option_type, options,
    table_error,
};
use serde::{Deserialize, Serialize};

const NAME: &str = "countdown";

options! {
    fn all_options;
    /// The first number.
    FROM: u32 = option("from", option_type::count()).default("10");
}

/// The connector that `'connector' = 'countdown'` names.
pub struct Countdown;

impl Connector for Countdown {
    fn name(&self) -> &'static str {
        NAME
    }

    fn options(&self) -> Vec<OptionSpec> {
        all_options()
    }

    fn register(&self, registry: &mut Registry, _: Option<&Sandbox>) {
        registry.add_spout(NAME, Ok::<Counter, _>);
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan)
    }
}

fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    if table.columns.iter().any(|column| column.kind != Type::BigInt) {
        return Err(table_error("a countdown's columns must be BIGINT"));
    }
    let from = options.value(&FROM)?;
    Ok(SourcePlan {
        operator: Operator::new(NAME, &Counter { next: from.into(), columns: wanted.len() }),
        description: format!("count down from {from}"),
        // A resumed job keeps its position only if this is the same.
        identity: format!("the countdown from {from}").into(),
        bounded: true,
        backlogged: false,
        exclusive: None,
        splitting: Splitting::None,
    })
}

/// The operator's parameters are the spout itself.
#[derive(Serialize, Deserialize)]
struct Counter {
    next: i64,
    /// How many columns the query reads, which may be none.
    columns: usize,
}

impl Spout for Counter {
    fn read(&mut self, rows: usize, _: &Wake) -> Result<Reading> {
        let first = self.next;
        let rows = rows.min(first as usize);
        if rows == 0 {
            return Ok(Reading::Ended);
        }
        self.next -= rows as i64;
        let numbers = column::build(&Type::BigInt, (0..rows as i64).map(|row| Value::Integer(first - row)));
        let batch = Batch::new(vec![numbers; self.columns], rows);
        // After a crash, `seek` gets the start of the last chunk, and isobar passes the rows that were already out.
        Ok(Reading::Chunk(Box::new(move || Ok(Chunk::generated(batch).starting_at(&first)))))
    }

    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        self.next = bookmark.read()?;
        Ok(())
    }
}
