//! `avro`, whose schema the table implies, and `avro-confluent`, where each message names one in a registry.
//!
//! A `schema` comes from the table or from the `registry`. `read` and `write` convert values by it.

pub(crate) mod options;
mod read;
mod registry;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use isobar_dataflow::{BadRowPolicy, Batch, Error, Result, ServiceStatus, TableSpec};
use isobar_types::{Field, Value, column};
use serde::{Deserialize, Serialize};

use super::cells::{Problems, Records};
use super::{Format, Payloads, PlanMessages, options as shared};
use crate::{OptionSpec, Options, Planned};
use read::ReadError;
use registry::Registry;
use schema::ParsedSchema;
pub use schema::SchemaError;

pub const NAMES: [&str; 2] = ["avro", "avro-confluent"];

/// Comes first in a message, before the four bytes of its schema's id.
const MAGIC: u8 = 0;

/// How one table's keys or values are read and written as Avro.
#[derive(Serialize, Deserialize)]
pub struct Avro {
    /// What it writes with, and without a registry, reads with.
    schema: String,
    wanted: Vec<Field>,
    registry: Option<Registry>,
    #[serde(rename = "leniency")]
    pub bad_row_policy: BadRowPolicy,
    #[serde(skip)]
    parsed: OnceLock<Arc<ParsedSchema>>,
}

/// The two formats.
pub enum AvroFormat {
    /// `avro`, whose messages all have the table's schema.
    Plain,
    /// `avro-confluent`, whose messages name theirs in a registry.
    Confluent,
}

impl Format for AvroFormat {
    fn name(&self) -> &'static str {
        match self {
            Self::Plain => NAMES[0],
            Self::Confluent => NAMES[1],
        }
    }

    fn options(&self) -> Vec<OptionSpec> {
        let of_registry = if matches!(self, Self::Confluent) { options::of_registry() } else { Vec::new() };
        [of_registry, options::of_schema(), shared::of_bad_rows()].concat()
    }

    fn messages(&self) -> Option<PlanMessages> {
        Some(match self {
            Self::Plain => {
                |table, wanted, _, options| Avro::plan(table, wanted, None, options).map(Into::into)
            }
            Self::Confluent => |table, wanted, subject, options| {
                Avro::plan(table, wanted, Some(subject), options).map(Into::into)
            },
        })
    }
}

