//! `debezium-json`: each record tells of a change to a database, with the row `before` and `after` it.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::interleave;
use isobar_dataflow::{Batch, Changes, Result, RowKind, TableSpec};
use isobar_types::option_type::BOOLEAN;
use isobar_types::{Field, Type, Value, column, unavailable};
use serde::{Deserialize, Serialize};

use super::cells::Records;
use super::{Format, Plan, Syntax, TextFormat, json, options as shared};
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
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Origin {
    Row(usize),
    Ingestion,
    Source(usize),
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
        [
            own_options(),
            json::options::of_dialect(),
            shared::of_text(),
            shared::of_times(),
            shared::of_bad_rows(),
        ]
        .concat()
    }

    fn text(&self) -> Option<Plan<TextFormat>> {
        Some(|table, wanted, options| {
            let syntax = Syntax::Json(json::Dialect::plan(options)?);
            let envelope = Envelope::plan(table, wanted, options)?;
            TextFormat::new(syntax, Some(envelope), table, wanted, options)
        })
    }

    fn changes(&self, table: &TableSpec) -> Changes {
        if table.key.is_empty() { Changes::Retractions } else { Changes::Upserts }
    }
}

impl Envelope {
    pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        options.claim_metadata();
        let (mut fields, mut origins) = (Vec::new(), Vec::new());
        for (at, field) in wanted.iter().map(|at| (at, &table.columns[*at])) {
            let origin = match table.metadata.get(at) {
                Some(metadata) => Origin::of_metadata(&metadata.key, field)?,
                None => Origin::Row(fields.len()),
            };
            fields.extend(matches!(origin, Origin::Row(_)).then(|| field.clone()));
            origins.push((origin, field.kind.clone()));
        }
        // A row cannot have no fields.
        fields.extend(fields.is_empty().then(|| Field::new("", Type::String)));
        let is_wrapped = options.value(&SCHEMA_INCLUDED)?;
        let in_key =
            |at: &usize| table.key.iter().any(|column| table.columns[*column].name == fields[*at].name);
        let key = (0..fields.len()).filter(in_key).collect();
        Ok(Self { fields, wanted: origins, is_wrapped, upserts: !table.key.is_empty(), key })
    }

    pub fn columns(&self) -> Vec<Field> {
        let (row, kind) =
            (
                Type::Row(self.fields.clone()),
                |name| if name == "ts_ms" { Type::BigInt } else { Type::String },
            );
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
    pub fn open(&self, Records { batch, numbers, mut problems, notes }: Records) -> Result<Records> {
        let columns = if self.is_wrapped { batch.columns[0].as_struct().columns() } else { &batch.columns };
        let field = |of: usize, at: usize| columns[of].as_struct().column(at);
        let after = Vec::from_iter(
            (0..self.fields.len())
                .map(|at| fill_in(field(AFTER, at), field(BEFORE, at), &self.fields[at].kind)),
        );
        let incomplete = Vec::from_iter(
            self.fields.iter().zip(&after).filter(|(_, it)| !self.upserts && unavailable::may_be_in(it)),
        );
        let changes_key = |row| {
            let differs = |at: &usize| {
                field(BEFORE, *at).is_valid(row)
                    && Value::at(field(BEFORE, *at), row) != Value::at(&after[*at], row)
            };
            self.key.iter().any(differs)
        };
        let (mut picks, mut kinds) = (Vec::new(), Vec::new());
        for (row, operation) in column::texts(&columns[OPERATION]).iter().enumerate() {
            let lost =
                incomplete.iter().find(|(_, column)| unavailable::is_placeholder(&Value::at(*column, row)));
            let changes = match (self.changes_of(operation, || changes_key(row)), lost) {
                (Ok(changes), _) if changes.iter().any(|(side, _)| columns[*side].is_null(row)) => {
                    Err(lacks_row())
                }
                (Ok(_), Some((field, _))) => Err(unavailable::explain(&format!("`{}`", field.name))),
                (changes, _) => changes,
            };
            match changes {
                Ok(changes) => {
                    picks.extend(changes.iter().map(|(side, _)| (*side, row)));
                    kinds.extend(changes.iter().map(|(_, kind)| *kind));
                }
                Err(problem) => drop(problems.insert(numbers[row], format!(": {problem}"))),
            }
        }
        let column = |(origin, kind): &(Origin, Type)| match *origin {
            Origin::Row(at) => Ok(interleave(&[field(BEFORE, at), &after[at]], &picks)?),
            Origin::Ingestion => Ok(metadata(kind, &columns[INGESTED], &picks)),
            Origin::Source(at) => Ok(metadata(kind, field(SOURCE, at), &picks)),
        };
        let batch = Batch::new(self.wanted.iter().map(column).collect::<Result<_>>()?, picks.len());
        let numbers = picks.iter().map(|(_, row)| numbers[*row]).collect();
        Ok(Records { batch: Batch { kinds: Some(kinds), ..batch }, numbers, problems, notes })
    }

    fn changes_of(
        &self,
        operation: Option<&str>,
        changes_key: impl Fn() -> bool,
    ) -> std::result::Result<&'static [(usize, RowKind)], String> {
        match operation {
            Some("c" | "r") => Ok(&[(AFTER, RowKind::Insert)]),
            Some("u") if self.upserts && changes_key() => {
                Ok(&[(BEFORE, RowKind::Delete), (AFTER, RowKind::Insert)])
            }
            Some("u") if self.upserts => Ok(&[(AFTER, RowKind::UpdateAfter)]),
            Some("u") => Ok(&[(BEFORE, RowKind::UpdateBefore), (AFTER, RowKind::UpdateAfter)]),
            Some("d") => Ok(&[(BEFORE, RowKind::Delete)]),
            Some(other) => {
                Err(format!("the `op` '{:.20}' is none of c, r, u and d", other.escape_debug().to_string()))
            }
            None => Err(format!(
                "the record has no `op`; if it has {} `payload`, set '{NAME}.schema-include' = '{}'",
                if self.is_wrapped { "no" } else { "a" },
                !self.is_wrapped
            )),
        }
    }

    /// As in Flink, an update is written as a deletion and a creation.
    pub fn seal(&self, change: RowKind, out: &mut String, write_row: impl FnOnce(&mut String)) {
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
            table_error(format!("{NAME} has no METADATA '{key}' for `{name}`, only {known} and {INGESTION}"))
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

fn metadata(kind: &Type, column: &ArrayRef, picks: &[(usize, usize)]) -> ArrayRef {
    let value = |(_, row): &(usize, usize)| match (Value::at(column, *row), kind) {
        (Value::Integer(milliseconds), Type::Timestamp(_)) => {
            kind.time_at(i128::from(milliseconds) * 1_000_000).into()
        }
        (other, _) => other,
    };
    column::build(kind, picks.iter().map(value))
}

fn lacks_row() -> String {
    "the change lacks its `before` or `after` row; declare the table's PRIMARY KEY, or in PostgreSQL set \
     REPLICA IDENTITY FULL"
        .into()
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
