//! The demo's one table: the built-in flights over and over, each time ten days later.

use isobar_connectors::Catalog;
use isobar_dataflow::Splitting;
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
        Ok(Flights { one_round: load(&columns), columns, rows, rounds: 0 })
    });
}

/// Connectors whose every source is the replay.
pub struct Replay {
    /// How many rows it gives in all.
    pub rows: u64,
    /// Whether the result is printed, and not discarded.
    pub prints: bool,
}

impl Connectors for Replay {
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Result<SourcePlan, OptionError> {
        let columns: Vec<_> = wanted.iter().map(|at| &table.columns[*at]).collect();
        let operator = Operator::new(KIND, &(columns, self.rows));
        let description = "replay the built-in flights".into();
        Ok(SourcePlan {
            operator,
            description,
            identity: KIND.into(),
            bounded: true,
            backlogged: false,
            exclusive: None,
            splitting: Splitting::None,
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
    one_round: Batch,
    /// How many are still to give.
    rows: u64,
    rounds: i64,
}

impl Spout for Flights {
    fn read(&mut self, _: usize, _: &Wake) -> isobar_dataflow::Result<Reading> {
        let mut batch = self.one_round.slice(0, self.one_round.rows.min(self.rows as usize));
        if batch.rows == 0 {
            return Ok(Reading::Ended);
        }
        let columns = self.columns.iter().zip(&mut batch.columns);
        for (field, times) in columns.filter(|(field, _)| matches!(field.kind, Type::Timestamp(_))) {
            let later =
                |time: Option<i64>| Value::from(time.map(|time| time + self.rounds * FLIGHTS_DAYS * DAY));
            *times = column::build(&field.kind, column::integers(times).iter().map(later));
        }
        self.rows -= batch.rows as u64;
        self.rounds += 1;
        Ok(Reading::Chunk(Box::new(|| Ok(Chunk::generated(batch)))))
    }
}
