//! A spout that makes rows up, with the options of Flink's `datagen`. Each column has a `generator`.

mod generator;
mod options;

use std::sync::Arc;

use crate::numbers::Numbers;
use isobar_dataflow::Resumed;
use isobar_dataflow::SavedSplits;
use isobar_dataflow::Share;
use isobar_dataflow::Splitting;
use isobar_dataflow::Unread;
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

    fn own_rate(&self, source: &Operator) -> Option<f64> {
        let datagen: Datagen =
            serde_json::from_str(&source.parameters).ok().filter(|_| source.kind == KIND)?;
        Some(datagen.rate as f64)
    }
}

fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let rate = options.value(&options::ROWS_PER_SECOND)?;
    let generator = |column: &Field| Generator::new(&column.kind, &column.name, options);
    let generators = table.columns.iter().map(generator).collect::<Planned<Vec<_>>>()?;
    let lengths = generators.iter().filter_map(Generator::length);
    let rows = lengths.chain(options.get(&options::ROWS)?).min();
    let datagen = Datagen {
        columns: wanted.iter().map(|at| generators[*at].clone()).collect(),
        rate,
        rows,
        numbers: Numbers::default(),
    };
    Ok(SourcePlan {
        operator: Operator::new(KIND, &datagen),
        description: format!("generate {rate} rows a second"),
        identity: KIND.into(),
        bounded: rows.is_some(),
        backlogged: false,
        exclusive: None,
        splitting: Splitting::Ranges,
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
    #[serde(skip)]
    numbers: Numbers,
}

impl Spout for Datagen {
    fn read(&mut self, rows: usize, _: &Wake) -> Result<Reading> {
        let numbers = self.numbers.take(rows, self.rows.unwrap_or(u64::MAX));
        if numbers.is_empty() {
            return Ok(Reading::Ended);
        }
        let own = self.numbers.clone();
        let columns = self.columns.clone();
        let now = time::now();
        Ok(Reading::Chunk(Box::new(move || {
            let random = &mut SmallRng::from_rng(&mut rand::rng());
            let column = |generator: &Generator| generator.column(numbers.clone(), now, random);
            let batch = Batch::new(columns.iter().map(column).collect(), numbers.clone().count());
            let replay = move |released| (Bookmark::new(&own.made(numbers.start + released)), 0);
            Ok(Chunk { replay: Some(Box::new(replay)), ..Chunk::generated(batch) })
        })))
    }

    /// Sequences go on exactly. Random values are drawn anew, and no committed output had the old ones.
    fn resume(&mut self, share: &Share, saved: &SavedSplits) -> Result<Resumed> {
        self.numbers =
            Numbers::resume(share, saved.open.iter().map(Bookmark::read).collect::<Result<Vec<_>>>()?);
        Ok(Resumed::as_one_split(Bookmark::new(&self.numbers.made_so_far()), saved))
    }

    fn unread(&self) -> Option<Vec<Unread>> {
        Some(self.numbers.unread(self.rows))
    }

    fn pace(&self) -> Option<Pace> {
        Some(Pace::steady(self.rate as f64))
    }
}
