//! Sources that give a test's rows, and sinks that keep what they get.
//!
//! Each table is still planned by its own connector, so a test refuses what a job would, and gets the same changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use isobar_connectors::{Catalog, table_error};
use isobar_dataflow::{
    Batch, Bolt, Changes, Chunk, Connectors, Context, InferredColumns, Operator, OptionError, Reading,
    Registry, ResultSpec, Role, RowKind, SinkPlan, SourcePlan, Splitting, Spout, TableSpec, Topology, Trace,
    Wake,
};
use isobar_types::{Field, Value, column};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::rows::{self, Row, WrittenRow};
use crate::failure::Failure;

const SOURCE: &str = "test-rows";
const SINK: &str = "test-sink";
/// What a test calls the result of a `SELECT`.
const RESULTS: &str = "results";

/// What the planner and the tasks share.
type ByTable<T> = Arc<Mutex<BTreeMap<String, T>>>;

/// All that one table has been sent.
#[derive(Clone, Default)]
pub struct Sink {
    pub columns: Vec<Field>,
    /// The positions of the primary key, if a row replaces the one that had it.
    pub key: Option<Vec<usize>>,
    pub changes: Vec<Row>,
}

/// The connectors of one test.
pub struct StandIns<'a> {
    input: &'a BTreeMap<String, Vec<WrittenRow>>,
    real: Catalog,
    /// The columns and the rows of each.
    sources: ByTable<(Vec<Field>, Vec<Row>)>,
    sinks: ByTable<Sink>,
}

/// Of a source.
#[derive(Serialize, Deserialize)]
struct Parameters {
    table: String,
    wanted: Vec<usize>,
    ends: bool,
}

impl<'a> StandIns<'a> {
    pub fn new(input: &'a BTreeMap<String, Vec<WrittenRow>>) -> Self {
        Self { input, real: Catalog::default(), sources: Arc::default(), sinks: Arc::default() }
    }

    /// Unless the input `ends`, leaves open each source that has a watermark. Returns how many rows all will give.
    pub fn finish(&self, topology: &mut Topology, ends: bool) -> Result<u64, Failure> {
        let sources = self.sources.lock();
        if let Some(unread) = self.input.keys().find(|name| !sources.contains_key(*name)) {
            let names = Vec::from_iter(sources.keys().map(String::as_str)).join(", ");
            return Err(Failure::Refused(format!(
                "input has rows for `{unread}`, and the script reads only {names}"
            )));
        }
        let mut rows = 0;
        for source in topology.components.iter_mut().filter(|component| component.operator.kind == SOURCE) {
            let mut parameters: Parameters = source.operator.parse()?;
            if let Role::Spout { event_time: Some(event_time) } = &mut source.role {
                event_time.alignment = None;
                event_time.idle_timeout = None;
                parameters.ends = ends;
            }
            rows += sources[&parameters.table].1.len() as u64;
            source.operator = Operator::new(SOURCE, &parameters);
        }
        Ok(rows)
    }

    pub fn register(&self, registry: &mut Registry) {
        let sources = self.sources.clone();
        registry.add_spout(SOURCE, move |parameters: Parameters| {
            let (columns, rows) = sources.lock()[&parameters.table].clone();
            Ok(Source { parameters, columns, rows: rows.into_iter().enumerate() })
        });
        let sinks = self.sinks.clone();
        registry.add_bolt(SINK, move |table| Ok(Recorder { table, sinks: sinks.clone() }));
    }

    pub fn into_sinks(self) -> BTreeMap<String, Sink> {
        self.sinks.lock().clone()
    }

    fn recorder(&self, table: &str, sink: Sink) -> SinkPlan {
        self.sinks.lock().insert(table.to_owned(), sink);
        SinkPlan::stateless(Operator::new(SINK, &table), "keep the rows")
    }
}

impl Connectors for StandIns<'_> {
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Result<SourcePlan, OptionError> {
        let real = self.real.source(table, wanted)?;
        let name = &table.name;
        let written = self.input.get(name).map_or(&[][..], Vec::as_slice);
        let rows = rows::read(&table.columns, written)
            .map_err(|why| table_error(format!("input for `{name}`, {why}")))?;
        if self.changes(table) == Changes::Appends && rows.iter().any(|row| row.kind != RowKind::Insert) {
            return Err(table_error(format!(
                "input for `{name}` has an `_op`, and this table's rows are only added"
            )));
        }
        self.sources.lock().insert(name.clone(), (table.columns.clone(), rows));
        let parameters = Parameters { table: name.clone(), wanted: wanted.to_vec(), ends: true };
        Ok(SourcePlan {
            operator: Operator::new(SOURCE, &parameters),
            splitting: Splitting::None,
            exclusive: None,
            ..real
        })
    }

    fn sink(&self, table: &TableSpec) -> Result<SinkPlan, OptionError> {
        let SinkPlan { append_only, upserts, overwrites, .. } = self.real.sink(table)?;
        let sink = Sink {
            columns: table.columns.clone(),
            key: upserts.then(|| table.key.clone()),
            changes: Vec::new(),
        };
        Ok(SinkPlan { append_only, upserts, overwrites, ..self.recorder(&table.name, sink) })
    }

    fn infer(&self, table: &TableSpec) -> Result<Option<InferredColumns>, OptionError> {
        self.real.infer(table)
    }

    fn changes(&self, table: &TableSpec) -> Changes {
        self.real.changes(table)
    }

    fn results(&self, result: &ResultSpec) -> SinkPlan {
        let columns = result.columns[..result.columns.len() - result.hidden].to_vec();
        self.recorder(RESULTS, Sink { columns, ..Sink::default() })
    }
}

/// Gives one row at a time.
struct Source {
    parameters: Parameters,
    columns: Vec<Field>,
    rows: std::iter::Enumerate<std::vec::IntoIter<Row>>,
}

impl Spout for Source {
    fn read(&mut self, _: usize, _: &Wake) -> isobar_dataflow::Result<Reading> {
        let Some((at, row)) = self.rows.next() else {
            return Ok(if self.parameters.ends { Reading::Ended } else { Reading::Waiting });
        };
        let column = |at: &usize| column::repeat(&self.columns[*at].kind, &row.values[*at], 1);
        let kinds = (row.kind != RowKind::Insert).then(|| vec![row.kind]);
        let batch = Batch { kinds, ..Batch::new(self.parameters.wanted.iter().map(column).collect(), 1) };
        let position = format!("input for `{}`, row {}", self.parameters.table, at + 1);
        Ok(Reading::Chunk(Box::new(move || {
            let chunk = Chunk::generated(batch);
            let locate = move |row| Trace { position: position.as_str().into(), ..(chunk.locate)(row) };
            Ok(Chunk { locate: Box::new(locate), ..chunk })
        })))
    }
}

struct Recorder {
    table: String,
    sinks: ByTable<Sink>,
}

impl Bolt for Recorder {
    type Entry = ();

    fn process(&mut self, batch: Batch, _: &mut Context<()>) -> isobar_dataflow::Result<()> {
        let mut sinks = self.sinks.lock();
        let Sink { columns, changes, .. } = sinks.entry(self.table.clone()).or_default();
        for row in 0..batch.rows {
            let value = |(field, column): (&Field, &ArrayRef)| {
                rows::in_order(&field.kind, Value::at(column, row).into_owned())
            };
            changes.push(Row {
                kind: batch.kind(row),
                values: columns.iter().zip(&batch.columns).map(value).collect(),
            });
        }
        Ok(())
    }
}
