//! A sink that prints each change in Flink's form: `+I[JFK, 3]`.

use std::io;

use isobar_dataflow::{Batch, Bolt, Commit, Context, Operator, Registry, Result, SinkPlan, TableSpec};
use isobar_security::Sandbox;
use isobar_types::option_type::{BOOLEAN, TEXT};
use isobar_types::{Type, Value, text};
use serde::{Deserialize, Serialize};

use crate::{Connector, OptionSpec, Options, PlanSink, Planned, console, option};

const KIND: &str = "print";

crate::options! {
    fn all_options;
    /// Starts each line with this text and `> `.
    IDENTIFIER: String = option("print-identifier", TEXT);
    /// Prints to standard error.
    STANDARD_ERROR: bool = option("standard-error", BOOLEAN).default("false");
}

/// `print`.
pub struct PrintConnector;

impl Connector for PrintConnector {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        all_options()
    }

    fn register(&self, registry: &mut Registry, _: Option<&Sandbox>) {
        registry.add_bolt(KIND, Ok::<Print, _>);
    }

    fn sink(&self) -> Option<PlanSink> {
        Some(plan)
    }
}

fn plan(table: &TableSpec, options: &mut Options) -> Planned<SinkPlan> {
    let print = Print {
        types: table.columns.iter().map(|column| column.kind.clone()).collect(),
        prefix: options.get(&IDENTIFIER)?.map(|name| format!("{name}> ")).unwrap_or_default(),
        to_standard_error: options.value(&STANDARD_ERROR)?,
    };
    Ok(SinkPlan::stateless(Operator::new(KIND, &print), "print"))
}

/// The bolt, which is its own parameters.
#[derive(Serialize, Deserialize)]
pub struct Print {
    types: Vec<Type>,
    prefix: String,
    to_standard_error: bool,
}

impl Bolt for Print {
    type Entry = ();

    fn process(&mut self, batch: Batch, context: &mut Context<()>) -> Result<()> {
        let mut lines = String::new();
        for row in 0..batch.rows {
            lines.extend([&self.prefix, batch.kind(row).symbol(), "["]);
            for (at, (kind, column)) in self.types.iter().zip(&batch.columns).enumerate() {
                lines += if at > 0 { ", " } else { "" };
                match Value::at(column, row) {
                    Value::Null => lines += "null",
                    value => text::write_result(kind, &value, &mut lines),
                }
            }
            lines += "]\n";
        }
        if self.to_standard_error {
            console::write(io::stderr().lock(), &lines)?;
        } else {
            console::write(io::stdout().lock(), &lines)?;
        }
        context.effects.count_written(batch.rows as u64);
        Ok(())
    }
}
