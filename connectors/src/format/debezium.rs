//! Debezium's envelope, and `debezium-json`. Each record tells of a change to a database, with the row `before` and
//! `after` it.

#[cfg(test)]
mod tests;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::interleave;
use isobar_dataflow::{Batch, Changes, Result, RowKind, TableSpec};
use isobar_types::option_type::BOOLEAN;
use isobar_types::{Field, Type, Value, column, unavailable};
use serde::{Deserialize, Serialize};

use super::cells::Records;
use super::times::NANOS_PER_MILLI;
use super::{Format, Plan, Syntax, TextFormat, json};
use crate::{OptionSpec, Options, Planned, option, table_error};

pub const NAME: &str = "debezium-json";

/// The positions of the envelope's columns.
const BEFORE: usize = 0;
const AFTER: usize = 1;
const OPERATION: usize = 2;
const INGESTED: usize = 3;
const SOURCE: usize = 4;

/// The metadata that is in `source`, with its name there.
const OF_SOURCE: [(&str, &str); 4] = [
    ("source.timestamp", "ts_ms"),
    ("source.database", "db"),
    ("source.schema", "schema"),
    ("source.table", "table"),
];
const INGESTION: &str = "ingestion-timestamp";

/// How a table's columns are found in Debezium's records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    /// Of the row inside.
    pub fields: Vec<Field>,
    wanted: Vec<(Origin, Type)>,
    /// Whether it is itself the `payload` of a record that has its `schema` too.
    is_wrapped: bool,
    /// With a primary key, an update needs no `before`.
    upserts: bool,
    /// The positions of that key among the fields.
    #[serde(default)]
    key: Vec<usize>,
    /// The same for the fields that computed columns read, which they do before any earlier row could complete them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    computed_from: Vec<usize>,
}

/// Where a wanted column is: among the row's fields, in `ts_ms`, or among the fields of `source`.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Origin {
    Row(usize),
    Ingestion,
    Source(usize),
}

/// The rows that an operation gives: for each, whether it is [`BEFORE`] or [`AFTER`], and its kind.
type RowChanges = &'static [(usize, RowKind)];

/// Why a record is no change that can be applied.
#[derive(Debug, thiserror::Error)]
enum ChangeError {
    #[error("the `op` '{0:.20}' is none of c, r, u and d")]
    UnknownOperation(String),
    #[error(
        "the record has no `op`; if it is JSON with {} `payload`, set 'debezium-json.schema-include' = '{}'",
        if *.is_wrapped { "no" } else { "a" },
        !*.is_wrapped
    )]
    NoOperation { is_wrapped: bool },
    #[error(
        "the change lacks its `before` or `after` row; declare the table's PRIMARY KEY, or in PostgreSQL set \
         REPLICA IDENTITY FULL"
    )]
    MissingRow,
    /// Debezium has left this column's value out.
    #[error("{}", unavailable::explain(&format!("`{}`", .0)))]
    Unavailable(String),
}

crate::options! {
    fn own_options;
    /// Each message has the change in `payload`, beside its schema.
    SCHEMA_INCLUDED: bool = option("debezium-json.schema-include", BOOLEAN).default("false");
}

/// `debezium-json`.
pub struct DebeziumJson;

impl Format for DebeziumJson {
    fn name(&self) -> &'static str {
        NAME
    }

    fn options(&self) -> Vec<OptionSpec> {
        [own_options(), json::shared_options()].concat()
    }

    fn text(&self) -> Option<Plan<TextFormat>> {
        Some(|table, wanted, options| {
            let syntax = Syntax::Json(json::Dialect::plan(options)?);
            let is_wrapped = options.value(&SCHEMA_INCLUDED)?;
            let envelope = Envelope { is_wrapped, ..Envelope::plan(table, wanted, options)? };
            TextFormat::new(syntax, Some(envelope), table, wanted, options)
        })
    }

    fn changes(&self, table: &TableSpec) -> Changes {
        Envelope::changes(table)
    }
}

impl Envelope {
    /// How many of its first [`Envelope::columns`] a sink fills.
    pub const WRITTEN_COLUMNS: usize = OPERATION + 1;

    /// What the rows of a table of envelopes are.
    pub fn changes(table: &TableSpec) -> Changes {
        if table.key.is_empty() { Changes::Retractions } else { Changes::Upserts }
    }

    pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        options.claim_metadata();
        let mut fields = Vec::new();
        let mut origins = Vec::new();
        for (at, field) in wanted.iter().map(|at| (at, &table.columns[*at])) {
            let origin = match table.metadata.get(at) {
                Some(metadata) => Origin::of_metadata(&metadata.key, field)?,
                None => Origin::Row(fields.len()),
            };
            if matches!(origin, Origin::Row(_)) {
                fields.push(field.clone());
            }
            origins.push((origin, field.kind.clone()));
        }
        // A row cannot have no fields.
        if fields.is_empty() {
            fields.push(Field::new("", Type::String));
        }
        let among = |columns: &[usize]| {
            let is_among =
                |at: &usize| columns.iter().any(|column| table.columns[*column].name == fields[*at].name);
            (0..fields.len()).filter(is_among).collect()
        };
        let [key, computed_from] = [among(&table.key), among(&table.computed_from)];
        Ok(Self {
            fields,
            wanted: origins,
            is_wrapped: false,
            upserts: !table.key.is_empty(),
            key,
            computed_from,
        })
    }

    /// The record's own fields.
    pub fn columns(&self) -> Vec<Field> {
        let row = Type::Row(self.fields.clone());
        let kind = |name| if name == "ts_ms" { Type::BigInt } else { Type::String };
        let source = Type::Row(OF_SOURCE.map(|(_, name)| Field::new(name, kind(name))).into());
        let columns = [
            ("before", row.clone()),
            ("after", row),
            ("op", Type::String),
            ("ts_ms", Type::BigInt),
            ("source", source),
        ];
        let columns = columns.map(|(name, kind)| Field::new(name, kind)).into();
        if self.is_wrapped { vec![Field::new("payload", Type::Row(columns))] } else { columns }
    }

    /// From rows of envelopes to the changes in them.
    pub fn changes_in(&self, Records { batch, numbers, mut problems, notes }: Records) -> Result<Records> {
        let columns = if self.is_wrapped { batch.columns[0].as_struct().columns() } else { &batch.columns };
        let before = columns[BEFORE].as_struct().columns();
        let given_after = columns[AFTER].as_struct().columns();
        let after = Vec::from_iter(
            self.fields
                .iter()
                .enumerate()
                .map(|(at, field)| fill_in(&given_after[at], &before[at], &field.kind)),
        );
        let needs_value = |at: &usize| !self.upserts || self.computed_from.contains(at);
        let incomplete = (0..after.len()).filter(needs_value).map(|at| (&self.fields[at], &after[at]));
        let incomplete = Vec::from_iter(incomplete.filter(|(_, column)| unavailable::may_be_in(column)));

        // For each change, which of the two rows it has, and of which envelope.
        let mut picks = Vec::new();
        let mut kinds = Vec::new();
        for (row, operation) in column::texts(&columns[OPERATION]).iter().enumerate() {
            let changes = self.changes_of(operation, || self.changes_key(before, &after, row));
            match changes.and_then(|changes| check_whole(changes, columns, &incomplete, row)) {
                Ok(changes) => {
                    picks.extend(changes.iter().map(|(side, _)| (*side, row)));
                    kinds.extend(changes.iter().map(|(_, kind)| *kind));
                }
                Err(problem) => {
                    problems.insert(numbers[row], format!(": {problem}"));
                }
            }
        }

        let column = |(origin, kind): &(Origin, Type)| match *origin {
            Origin::Row(at) => Ok(interleave(&[&before[at], &after[at]], &picks)?),
            Origin::Ingestion => Ok(metadata(kind, &columns[INGESTED], &picks)),
            Origin::Source(at) => Ok(metadata(kind, columns[SOURCE].as_struct().column(at), &picks)),
        };
        let batch = Batch::new(self.wanted.iter().map(column).collect::<Result<_>>()?, picks.len());
        let numbers = picks.iter().map(|(_, row)| numbers[*row]).collect();
        Ok(Records { batch: Batch { kinds: Some(kinds), ..batch }, numbers, problems, notes })
    }

    /// Whether an update gives its row another primary key.
    fn changes_key(&self, before: &[ArrayRef], after: &[ArrayRef], row: usize) -> bool {
        let differs = |at: &usize| {
            before[*at].is_valid(row) && Value::at(&before[*at], row) != Value::at(&after[*at], row)
        };
        self.key.iter().any(differs)
    }

    fn changes_of(
        &self,
        operation: Option<&str>,
        changes_key: impl Fn() -> bool,
    ) -> std::result::Result<RowChanges, ChangeError> {
        match operation {
            Some("c" | "r") => Ok(&[(AFTER, RowKind::Insert)]),
            Some("u") if self.upserts && changes_key() => {
                Ok(&[(BEFORE, RowKind::Delete), (AFTER, RowKind::Insert)])
            }
            Some("u") if self.upserts => Ok(&[(AFTER, RowKind::UpdateAfter)]),
            Some("u") => Ok(&[(BEFORE, RowKind::UpdateBefore), (AFTER, RowKind::UpdateAfter)]),
            Some("d") => Ok(&[(BEFORE, RowKind::Delete)]),
            Some(other) => Err(ChangeError::UnknownOperation(other.escape_debug().to_string())),
            None => Err(ChangeError::NoOperation { is_wrapped: self.is_wrapped }),
        }
    }

    /// The values of the written columns. As in Flink, an update is a deletion and a creation.
    pub fn around(change: RowKind, row: Vec<Value>) -> Vec<Value> {
        match change.weight() > 0 {
            true => vec![Value::Null, Value::List(row), "c".into()],
            false => vec![Value::List(row), Value::Null, "d".into()],
        }
    }

    /// The same as JSON.
    pub fn write_change(&self, change: RowKind, out: &mut String, write_row: impl FnOnce(&mut String)) {
        let (opening, closing) = match change.weight() > 0 {
            true => (r#"{"before":null,"after":"#, r#","op":"c"}"#),
            false => (r#"{"before":"#, r#","after":null,"op":"d"}"#),
        };
        out.extend([if self.is_wrapped { r#"{"payload":"# } else { "" }, opening]);
        write_row(out);
        out.extend([closing, if self.is_wrapped { "}" } else { "" }]);
    }
}

impl Origin {
    fn of_metadata(key: &str, Field { name, kind }: &Field) -> Planned<Self> {
        let origin = OF_SOURCE.iter().position(|(known, _)| *known == key).map(Self::Source);
        let origin = origin.or((key == INGESTION).then_some(Self::Ingestion)).ok_or_else(|| {
            let known = OF_SOURCE.map(|(known, _)| known).join(", ");
            table_error(format!(
                "Debezium has no METADATA '{key}' for `{name}`, only {known} and {INGESTION}"
            ))
        })?;
        match (key.ends_with("timestamp"), kind) {
            (true, Type::Timestamp(_)) | (false, Type::String) => Ok(origin),
            (true, _) => {
                Err(table_error(format!("the METADATA '{key}' is a time; declare `{name}` TIMESTAMP_LTZ(3)")))
            }
            (false, _) => Err(table_error(format!("the METADATA '{key}' is text; declare `{name}` STRING"))),
        }
    }
}

/// Refuses changes whose envelope lacks a row, or a value of one of the `incomplete` columns.
fn check_whole(
    changes: RowChanges,
    envelopes: &[ArrayRef],
    incomplete: &[(&Field, &ArrayRef)],
    row: usize,
) -> std::result::Result<RowChanges, ChangeError> {
    if changes.iter().any(|(side, _)| envelopes[*side].is_null(row)) {
        return Err(ChangeError::MissingRow);
    }
    match incomplete.iter().find(|(_, column)| unavailable::is_placeholder(&Value::at(*column, row))) {
        Some((field, _)) => Err(ChangeError::Unavailable(field.name.clone())),
        None => Ok(changes),
    }
}

/// The envelope's value for each change. A time is given in milliseconds.
fn metadata(kind: &Type, column: &ArrayRef, picks: &[(usize, usize)]) -> ArrayRef {
    let value = |(_, row): &(usize, usize)| match (Value::at(column, *row), kind) {
        (Value::Integer(milliseconds), Type::Timestamp(_)) => {
            kind.time_at(i128::from(milliseconds) * NANOS_PER_MILLI).into()
        }
        (other, _) => other,
    };
    column::build(kind, picks.iter().map(value))
}

/// The column of `after`, with the value of `before` where an update has left it out.
fn fill_in(after: &ArrayRef, before: &ArrayRef, kind: &Type) -> ArrayRef {
    if !unavailable::may_be_in(after) {
        return after.clone();
    }
    let value = |row| match Value::at(after, row) {
        value if unavailable::is_placeholder(&value) && before.is_valid(row) => Value::at(before, row),
        value => value,
    };
    column::build(kind, (0..after.len()).map(value))
}
