//! The demo's one table: the built-in flights over and over, each time ten days later.

use isobar_connectors::Catalog;
use isobar_dataflow::{
    Batch, Chunk, Connectors, Operator, OptionError, Reading, Registry, ResultSpec, SinkPlan, SourcePlan,
    Spout, TableSpec, Wake,
};
use isobar_datasets::{FLIGHTS_CSV, FLIGHTS_DAYS};
use isobar_types::time::DAY;
use isobar_types::{Field, Type, Value, column, text};

const KIND: &str = "demo-flights";

pub fn register(registry: &mut Registry) {
    registry.add_spout(KIND, |(columns, rows): (Vec<Field>, u64)| {
        Ok(Flights { once: load(&columns), columns, rows, rounds: 0 })
    });
}

pub struct Replay {
    rows: u64,
    prints: bool,
}

impl Replay {
    pub fn new(rows: u64, prints: bool) -> Self {
        Self { rows, prints }
    }
}

impl Connectors for Replay {
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Result<SourcePlan, OptionError> {
        let columns: Vec<_> = wanted.iter().map(|at| &table.columns[*at]).collect();
        let (operator, description) =
            (Operator::new(KIND, &(columns, self.rows)), "replay the built-in flights".into());
        Ok(SourcePlan {
            operator,
            description,
            identity: KIND.into(),
            bounded: true,
            backlogged: false,
            exclusive: None,
        })
    }

    fn sink(&self, table: &TableSpec) -> Result<SinkPlan, OptionError> {
        Catalog::default().sink(table)
    }

    fn results(&self, result: &ResultSpec) -> SinkPlan {
        let discard = TableSpec {
            columns: result.columns.clone(),
            options: [("connector".into(), "blackhole".into())].into(),
            ..TableSpec::default()
        };
        let discarding = self.sink(&discard).ok().filter(|_| !self.prints);
        discarding.unwrap_or_else(|| Catalog::default().results(result))
    }
}

fn load(columns: &[Field]) -> Batch {
    let lines: Vec<Vec<_>> = FLIGHTS_CSV.lines().map(|line| line.split(',').collect()).collect();
    let column = |Field { name, kind }: &Field| {
        let at = lines[0]
            .iter()
            .position(|field| field == name)
            .expect("invariant: the demo's columns are in its data");
        column::build(kind, lines[1..].iter().map(|line| Value::from(text::parse(kind, line[at]))))
    };
    Batch::new(columns.iter().map(column).collect(), lines.len() - 1)
}

struct Flights {
    columns: Vec<Field>,
    once: Batch,
    /// How many are still to give.
    rows: u64,
    rounds: i64,
}

impl Spout for Flights {
    fn read(&mut self, _: usize, _: &Wake) -> isobar_dataflow::Result<Reading> {
        let mut batch = self.once.slice(0, self.once.rows.min(self.rows as usize));
        if batch.rows == 0 {
            return Ok(Reading::Ended);
        }
        for (field, times) in self
            .columns
            .iter()
            .zip(&mut batch.columns)
            .filter(|(it, _)| matches!(it.kind, Type::Timestamp(_)))
        {
            let later =
                |time: Option<i64>| Value::from(time.map(|time| time + self.rounds * FLIGHTS_DAYS * DAY));
            *times = column::build(&field.kind, column::integers(times).iter().map(later));
        }
        (self.rows, self.rounds) = (self.rows - batch.rows as u64, self.rounds + 1);
        Ok(Reading::Chunk(Box::new(|| Ok(Chunk::generated(batch)))))
    }
}
