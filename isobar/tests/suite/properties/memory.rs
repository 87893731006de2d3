//! Tables in memory, and a run of a query over them under the seeded scheduler.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use isobar::connector::Splitting;
use isobar_dataflow::{
    Batch, Bolt, Chunk, Connectors, Context, Operator, OptionError, Preview, Reading, Registry, ResultSpec,
    SinkPlan, SourcePlan, Spout, TableSpec, Wake,
};
use isobar_sql::{PlanOptions, Script};
use isobar_supervisor::simulation::{Simulation, Summary};
use isobar_types::{Type, Value, column};
use rand::prelude::*;

pub use isobar_types::time::SECOND;

pub type Row = Vec<Option<i64>>;

#[derive(Clone)]
pub struct Event {
    pub key: i64,
    /// In seconds.
    pub time: i64,
    pub value: Option<i64>,
}

struct Memory;

impl Connectors for Memory {
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Result<SourcePlan, OptionError> {
        let operator = Operator::new("memory", &(table.options["holds"] == "first", wanted));
        Ok(SourcePlan {
            operator,
            description: String::new(),
            identity: "memory".into(),
            bounded: true,
            backlogged: true,
            exclusive: None,
            splitting: Splitting::None,
        })
    }

    fn sink(&self, _: &TableSpec) -> Result<SinkPlan, OptionError> {
        unimplemented!("the queries are all SELECTs")
    }

    fn results(&self, _: &ResultSpec) -> SinkPlan {
        SinkPlan::stateless(Operator::new("fold", &()), "")
    }
}

struct Chunks {
    unread: VecDeque<Chunk>,
    /// The first batch of each split, which may be asked for after it was read.
    starts: BTreeMap<usize, Batch>,
}

impl Chunks {
    fn new(splits: &[Vec<Event>], wanted: &[usize], random: &mut StdRng) -> Self {
        let mut chunks = VecDeque::new();
        for (split, mut events) in splits.iter().map(Vec::as_slice).enumerate() {
            while !events.is_empty() {
                let batch_events = events.split_off(..random.random_range(1..40).min(events.len())).unwrap();
                let cell = |event: &Event, index: usize| {
                    Value::from([Some(event.key), Some(event.time * SECOND), event.value][index])
                };
                let columns = wanted.iter().map(|index| {
                    column::build(&Type::BigInt, batch_events.iter().map(|event| cell(event, *index)))
                });
                let chunk = Chunk::generated(Batch::new(columns.collect(), batch_events.len()));
                chunks.push_back(Chunk { split, ..chunk });
            }
        }
        let starts = chunks.iter().rev().map(|chunk| (chunk.split, chunk.batch.clone())).collect();
        Self { unread: chunks, starts }
    }
}

impl Spout for Chunks {
    fn preview(&self, first: usize) -> Vec<Preview> {
        let starts = (first..).map_while(|split| self.starts.get(&split).cloned());
        starts.map(|batch| Preview::Start(Box::new(|| Ok(Chunk::generated(batch))))).collect()
    }

    fn read(&mut self, _: usize, _: &Wake) -> isobar_dataflow::Result<Reading> {
        Ok(self.unread.pop_front().map_or(Reading::Ended, |chunk| Reading::Chunk(Box::new(|| Ok(chunk)))))
    }
}

/// Folds a changelog into a table.
struct Fold(Arc<Mutex<BTreeMap<Row, i64>>>);

impl Bolt for Fold {
    type Entry = ();

    fn process(&mut self, batch: Batch, _: &mut Context<()>) -> isobar_dataflow::Result<()> {
        let mut table = self.0.lock().unwrap();
        for row in 0..batch.rows {
            let copies = table
                .entry(batch.columns.iter().map(|column| Value::at(column, row).integer()).collect())
                .or_default();
            *copies += batch.kind(row).weight();
            assert!(*copies >= 0, "a retraction overtook its row");
        }
        Ok(())
    }
}

/// The query reads `events`: the union of a table with the first split and a table with the others.
pub fn simulate(query: &str, splits: &[Vec<Event>], delay: i64, seed: u64) -> (Vec<Row>, Summary) {
    let table = |name| {
        let columns = format!(
            "k BIGINT, ts TIMESTAMP(3), v BIGINT, WATERMARK FOR ts AS ts - INTERVAL '{delay}' SECOND"
        );
        // Half the runs let the two tables drift apart.
        let drift =
            if seed.is_multiple_of(2) { ", 'scan.watermark.alignment.max-drift' = '100 d'" } else { "" };
        format!("CREATE TABLE {name} ({columns}) WITH ('holds' = '{name}'{drift});")
    };
    let view = "CREATE VIEW events AS SELECT * FROM `first` UNION ALL SELECT * FROM others;";
    let script = Script::parse(&[&table("first"), &table("others"), view, query].concat());
    let topology = script.plan(&PlanOptions::default(), &Memory).unwrap().topology;

    let mut registry = Registry::default();
    let result = Arc::<Mutex<BTreeMap<Row, i64>>>::default();
    let splits = splits.to_vec();
    let for_sink = result.clone();
    isobar_relational::register(&mut registry);
    registry.add_bolt("fold", move |()| Ok(Fold(for_sink.clone())));
    registry.add_spout("memory", move |(first, wanted): (bool, Vec<usize>)| {
        Ok(Chunks::new(
            if first { &splits[..1] } else { &splits[1..] },
            &wanted,
            &mut StdRng::seed_from_u64(seed),
        ))
    });
    let summary = Simulation::run(topology, registry.into(), seed)
        .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let rows =
        result.lock().unwrap().iter().flat_map(|(row, copies)| vec![row.clone(); *copies as usize]).collect();
    (rows, summary)
}
