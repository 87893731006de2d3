//! The Avro schema that Flink derives from a table, and any schema made ready for use.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{Name, RecordSchema, ResolvedSchema};
use apache_avro::types::Value as Datum;
use isobar_dataflow::{Nullability, TableSpec};
use isobar_types::{Field, Type};
use serde_json::{Value, json};

use super::connect;
use crate::format::registry::{Parsed, Reference};

/// The name that Flink gives a table's record.
const RECORD: &str = "org.apache.flink.avro.generated.record";

/// Why a schema cannot be made or used.
#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    /// In the words of the Avro library.
    #[error("{0}")]
    Invalid(String),
    #[error("the Avro schema has no field for `{column}`; the nearest is `{nearest}`")]
    NoField { column: String, nearest: String },
    #[error("Avro has no type for {0}; CAST it, or use 'json'")]
    NoType(Type),
}

impl From<apache_avro::Error> for SchemaError {
    fn from(error: apache_avro::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// A schema with the types that it names.
pub struct ParsedSchema {
    pub schema: Schema,
    pub references: Vec<Schema>,
    named: HashMap<Name, Schema>,
}

impl Parsed for ParsedSchema {
    const LANGUAGE: &'static str = "Avro";

    fn parse(text: &str, references: &[Reference]) -> Result<Self, String> {
        let references =
            Vec::from_iter(references.iter().map(|other| connect::with_logical_types(&other.text)));
        Self::new(&connect::with_logical_types(text), &references).map_err(|why| why.to_string())
    }
}

impl ParsedSchema {
    /// `references` are the schemas of the types that it only names, each after those that it needs itself.
    pub fn new(text: &str, references: &[String]) -> Result<Self, SchemaError> {
        let (schema, others) = Schema::parse_str_with_list(text, references)?;
        let resolved = ResolvedSchema::try_from(Vec::from_iter(others.iter().chain([&schema])))?;
        let named =
            resolved.get_names().iter().map(|(name, named)| (name.clone(), (*named).clone())).collect();
        Ok(Self { schema, references: others, named })
    }

    /// The branch of a union that `pick` takes, or the schema itself.
    pub fn find<'a, T>(&'a self, schema: &'a Schema, pick: impl Fn(&'a Schema) -> Option<T>) -> Option<T> {
        match self.resolve(schema) {
            Schema::Union(union) => union.variants().iter().find_map(|variant| pick(self.resolve(variant))),
            other => pick(other),
        }
    }

    /// Refuses a column, or a field inside one, that the record has no field for.
    pub fn check_holds(&self, columns: &[Field], record: &Schema) -> Result<(), SchemaError> {
        let Some(record) = self.record(record) else { return Ok(()) };
        for Field { name, kind } in columns {
            let Some(field) =
                record.fields.iter().find(|field| field.name == *name || field.aliases.contains(name))
            else {
                let names = record.fields.iter().map(|field| field.name.as_str());
                let (near, _) = isobar_types::nearest(name, names).unwrap_or_default();
                return Err(SchemaError::NoField { column: name.clone(), nearest: near.to_string() });
            };
            self.check_part(kind, &field.schema)?;
        }
        Ok(())
    }

    fn check_part(&self, kind: &Type, schema: &Schema) -> Result<(), SchemaError> {
        match kind {
            Type::Row(fields) => self.check_holds(fields, schema),
            Type::Array(part) | Type::Map(_, part) => {
                self.element(schema).map_or(Ok(()), |element| self.check_part(part, element))
            }
            _ => Ok(()),
        }
    }

    /// A field's default as a value of its schema.
    pub fn default(&self, json: &Value, schema: &Schema) -> Option<Datum> {
        Datum::try_from(json.clone()).ok()?.resolve_schemata(schema, vec![&self.schema]).ok()
    }

    pub fn record<'a>(&'a self, schema: &'a Schema) -> Option<&'a RecordSchema> {
        self.find(schema, |schema| if let Schema::Record(record) = schema { Some(record) } else { None })
    }

