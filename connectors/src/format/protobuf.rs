//! `protobuf`, whose messages all have one type, and `protobuf-confluent`, where each names its own in a registry.
//!
//! A `schema` is compiled from `.proto` text: the table's `sources`, the registry's, or what a sink can `derive`
//! from its columns. A `mapping` pairs the columns with a message's fields, and `read` and `write` convert by it,
//! from and to their form on the `wire`.

mod derive;
mod mapping;
mod options;
mod read;
mod schema;
mod sources;
#[cfg(test)]
mod tests;
mod wire;
mod write;

use std::collections::HashMap;
use std::sync::OnceLock;

use isobar_dataflow::{BadRowPolicy, Error, Result, ServiceStatus, TableSpec};
use isobar_types::{Field, Value};
use protox::prost::encoding::{decode_varint, encode_varint};
use serde::{Deserialize, Serialize};

use super::cells::Records;
use super::registry::{self, Registry};
use super::{Format, MessageFormat, Payloads, PlanMessages, options as shared};
use crate::{OptionSpec, Options, Planned};
use mapping::RowMapping;
use read::ReadError;
use schema::Schema;
use sources::Sources;

/// How one table's keys or values are read and written as Protobuf.
#[derive(Serialize, Deserialize)]
pub struct Protobuf {
    /// What it writes with, and without a registry, reads with. `None` to derive that from the columns.
    sources: Option<Sources>,
    class_name: Option<String>,
    wanted: Vec<Field>,
    registry: Option<Registry<Schema>>,
    reads_defaults: bool,
    /// Is written for a NULL string in an array or a map.
    null_string: String,
    pub bad_row_policy: BadRowPolicy,
    #[serde(skip)]
    own: OnceLock<std::result::Result<OwnType, String>>,
}

/// The table's own type of message.
struct OwnType {
    sources: Sources,
    /// Its place in the schema, as Confluent's frame gives that.
    indexes: Vec<usize>,
    mapping: RowMapping,
}

/// The two formats.
pub enum ProtobufFormat {
    /// `protobuf`.
    Plain,
    /// `protobuf-confluent`.
    Confluent,
}

impl Format for ProtobufFormat {
    fn name(&self) -> &'static str {
        match self {
            Self::Plain => "protobuf",
            Self::Confluent => "protobuf-confluent",
        }
    }

    fn options(&self) -> Vec<OptionSpec> {
        let of_registry = if matches!(self, Self::Confluent) { registry::options::all() } else { Vec::new() };
        [of_registry, options::all(), shared::of_bad_rows()].concat()
    }

    fn messages(&self) -> Option<PlanMessages> {
        Some(match self {
            Self::Plain => |table, wanted, _, options| Protobuf::plan(table, wanted, None, options),
            Self::Confluent => {
                |table, wanted, subject, options| Protobuf::plan(table, wanted, Some(subject), options)
            }
        })
    }
}

impl Protobuf {
    /// It has a registry if it is given a `subject`.
    fn plan(
        table: &TableSpec,
        wanted: &[usize],
        subject: Option<String>,
        options: &mut Options,
    ) -> Planned<MessageFormat> {
        let format = Self {
            sources: Sources::plan(options)?,
            class_name: options.get(&options::CLASS_NAME)?,
            wanted: table.select(wanted).columns,
            registry: subject.map(|subject| Registry::plan(subject, options)).transpose()?,
            reads_defaults: options.value(&options::READS_DEFAULTS)?,
            null_string: options.get(&options::NULL_STRING)?.unwrap_or_default(),
            bad_row_policy: shared::bad_row_policy(options)?,
            own: OnceLock::new(),
        };
        match (&format.sources, &format.registry) {
            (None, None) => {
                let message = format!(
                    "isobar cannot load a Java class; name the .proto file in '{}', or give its text in '{}'",
                    options.key(&options::SCHEMA_FILE),
                    options.key(&options::SCHEMA)
                );
                return Err(options.error(&shared::FORMAT, message));
            }
            (Some(_), None) => drop(format.own().map_err(|why| options.error(&shared::FORMAT, why))?),
            // Each message is read by its own schema.
            (_, Some(_)) => {}
        }
        Ok(MessageFormat::Protobuf(format.into()))
    }

