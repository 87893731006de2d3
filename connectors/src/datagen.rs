//! A spout that makes rows up, with the options of Flink's `datagen`. Each column has a `generator`.

mod generator;
mod options;

use std::sync::Arc;

use isobar_dataflow::{
    Batch, Bookmark, Chunk, Operator, Pace, Reading, Registry, Result, SourcePlan, Spout, TableSpec, Wake,
};
use isobar_security::Sandbox;
use isobar_types::{Field, time};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Connector, OptionSpec, Options, PlanSource, Planned};
use generator::Generator;

const KIND: &str = "datagen";

/// `datagen`.
pub struct DatagenConnector;

impl Connector for DatagenConnector {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        options::all()
    }

    fn register(&self, registry: &mut Registry, _: Option<&Sandbox>) {
        registry.add_spout(KIND, Ok::<Datagen, _>);
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan)
    }
}

fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let rate = options.value(&options::ROWS_PER_SECOND)?;
    let generator = |column: &Field| Generator::new(&column.kind, &column.name, options);
    let generators = table.columns.iter().map(generator).collect::<Planned<Vec<_>>>()?;
    let lengths = generators.iter().filter_map(Generator::length);
    let rows = lengths.chain(options.get(&options::ROWS)?).min();
    let datagen =
        Datagen { columns: wanted.iter().map(|at| generators[*at].clone()).collect(), rate, rows, made: 0 };
    Ok(SourcePlan {
        operator: Operator::new(KIND, &datagen),
        description: format!("generate {rate} rows a second"),
        identity: KIND.into(),
        bounded: rows.is_some(),
        backlogged: false,
        exclusive: None,
    })
}

/// The spout, which is its own parameters.
#[derive(Serialize, Deserialize)]
pub struct Datagen {
    columns: Arc<[Generator]>,
    /// Rows a second.
    rate: u64,
    /// It ends after this many, which is also where its shortest sequence ends.
    rows: Option<u64>,
    made: u64,
}

impl Spout for Datagen {
    fn read(&mut self, rows: usize, _: &Wake) -> Result<Reading> {
        let numbers = self.made..(self.made + rows as u64).min(self.rows.unwrap_or(u64::MAX));
        if numbers.is_empty() {
            return Ok(Reading::Ended);
        }
        self.made = numbers.end;
        let columns = self.columns.clone();
        let now = time::now();
        Ok(Reading::Chunk(Box::new(move || {
            let random = &mut SmallRng::from_rng(&mut rand::rng());
            let column = |generator: &Generator| generator.column(numbers.clone(), now, random);
            let batch = Batch::new(columns.iter().map(column).collect(), numbers.clone().count());
            Ok(Chunk::generated(batch).starting_at(&numbers.start))
        })))
    }

    /// Sequences go on exactly. Random values are drawn anew, and no committed output had the old ones.
    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        self.made = bookmark.read()?;
        Ok(())
    }

    fn pace(&self) -> Option<Pace> {
        Some(Pace::steady(self.rate as f64))
    }
}
