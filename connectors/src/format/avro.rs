//! `avro`, whose schema the table implies, and `avro-confluent`, where each message names one in a registry.
//! `debezium-avro-confluent` is the latter with changes in it.
//!
//! A `schema` comes from the table, from a registry, where it may have Kafka `connect`'s types, or from the header
//! of a `container` file, which can also give the table's `columns`. `read` and `write` convert values by it.

mod columns;
mod connect;
pub mod container;
pub(crate) mod options;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use isobar_dataflow::{BadRowPolicy, Changes, Error, Result, RowKind, ServiceStatus, TableSpec};
use isobar_types::{Field, Value};
use serde::{Deserialize, Serialize};

use super::cells::Records;
use super::debezium::Envelope;
use super::registry::{self, Registry};
use super::{FileFormat, Format, Payloads, Plan, PlanMessages, options as shared};
use crate::{OptionSpec, Options, Planned};
use container::AvroFiles;
use read::ReadError;
use schema::ParsedSchema;
pub use schema::SchemaError;

/// How one table's keys or values are read and written as Avro.
#[derive(Serialize, Deserialize)]
pub struct Avro {
    /// What it writes with, and without a registry, reads with.
    schema: String,
    wanted: Vec<Field>,
    registry: Option<Registry<ParsedSchema>>,
    /// If its records are Debezium's. `wanted` then has the fields of those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    envelope: Option<Envelope>,
    #[serde(rename = "leniency")]
    pub bad_row_policy: BadRowPolicy,
    #[serde(skip)]
    parsed: OnceLock<Arc<ParsedSchema>>,
}

/// The three formats.
pub enum AvroFormat {
    /// `avro`, whose messages all have the table's schema, and whose files have their own.
    Plain,
    /// `avro-confluent`, whose messages name theirs in a registry.
    Confluent,
    /// `debezium-avro-confluent`.
    Debezium,
}

impl Format for AvroFormat {
    fn name(&self) -> &'static str {
        match self {
            Self::Plain => "avro",
            Self::Confluent => "avro-confluent",
            Self::Debezium => "debezium-avro-confluent",
        }
    }

    fn options(&self) -> Vec<OptionSpec> {
        let own = if matches!(self, Self::Plain) { options::of_files() } else { registry::options::all() };
        [own, options::of_schema(), shared::of_bad_rows()].concat()
    }

    fn files(&self) -> Option<Plan<FileFormat>> {
        matches!(self, Self::Plain)
            .then_some(|table, wanted, options| AvroFiles::plan(table, wanted, options).map(FileFormat::Avro))
    }

    fn messages(&self) -> Option<PlanMessages> {
        Some(match self {
            Self::Plain => {
                |table, wanted, _, options| Avro::plan(table, wanted, None, None, options).map(Into::into)
            }
            Self::Confluent => |table, wanted, subject, options| {
                Avro::plan(table, wanted, Some(subject), None, options).map(Into::into)
            },
            Self::Debezium => |table, wanted, subject, options| {
                let envelope = Envelope::plan(table, wanted, options)?;
                Avro::plan(table, wanted, Some(subject), Some(envelope), options).map(Into::into)
            },
        })
    }

    fn changes(&self, table: &TableSpec) -> Changes {
        if matches!(self, Self::Debezium) { Envelope::changes(table) } else { Changes::Appends }
    }
}

