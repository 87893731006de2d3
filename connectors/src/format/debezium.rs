//! `debezium-json`: each record tells of a change to a database, with the row `before` and `after` it.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::interleave;
use isobar_dataflow::{Batch, Changes, Field, Result, RowKind, TableSpec, Type, Value, column, time};
use serde::{Deserialize, Serialize};

use super::cells::Records;
use crate::options::error;
use crate::{Options, Planned};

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
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Origin {
    Row(usize),
    Ingestion,
    Source(usize),
}

/// What reading a table gives, as far as its format decides that.
pub fn changes(table: &TableSpec) -> Changes {
    let format = table.options.get("value.format").or(table.options.get("format"));
    match format.is_some_and(|format| format == NAME) {
        false => Changes::Appends,
        true if table.key.is_empty() => Changes::Retractions,
        true => Changes::Upserts,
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
        let is_wrapped = options.flag(&format!("{NAME}.schema-include"))?;
        Ok(Self { fields, wanted: origins, is_wrapped, upserts: !table.key.is_empty() })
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
    pub fn open(&self, Records { batch, numbers, mut problems }: Records) -> Result<Records> {
        let columns = if self.is_wrapped { batch.columns[0].as_struct().columns() } else { &batch.columns };
        let (mut picks, mut kinds) = (Vec::new(), Vec::new());
        for (row, operation) in column::texts(&columns[OPERATION]).iter().enumerate() {
            let complete =
                |changes: &&[(usize, RowKind)]| changes.iter().all(|(side, _)| columns[*side].is_valid(row));
            match self
                .changes_of(operation)
                .and_then(|changes| Some(changes).filter(complete).ok_or_else(incomplete))
            {
                Ok(changes) => changes.iter().for_each(|(side, kind)| {
                    picks.push((*side, row));
                    kinds.push(*kind);
                }),
                Err(problem) => drop(problems.insert(numbers[row], format!(": {problem}"))),
            }
        }
        let field = |of: usize, at: usize| columns[of].as_struct().column(at);
        let column = |(origin, kind): &(Origin, Type)| match *origin {
            Origin::Row(at) => Ok(interleave(&[field(BEFORE, at), field(AFTER, at)], &picks)?),
            Origin::Ingestion => Ok(metadata(kind, &columns[INGESTED], &picks)),
            Origin::Source(at) => Ok(metadata(kind, field(SOURCE, at), &picks)),
        };
        let batch = Batch::new(self.wanted.iter().map(column).collect::<Result<_>>()?, picks.len());
        let numbers = picks.iter().map(|(_, row)| numbers[*row]).collect();
        Ok(Records { batch: Batch { kinds: Some(kinds), ..batch }, numbers, problems })
    }

    fn changes_of(
        &self,
        operation: Option<&str>,
    ) -> std::result::Result<&'static [(usize, RowKind)], String> {
        match operation {
            Some("c" | "r") => Ok(&[(AFTER, RowKind::Insert)]),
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
    pub fn seal(&self, change: RowKind, out: &mut String, write_row: impl FnOnce(&[Field], &mut String)) {
        let (opening, closing) = match change.weight() > 0 {
            true => (r#"{"before":null,"after":"#, r#","op":"c"}"#),
            false => (r#"{"before":"#, r#","after":null,"op":"d"}"#),
        };
        out.extend([if self.is_wrapped { r#"{"payload":"# } else { "" }, opening]);
        write_row(&self.fields, out);
        out.extend([closing, if self.is_wrapped { "}" } else { "" }]);
    }
}

impl Origin {
    fn of_metadata(key: &str, Field { name, kind }: &Field) -> Planned<Self> {
        let origin = OF_SOURCE.iter().position(|(known, _)| *known == key).map(Self::Source);
        let origin = origin.or((key == INGESTION).then_some(Self::Ingestion)).ok_or_else(|| {
            let known = OF_SOURCE.map(|(known, _)| known).join(", ");
            error("", format!("{NAME} has no METADATA '{key}' for `{name}`, only {known} and {INGESTION}"))
        })?;
        match (key.ends_with("timestamp"), kind) {
            (true, Type::Timestamp(_)) | (false, Type::String) => Ok(origin),
            (true, _) => {
                Err(error("", format!("the METADATA '{key}' is a time; declare `{name}` TIMESTAMP_LTZ(3)")))
            }
            (false, _) => Err(error("", format!("the METADATA '{key}' is text; declare `{name}` STRING"))),
        }
    }
}

fn metadata(kind: &Type, column: &ArrayRef, picks: &[(usize, usize)]) -> ArrayRef {
    let value = |(_, row): &(usize, usize)| match (Value::at(column, *row), kind) {
        (Value::Integer(milliseconds), Type::Timestamp(precision)) => {
            time::truncate(milliseconds.saturating_mul(time::MILLISECOND), *precision).into()
        }
        (other, _) => other,
    };
    column::build(kind, picks.iter().map(value))
}

fn incomplete() -> String {
    "the change lacks its `before` or `after` row; declare the table's PRIMARY KEY, or in PostgreSQL set \
     REPLICA IDENTITY FULL"
        .into()
}
