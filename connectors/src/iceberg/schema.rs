//! Iceberg's types: those of a new table, and whether a table's can hold a job's.
//!
//! A file's columns are known by their ids, which a catalog may choose anew. So they always come from the loaded table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Fields, TimeUnit};
use isobar_dataflow::Nullability;
use isobar_types::{Field, Type, nearest};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "struct", rename_all = "kebab-case")]
pub struct Schema {
    #[serde(default)]
    pub schema_id: i32,
    #[serde(default)]
    pub identifier_field_ids: Vec<i32>,
    pub fields: Vec<NestedField>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct NestedField {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Kind {
    Primitive(String),
    Nested(Box<Nested>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "kebab-case")]
pub enum Nested {
    Struct { fields: Vec<NestedField> },
    List { element_id: i32, element: Kind, element_required: bool },
    Map { key_id: i32, key: Kind, value_id: i32, value: Kind, value_required: bool },
}

/// Numbers the fields of a new table.
#[derive(Default)]
pub struct FieldIds {
    pub last: i32,
}

impl FieldIds {
    fn next(&mut self) -> i32 {
        self.last += 1;
        self.last
    }

    /// The fields of each level are numbered before their parts, as catalogs do it.
    pub fn fields(
        &mut self,
        fields: &[Field],
        nullability: &Nullability,
    ) -> Result<Vec<NestedField>, String> {
        let ids = Vec::from_iter(fields.iter().map(|_| self.next()));
        let field = |(at, Field { name, kind }): (usize, &Field)| {
            let nullability = nullability.part(at);
            let kind = self.kind(kind, nullability).map_err(|why| format!("`{name}`: {why}"))?;
            Ok(NestedField { id: ids[at], name: name.clone(), required: nullability.is_required, kind })
        };
        fields.iter().enumerate().map(field).collect()
    }

    fn kind(&mut self, kind: &Type, nullability: &Nullability) -> Result<Kind, String> {
        let nested = match kind {
            Type::Row(fields) => Nested::Struct { fields: self.fields(fields, nullability)? },
            Type::Array(element) => Nested::List {
                element_id: self.next(),
                element: self.kind(element, nullability.part(0))?,
                element_required: nullability.part(0).is_required,
            },
            Type::Map(key, value) => Nested::Map {
                key_id: self.next(),
                value_id: self.next(),
                key: self.kind(key, nullability.part(0))?,
                value: self.kind(value, nullability.part(1))?,
                value_required: nullability.part(1).is_required,
            },
            _ => {
                return primitive(kind)
                    .map(Kind::Primitive)
                    .ok_or_else(|| format!("Iceberg has no {kind}; declare another type"));
            }
        };
        Ok(Kind::Nested(nested.into()))
    }
}

fn primitive(kind: &Type) -> Option<String> {
    let name = match kind {
        Type::Boolean => "boolean",
        Type::TinyInt | Type::SmallInt | Type::Int => "int",
        Type::BigInt => "long",
        Type::Float => "float",
        Type::Double => "double",
        Type::Decimal(precision, scale) => return Some(format!("decimal({precision}, {scale})")),
        Type::String => "string",
        Type::Bytes => "binary",
        Type::Date => "date",
        Type::Time(_) => "time",
        Type::Timestamp(0..=6) => "timestamp",
        Type::Zoned(0..=6, _) => "timestamptz",
        _ => return None,
    };
    Some(name.into())
}

impl Kind {
    /// How a primitive is held. `None` for one that no job's type is like.
    pub fn held_as(&self) -> Option<DataType> {
        let Self::Primitive(name) = self else { return None };
        Some(match name.as_str() {
            "boolean" => DataType::Boolean,
            "int" => DataType::Int32,
            "long" => DataType::Int64,
            "float" => DataType::Float32,
            "double" => DataType::Float64,
            "string" => DataType::Utf8,
            "binary" => DataType::Binary,
            "date" => DataType::Date32,
            "time" => DataType::Time64(TimeUnit::Microsecond),
            "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
            "timestamptz" => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            other => {
                let (precision, scale) =
                    other.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
                DataType::Decimal128(precision.trim().parse().ok()?, scale.trim().parse().ok()?)
            }
        })
    }

    /// How the values of a job's type are written as this one. The error follows the column's name.
    fn holding(&self, declared: &Type) -> Result<DataType, String> {
        let misfit =
            || format!(" is {} in the table, which cannot hold a {declared}", serde_json::json!(self));
        let Self::Nested(nested) = self else {
            let own = primitive(declared).and_then(|name| Self::Primitive(name).held_as());
            return match own.zip(self.held_as()).ok_or_else(misfit)? {
                (DataType::Int32, held @ DataType::Int64) | (DataType::Float32, held @ DataType::Float64) => {
                    Ok(held)
                }
                (DataType::Decimal128(digits, scale), held @ DataType::Decimal128(most, same))
                    if digits <= most && scale == same =>
                {
                    Ok(held)
                }
                (own, held) if own == held => Ok(held),
                _ => Err(misfit()),
            };
        };
        let part = |name, id, kind: &Self, declared, is_required| {
            Ok::<_, String>(arrow_field(name, id, kind.holding(declared)?, is_required))
        };
        Ok(match (&**nested, declared) {
            (Nested::Struct { fields }, Type::Row(declared)) => {
                DataType::Struct(written(fields, declared).map_err(|why| format!(": {why}"))?)
            }
            (Nested::List { element_id, element, element_required }, Type::Array(declared)) => {
                DataType::List(part("element", *element_id, element, declared, *element_required)?.into())
            }
            (
                Nested::Map { key_id, key, value_id, value, value_required },
                Type::Map(declared_key, declared_value),
            ) => {
                let pair = vec![
                    part("key", *key_id, key, declared_key, true)?,
                    part("value", *value_id, value, declared_value, *value_required)?,
                ];
                DataType::Map(
                    Arc::new(ArrowField::new("key_value", DataType::Struct(pair.into()), false)),
                    false,
                )
            }
            _ => return Err(misfit()),
        })
    }
}

fn arrow_field(name: &str, id: i32, held: DataType, is_required: bool) -> ArrowField {
    ArrowField::new(name, held, !is_required)
        .with_metadata(HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())]))
}