impl Avro {
    /// It has a registry if it is given a `subject`.
    fn plan(
        table: &TableSpec,
        wanted: &[usize],
        subject: Option<String>,
        options: &mut Options,
    ) -> Planned<Self> {
        let is_legacy = options.value(&options::LEGACY_TIMESTAMPS)?;
        let schema = match options.get(&options::SCHEMA)? {
            Some(given) => given,
            None => schema::derive(table, is_legacy).map_err(|why| options.error(&shared::FORMAT, why))?,
        };
        ParsedSchema::new(&schema, &[])
            .map_err(|why| options.error(&options::SCHEMA, format!("the Avro schema is wrong: {why}")))?;
        options.get(&options::ENCODING)?;
        Ok(Self {
            schema,
            wanted: table.select(wanted).columns,
            registry: subject.map(|subject| Registry::plan(subject, options)).transpose()?,
            bad_row_policy: shared::bad_row_policy(options)?,
            parsed: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &'static str {
        NAMES[usize::from(self.registry.is_some())]
    }

    /// Refuses a schema that would drop a column.
    pub fn check_writing(&self) -> std::result::Result<(), SchemaError> {
        let own = self.own();
        own.check_holds(&self.wanted, &own.schema)
    }

    /// Fields are matched by name or alias. One that a message's schema lacks has its default, or else is
    /// NULL.
    pub fn decode(&self, payloads: &Payloads, service_status: &ServiceStatus) -> Result<Records> {
        let (messages, bodies): (Vec<_>, Vec<_>) = payloads
            .iter()
            .enumerate()
            .filter_map(|(at, payload)| Some((at as u32, self.frame(payload?))))
            .unzip();
        let mut schemas = HashMap::new();
        for (id, _) in bodies.iter().flatten() {
            if let Entry::Vacant(entry) = schemas.entry(*id) {
                let fetch =
                    |registry: &Registry| service_status.retry_while_unavailable(|| registry.schema(*id));
                entry.insert(self.registry.as_ref().map_or_else(|| Ok(Some(self.own())), fetch)?);
            }
        }
        let known = schemas.iter().filter_map(|(id, parsed)| Some((*id, parsed.as_ref()?)));
        let readers: HashMap<_, _> = known.map(|(id, parsed)| (id, (parsed, reader_of(parsed)))).collect();
        let own = self.own();
        let read = |body: Option<(u32, &[u8])>| {
            let (id, mut bytes) = body.ok_or(ReadError::NoSchemaId)?;
            let (parsed, reader) = readers.get(&id).ok_or(ReadError::UnknownSchema(id))?;
            let datum = reader
                .as_ref()
                .map_err(unreadable)?
                .read_value(&mut bytes)
                .map_err(|error| unreadable(&error))?;
            if !bytes.is_empty() {
                return Err(ReadError::TrailingBytes);
            }
            read::read_row(&self.wanted, &datum, parsed, &own)
        };
        let mut problems = Problems::new();
        let mut rows = Vec::with_capacity(bodies.len());
        for (at, body) in bodies.into_iter().enumerate() {
            rows.push(read(body).unwrap_or_else(|error| {
                problems.insert(at as u32, error.to_string());
                Vec::new()
            }));
        }
        let column = |(at, field): (usize, &Field)| {
            column::build(&field.kind, rows.iter().map(|row| row.get(at).unwrap_or(&Value::Null)))
        };
        let batch = Batch::new(self.wanted.iter().enumerate().map(column).collect(), rows.len());
        Ok(Records::keeping_good(batch, problems, Default::default())?.renumbered(&messages))
    }

    /// Adds a message for each row. With a registry, the first call registers the schema.
    pub fn encode<'a>(&self, rows: impl Iterator<Item = Vec<Value<'a>>>, out: &mut Payloads) -> Result<()> {
        let parsed = self.own();
        let mut bytes = Vec::new();
        if let Some(registry) = &self.registry {
            bytes.push(MAGIC);
            bytes.extend(registry.register(&self.schema)?.to_be_bytes());
        }
        let frame_length = bytes.len();
        let unwritable = |error| Error::Failed(format!("the row cannot be written as Avro: {error}"));
        let writer =
            GenericDatumWriter::builder(&parsed.schema).validate(false).build().map_err(unwritable)?;
        for row in rows {
            let datum = write::write_row(&self.wanted, &row, &parsed)
                .map_err(|error| Error::Failed(error.to_string()))?;
            bytes.truncate(frame_length);
            writer.write_value_ref(&mut bytes, &datum).map_err(unwritable)?;
            out.push(Some(&bytes));
        }
        Ok(())
    }

    /// The id of a message's schema, and its record.
    fn frame<'a>(&self, payload: &'a [u8]) -> Option<(u32, &'a [u8])> {
        match (&self.registry, payload) {
            (None, _) => Some((0, payload)),
            (Some(_), [MAGIC, a, b, c, d, record @ ..]) => {
                Some((u32::from_be_bytes([*a, *b, *c, *d]), record))
            }
            _ => None,
        }
    }

    /// The table's own schema.
    fn own(&self) -> Arc<ParsedSchema> {
        let parse =
            || ParsedSchema::new(&self.schema, &[]).expect("invariant: planning checked the schema").into();
        self.parsed.get_or_init(parse).clone()
    }
}

fn reader_of(parsed: &ParsedSchema) -> std::result::Result<GenericDatumReader<'_>, apache_avro::Error> {
    let schemata = Vec::from_iter(parsed.references.iter().chain([&parsed.schema]));
    GenericDatumReader::builder(&parsed.schema).writer_schemata(schemata)?.build()
}

fn unreadable(error: &apache_avro::Error) -> ReadError {
    ReadError::Undecodable(error.to_string())
}