    pub fn name(&self) -> &'static str {
        if self.registry.is_some() { ProtobufFormat::Confluent.name() } else { ProtobufFormat::Plain.name() }
    }

    /// Refuses a type of message that would drop a column, or that needs a field which no column gives.
    pub fn check_writing(&self) -> std::result::Result<(), String> {
        self.own()?.mapping.check_required()
    }

    /// A column that a registered type has no field for is NULL.
    pub fn decode(&self, payloads: &Payloads, service_status: &ServiceStatus) -> Result<Records> {
        let (messages, bodies): (Vec<_>, Vec<_>) = payloads.numbered().unzip();
        let read = |mapping: &RowMapping, body| read::read_row(mapping, body, self.reads_defaults);
        let Some(registry) = &self.registry else {
            let mapping = &self.own().map_err(Error::Final)?.mapping;
            let rows = bodies.into_iter().map(|body| read(mapping, body));
            return Ok(Records::of_rows(&self.wanted, rows)?.renumbered(&messages));
        };
        let framed = Vec::from_iter(bodies.into_iter().map(registry::unframe));
        let schemas = registry.schemas(framed.iter().flatten().map(|(id, _)| *id), service_status)?;
        let mut mappings = HashMap::new();
        let rows = framed.into_iter().map(|framed| {
            let (id, mut body) = framed?;
            let schema = schemas[&id].as_ref().map_err(Clone::clone)?;
            let indexes = take_indexes(&mut body).ok_or(ReadError::NoSuchType(id))?;
            let mapping = mappings.entry((id, indexes)).or_insert_with_key(|(_, indexes)| {
                let message = schema.message_at(indexes).ok_or(ReadError::NoSuchType(id))?;
                RowMapping::new(&self.wanted, &message).map_err(ReadError::Misfit)
            });
            read(mapping.as_ref().map_err(|why| why.clone())?, body)
        });
        Ok(Records::of_rows(&self.wanted, rows)?.renumbered(&messages))
    }

    /// Adds a message for each row. With a registry, the first call registers the schema.
    pub fn encode<'a>(&self, rows: impl Iterator<Item = Vec<Value<'a>>>, out: &mut Payloads) -> Result<()> {
        let OwnType { sources, indexes, mapping } = self.own().map_err(Error::Final)?;
        let mut bytes = Vec::new();
        if let Some(registry) = &self.registry {
            bytes =
                registry::frame(registry.register(&sources.text, &sources.imports, schema::imports_of)?);
            put_indexes(indexes, &mut bytes);
        }
        let frame_length = bytes.len();
        for row in rows {
            bytes.truncate(frame_length);
            write::write_row(mapping, &row, &self.null_string, &mut bytes)
                .map_err(|error| Error::Failed(error.to_string()))?;
            out.push(Some(&bytes));
        }
        Ok(())
    }

    fn own(&self) -> std::result::Result<&OwnType, String> {
        let make = || {
            let sources = match &self.sources {
                Some(given) => given.clone(),
                None => Sources::of_text(derive::schema_text(&self.wanted)?),
            };
            let schema = Schema::compile(&sources.name, &sources.text, &sources.imports)
                .map_err(|why| format!("the Protobuf schema is wrong: {why}"))?;
            let class_name = self.class_name.as_deref().filter(|_| self.sources.is_some());
            let (indexes, message) = schema.message_called(class_name)?;
            let mapping = RowMapping::new(&self.wanted, &message)?;
            mapping.check_complete()?;
            Ok(OwnType { sources, indexes, mapping })
        };
        self.own.get_or_init(make).as_ref().map_err(Clone::clone)
    }
}

/// Their number comes first, and all are zigzag varints. An empty list stands for the schema's first message.
fn take_indexes(body: &mut &[u8]) -> Option<Vec<usize>> {
    let mut next = || decode_varint(body).ok().filter(|coded| coded % 2 == 0).map(|coded| coded as usize / 2);
    match next()? {
        0 => Some(vec![0]),
        count => (0..count).map(|_| next()).collect(),
    }
}

fn put_indexes(indexes: &[usize], out: &mut Vec<u8>) {
    let listed = if indexes == [0] { &[] } else { indexes };
    for number in [listed.len()].iter().chain(listed) {
        encode_varint(*number as u64 * 2, out);
    }
}
