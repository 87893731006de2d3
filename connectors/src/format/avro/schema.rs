//! The Avro schema that Flink derives from a table, and any schema made ready for use.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{Name, RecordSchema, ResolvedSchema};
use apache_avro::types::Value as Datum;
use isobar_dataflow::{Nullability, TableSpec};
use isobar_types::{Field, Type};
use serde_json::{Value, json};

const RECORD: &str = "org.apache.flink.avro.generated.record";

pub struct Parsed {
    pub schema: Schema,
    pub references: Vec<Schema>,
    named: HashMap<Name, Schema>,
}

impl Parsed {
    /// `references` are the schemas of the types that it only names, each after those that it needs itself.
    pub fn new(text: &str, references: &[String]) -> Result<Self, String> {
        let (schema, others) =
            Schema::parse_str_with_list(text, references).map_err(|error| error.to_string())?;
        let resolved = ResolvedSchema::try_from(Vec::from_iter(others.iter().chain([&schema])));
        let resolved = resolved.map_err(|error| error.to_string())?;
        let named = resolved.get_names().iter().map(|(name, it)| (name.clone(), (*it).clone())).collect();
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
    pub fn check_holds(&self, columns: &[Field], record: &Schema) -> Result<(), String> {
        let Some(record) = self.record(record) else { return Ok(()) };
        for Field { name, kind } in columns {
            let Some(field) =
                record.fields.iter().find(|field| field.name == *name || field.aliases.contains(name))
            else {
                let names = record.fields.iter().map(|field| field.name.as_str());
                let (near, _) = isobar_types::nearest(name, names).unwrap_or_default();
                return Err(format!("the Avro schema has no field for `{name}`; the nearest is `{near}`"));
            };
            self.check_part(kind, &field.schema)?;
        }
        Ok(())
    }

    fn check_part(&self, kind: &Type, schema: &Schema) -> Result<(), String> {
        match kind {
            Type::Row(fields) => self.check_holds(fields, schema),
            Type::Array(part) | Type::Map(_, part) => {
                self.element(schema).map_or(Ok(()), |it| self.check_part(part, it))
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
pub fn derive(table: &TableSpec, is_legacy: bool) -> Result<String, String> {
    Ok(record(RECORD, &table.declared_columns(), &table.nullability(), is_legacy)?.to_string())
}

fn record(name: &str, fields: &[Field], nullability: &Nullability, is_legacy: bool) -> Result<Value, String> {
    let field = |(at, Field { name: own, kind }): (usize, &Field)| {
        let kind = of_type(&format!("{name}_{own}"), kind, nullability.part(at), is_legacy)?;
        Ok(match nullability.part(at).is_required {
            true => json!({"name": own, "type": kind}),
            false => json!({"name": own, "type": ["null", kind], "default": null}),
        })
    };
    let fields: Result<Vec<_>, String> = fields.iter().enumerate().map(field).collect();
    Ok(json!({"type": "record", "name": name, "fields": fields?}))
}

fn of_type(name: &str, kind: &Type, nullability: &Nullability, is_legacy: bool) -> Result<Value, String> {
    let logical = |base, logical: &str| json!({"type": base, "logicalType": logical});
    let part = |kind, at| {
        let part = nullability.part(at);
        of_type(name, kind, part, is_legacy).map(|it| if part.is_required { it } else { json!(["null", it]) })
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
        other => return Err(format!("Avro has no type for {other}; CAST it, or use 'json'")),
    })
}
