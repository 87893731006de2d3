//! The Avro schema that Flink derives from a table, and any schema made ready for use.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{Name, ResolvedSchema};
use isobar_dataflow::{Field, TableSpec, Type};
use serde_json::{Value, json};

const RECORD: &str = "org.apache.flink.avro.generated.record";

pub struct Parsed {
    pub schema: Schema,
    named: HashMap<Name, Schema>,
}

impl Parsed {
    pub fn new(text: &str) -> Result<Self, String> {
        let schema = Schema::parse_str(text).map_err(|error| error.to_string())?;
        let resolved = ResolvedSchema::try_from(&schema).map_err(|error| error.to_string())?;
        let named = resolved.get_names().iter().map(|(name, it)| (name.clone(), (*it).clone())).collect();
        Ok(Self { schema, named })
    }

    /// A part of the schema, or what it names.
    pub fn resolve<'a>(&'a self, part: &'a Schema) -> &'a Schema {
        if let Schema::Ref { name } = part { self.named.get(name).unwrap_or(part) } else { part }
    }
}

/// `is_legacy` says whether a `TIMESTAMP` is an Avro timestamp, and not a local one.
pub fn derive(table: &TableSpec, is_legacy: bool) -> Result<String, String> {
    Ok(record(RECORD, &table.columns, &table.required, is_legacy)?.to_string())
}

fn record(name: &str, fields: &[Field], required: &[usize], is_legacy: bool) -> Result<Value, String> {
    let field = |(at, Field { name: own, kind }): (usize, &Field)| {
        let kind = of_type(&format!("{name}_{own}"), kind, is_legacy)?;
        Ok(match required.contains(&at) {
            true => json!({"name": own, "type": kind}),
            false => json!({"name": own, "type": ["null", kind], "default": null}),
        })
    };
    let fields: Result<Vec<_>, String> = fields.iter().enumerate().map(field).collect();
    Ok(json!({"type": "record", "name": name, "fields": fields?}))
}

fn of_type(name: &str, kind: &Type, is_legacy: bool) -> Result<Value, String> {
    let logical = |base, logical: &str| json!({"type": base, "logicalType": logical});
    let nullable = |kind| of_type(name, kind, is_legacy).map(|it| json!(["null", it]));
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
        Type::Timestamp(precision) => {
            let (local, unit) =
                (if is_legacy { "" } else { "local-" }, if *precision > 3 { "micros" } else { "millis" });
            logical("long", &format!("{local}timestamp-{unit}"))
        }
        Type::Row(fields) => record(name, fields, &[], is_legacy)?,
        Type::Array(element) => json!({"type": "array", "items": nullable(element)?}),
        Type::Map(key, value) if **key == Type::String => json!({"type": "map", "values": nullable(value)?}),
        other => return Err(format!("Avro has no type for {other}; CAST it, or use 'json'")),
    })
}
