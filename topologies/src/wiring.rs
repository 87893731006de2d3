//! What a running component knows of the topology round it. It is part of the component's parameters.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use isobar_dataflow::{AccuracyValue, Batch, Error};
use isobar_types::{Field, Type, Value, column};
use serde::{Deserialize, Serialize};

use crate::error::{ComponentError, MissingField};
use crate::fields;

/// Storm's name for the stream of a row that names none.
pub const DEFAULT_STREAM: &str = "default";

/// An operator's parameters: the component's own, and its place in the topology.
#[derive(Serialize, Deserialize)]
pub struct Wired<P> {
    pub properties: P,
    pub wiring: Wiring,
}

/// One component's inputs and outputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wiring {
    pub id: String,
    pub sources: Vec<Source>,
    pub streams: Vec<Stream>,
    /// The types of the fields that its inputs are grouped by.
    pub key: Vec<Type>,
    /// Whether all its rows come by global groupings, and so share one key.
    pub global: bool,
    /// Storm's numbers for each component's tasks, from 1.
    pub tasks: BTreeMap<String, Range<i64>>,
    /// Is set when a bolt's task opens it.
    #[serde(skip)]
    pub accuracy_value: OnceLock<AccuracyValue>,
}

/// One of a bolt's inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub component: String,
    pub stream: String,
    /// With the types that the bolt reads them as.
    pub fields: Vec<Field>,
    /// The positions of those that arrive as JSON, and are read as another type.
    pub converted: Vec<usize>,
}

/// One of a component's outputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stream {
    pub name: String,
    pub fields: Vec<Field>,
    /// Whether its readers take it by direct groupings.
    pub direct: bool,
    /// Whether equal rows are sent as one, with their count in a last column.
    pub merged: bool,
    pub readers: Vec<Reader>,
}

/// A bolt that takes a stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reader {
    pub tasks: Range<i64>,
    /// How many of its tasks ack each row. It is 0 for a component that checkpoints make safe.
    pub acks: u64,
}

/// What must happen before an emitted row counts as processed.
#[derive(Clone, Copy, Default)]
pub struct AckRequirement {
    /// How many acks it will get.
    pub acks: u64,
    /// Whether it goes to a reader that does not ack, so that a checkpoint must cover it.
    pub needs_commit: bool,
}

impl Wiring {
    /// The job's error, with the component's name.
    pub fn failure(&self, why: impl fmt::Display) -> Error {
        Error::Failed(format!("{} has failed: {why}", self.id))
    }

    /// Storm's number for a component's nth executor. Those that it grew get numbers past all declared ones.
    pub fn task_id(&self, component: &str, nth: usize) -> i64 {
        let own = &self.tasks[component];
        let nth = nth as i64;
        let declared = self.tasks.values().map(|tasks| tasks.end - 1).max().unwrap_or(0);
        own.start + if own.contains(&(own.start + nth)) { nth } else { nth * declared }
    }

    /// Whether nothing reads it, so that it counts as the job's sink.
    pub fn is_last(&self) -> bool {
        self.streams.iter().all(|stream| stream.readers.is_empty())
    }

    /// The position of a stream, if a row can be emitted on it with this task named or with none.
    #[inline]
    pub fn route(&self, name: &str, task: Option<i64>) -> Result<usize, ComponentError> {
        let at = self.streams.iter().position(|stream| stream.name == name).ok_or_else(|| {
            let known = fields::list(self.streams.iter().map(|stream| &stream.name));
            format!("it emitted on the stream `{name}`, which it does not declare; it declares {known}")
        })?;
        let Stream { direct, readers, .. } = &self.streams[at];
        let takes = |task| *direct && readers.iter().any(|reader| reader.tasks.contains(&task));
        match task {
            None if *direct => {
                Err(format!("it named no task for a row on the direct stream `{name}`").into())
            }
            Some(task) if !readers.is_empty() && !takes(task) => Err(format!(
                "it emitted to task {task}, which does not take the stream `{name}` by a direct grouping"
            )
            .into()),
            _ => Ok(at),
        }
    }

    /// The input that a batch came by, once its fields have the types that the bolt reads.
    pub fn admit(&self, batch: &mut Batch) -> Result<&Source, Error> {
        let source = &self.sources[batch.origin.input];
        for &at in &source.converted {
            let field = &source.fields[at];
            let json = column::texts(&batch.columns[at]);
            let values: Result<Vec<Value>, _> =
                json.iter().map(|text| fields::from_json(field, text.unwrap_or("null"))).collect();
            let values = values.map_err(|why| self.failure(format!("from {}, {why}", source.component)))?;
            batch.columns[at] = column::build(&field.kind, values.iter());
        }
        Ok(source)
    }
}

impl Source {
    #[inline]
    pub fn position(&self, field: &str) -> Result<usize, MissingField> {
        self.fields.iter().position(|known| known.name == field).ok_or_else(|| self.missing(field))
    }

    #[cold]
    fn missing(&self, field: &str) -> MissingField {
        MissingField {
            component: self.component.clone(),
            field: field.to_owned(),
            known: fields::names(&self.fields),
        }
    }
}

impl Stream {
    /// For a row that is emitted to `task`, or to none.
    pub fn ack_requirement(&self, task: Option<i64>) -> AckRequirement {
        let mut requirement = AckRequirement::default();
        for reader in &self.readers {
            if task.is_none_or(|task| reader.tasks.contains(&task)) {
                requirement.acks += reader.acks;
                requirement.needs_commit |= reader.acks == 0;
            }
        }
        requirement
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let fields = fields::list(self.fields.iter().map(fields::spell));
        write!(out, "the stream `{}`, whose fields are {fields}", self.name)
    }
}