impl Avro {
    /// It has a registry if it is given a `subject`.
    fn plan(
        table: &TableSpec,
        wanted: &[usize],
        subject: Option<String>,
        envelope: Option<Envelope>,
        options: &mut Options,
    ) -> Planned<Self> {
        let is_legacy = options.value(&options::LEGACY_TIMESTAMPS)?;
        let derive = if envelope.is_some() { schema::derive_envelope } else { schema::derive };
        let schema = match options.get(&options::SCHEMA)? {
            Some(given) => given,
            None => derive(table, is_legacy).map_err(|why| options.error(&shared::FORMAT, why))?,
        };
        ParsedSchema::new(&schema, &[])
            .map_err(|why| options.error(&options::SCHEMA, format!("the Avro schema is wrong: {why}")))?;
        options.get(&options::ENCODING)?;
        Ok(Self {
            schema,
            wanted: envelope.as_ref().map_or_else(|| table.select(wanted).columns, Envelope::columns),
            registry: subject.map(|subject| Registry::plan(subject, options)).transpose()?,
            envelope,
            bad_row_policy: shared::bad_row_policy(options)?,
            parsed: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &'static str {
        match (&self.registry, &self.envelope) {
            (None, _) => AvroFormat::Plain.name(),
            (_, None) => AvroFormat::Confluent.name(),
            _ => AvroFormat::Debezium.name(),
        }
    }

    /// Whether it can write a row that takes another back.
    pub fn takes_changes(&self) -> bool {
        self.envelope.is_some()
    }

    /// Refuses a schema that would drop a column.
    pub fn check_writing(&self) -> std::result::Result<(), SchemaError> {
        let own = self.own();
        own.check_holds(self.written(), &own.schema)
    }

    /// Fields are matched by name or alias. One that a message's schema lacks has its default, or else is
    /// NULL.
    pub fn decode(&self, payloads: &Payloads, service_status: &ServiceStatus) -> Result<Records> {
        let own = self.own();
        let unframe =
            |payload| if self.registry.is_some() { registry::unframe(payload) } else { Ok((0, payload)) };
        let (messages, bodies): (Vec<_>, Vec<_>) =
            payloads.numbered().map(|(at, payload)| (at, unframe(payload))).unzip();
        let schemas = match &self.registry {
            Some(registry) => registry.schemas(bodies.iter().flatten().map(|(id, _)| *id), service_status)?,
            None => HashMap::from([(0, Ok(own.clone()))]),
        };
        let readers = HashMap::<_, _>::from_iter(
            schemas.iter().map(|(id, found)| (*id, found.as_ref().map(|parsed| (parsed, reader_of(parsed))))),
        );
        let rows = bodies.into_iter().map(|body| {
            let (id, mut bytes) = body?;
            let (parsed, reader) = readers[&id].as_ref().map_err(|why| (*why).clone())?;
            let reader = reader.as_ref().map_err(unreadable)?;
            let datum = reader.read_value(&mut bytes).map_err(|error| unreadable(&error))?;
            if !bytes.is_empty() {
                return Err(ReadError::TrailingBytes);
            }
            read::read_row(&self.wanted, &datum, parsed, &own)
        });
        let records = Records::of_rows(&self.wanted, rows)?.renumbered(&messages);
        match &self.envelope {
            Some(envelope) => envelope.changes_in(records),
            None => Ok(records),
        }
    }

    /// Gives `emit` a record for each row. With a registry, the first call registers the schema.
    pub fn encode<'a>(
        &self,
        rows: impl Iterator<Item = (RowKind, Vec<Value<'a>>)>,
        mut emit: impl FnMut(&[u8]),
    ) -> Result<()> {
        let parsed = self.own();
        let mut bytes = match &self.registry {
            Some(registry) => registry::frame(registry.register(&self.schema, &[], |_| Vec::new())?),
            None => Vec::new(),
        };
        let frame_length = bytes.len();
        let unwritable = |error| Error::Failed(format!("the row cannot be written as Avro: {error}"));
        let writer =
            GenericDatumWriter::builder(&parsed.schema).validate(false).build().map_err(unwritable)?;
        for (change, row) in rows {
            let row = if self.envelope.is_some() { Envelope::around(change, row) } else { row };
            let datum = write::write_row(self.written(), &row, &parsed)
                .map_err(|error| Error::Failed(error.to_string()))?;
            bytes.truncate(frame_length);
            writer.write_value_ref(&mut bytes, &datum).map_err(unwritable)?;
            emit(&bytes);
        }
        Ok(())
    }

    /// The fields that a record is written with.
    fn written(&self) -> &[Field] {
        if self.envelope.is_some() { &self.wanted[..Envelope::WRITTEN_COLUMNS] } else { &self.wanted }
    }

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