/// The id that a file's field has in the table.
pub fn id_of(field: &ArrowField) -> i32 {
    field
        .metadata()
        .get(PARQUET_FIELD_ID_META_KEY)
        .and_then(|id| id.parse().ok())
        .expect("invariant: a written field has its id")
}

/// The field of a file for each of a job's, which is found by its name, or else by that in another case. The table's
/// other fields are left out, and so read as NULL.
pub fn written(fields: &[NestedField], declared: &[Field]) -> Result<Fields, String> {
    let field = |Field { name, kind }: &Field| {
        let exact = fields.iter().find(|field| field.name == *name);
        let found = exact
            .or_else(|| fields.iter().find(|field| field.name.eq_ignore_ascii_case(name)))
            .ok_or_else(|| {
                let (near, _) =
                    nearest(name, fields.iter().map(|field| field.name.as_str())).unwrap_or_default();
                format!("the table has no `{name}`, and the nearest is `{near}`")
            })?;
        let held = found.kind.holding(kind).map_err(|why| format!("`{name}`{why}"))?;
        Ok(arrow_field(&found.name, found.id, held, found.required))
    };
    let written: Fields = declared.iter().map(field).collect::<Result<Vec<_>, String>>()?.into();
    match fields
        .iter()
        .find(|field| field.required && written.iter().all(|written| id_of(written) != field.id))
    {
        Some(field) => Err(format!("`{}` is required in the table, and is not declared", field.name)),
        None => Ok(written),
    }
}