    /// What an array or a map holds.
    pub fn element<'a>(&'a self, schema: &'a Schema) -> Option<&'a Schema> {
        self.find(schema, |schema| match schema {
            Schema::Array(array) => Some(&*array.items),
            Schema::Map(map) => Some(&*map.types),
            _ => None,
        })
    }

    /// A part of the schema, or what it names.
    pub fn resolve<'a>(&'a self, part: &'a Schema) -> &'a Schema {
        if let Schema::Ref { name } = part { self.named.get(name).unwrap_or(part) } else { part }
    }
}

/// `is_legacy` says whether a `TIMESTAMP` is an Avro timestamp, and not a local one.
pub fn derive(table: &TableSpec, is_legacy: bool) -> Result<String, SchemaError> {
    Ok(record(RECORD, &table.declared_columns(), &table.nullability(), is_legacy)?.to_string())
}

/// The same for Debezium's records, with the table's stored columns in `before` and `after`.
pub fn derive_envelope(table: &TableSpec, is_legacy: bool) -> Result<String, SchemaError> {
    let stored =
        table.select(&Vec::from_iter((0..table.columns.len()).filter(|at| !table.metadata.contains_key(at))));
    let row = Type::Row(stored.declared_columns());
    let fields =
        [Field::new("before", row.clone()), Field::new("after", row), Field::new("op", Type::String)];
    let of_row = Nullability { is_required: false, ..stored.nullability() };
    let nullability = Nullability { is_required: true, parts: vec![of_row.clone(), of_row] };
    Ok(record(RECORD, &fields, &nullability, is_legacy)?.to_string())
}

fn record(
    name: &str,
    fields: &[Field],
    nullability: &Nullability,
    is_legacy: bool,
) -> Result<Value, SchemaError> {
    let field = |(at, Field { name: own, kind }): (usize, &Field)| {
        let kind = of_type(&format!("{name}_{own}"), kind, nullability.part(at), is_legacy)?;
        Ok(match nullability.part(at).is_required {
            true => json!({"name": own, "type": kind}),
            false => json!({"name": own, "type": ["null", kind], "default": null}),
        })
    };
    let fields: Result<Vec<_>, SchemaError> = fields.iter().enumerate().map(field).collect();
    Ok(json!({"type": "record", "name": name, "fields": fields?}))
}

fn of_type(
    name: &str,
    kind: &Type,
    nullability: &Nullability,
    is_legacy: bool,
) -> Result<Value, SchemaError> {
    let logical = |base, logical: &str| json!({"type": base, "logicalType": logical});
    let part = |kind, at| {
        let part = nullability.part(at);
        of_type(name, kind, part, is_legacy)
            .map(|schema| if part.is_required { schema } else { json!(["null", schema]) })
    };
    Ok(match kind {
        Type::Boolean => json!("boolean"),
        Type::TinyInt | Type::SmallInt | Type::Int => json!("int"),
        Type::BigInt => json!("long"),
        Type::Float => json!("float"),
        Type::Double => json!("double"),
        Type::String | Type::Json => json!("string"),
        Type::Bytes => json!("bytes"),
        Type::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Date => logical("int", "date"),
        Type::Time(0..=3) => logical("int", "time-millis"),
        Type::Time(_) => logical("long", "time-micros"),
        Type::Timestamp(precision) | Type::Zoned(precision, _) => {
            let local = if is_legacy || matches!(kind, Type::Zoned(..)) { "" } else { "local-" };
            let unit = match precision {
                ..=3 => "millis",
                4..=6 => "micros",
                _ => "nanos",
            };
            logical("long", &format!("{local}timestamp-{unit}"))
        }
        Type::Row(fields) => record(name, fields, nullability, is_legacy)?,
        Type::Array(element) => json!({"type": "array", "items": part(element, 0)?}),
        Type::Map(key, value) if **key == Type::String => json!({"type": "map", "values": part(value, 1)?}),
        other => return Err(SchemaError::NoType(other.clone())),
    })
}
