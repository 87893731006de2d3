//! From a table's values to Avro's.

use apache_avro::Schema;
use apache_avro::schema::{RecordField, RecordSchema};
use apache_avro::types::Value as Datum;
use isobar_types::time::{DAY, MILLISECOND};
use isobar_types::{Field, Type, Value, decimal};

use super::schema::ParsedSchema;
use crate::format::times::{NANOS_PER_MICRO, NANOS_PER_MILLI};

/// Why a row cannot be written with the table's schema.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("the Avro schema must be a record's")]
    NotRecord,
    #[error("the Avro schema's field `{field}` cannot hold {what}")]
    Misfit { field: String, what: String },
}

/// A field that no column is named for has its default, or else is NULL.
pub fn write_row(columns: &[Field], row: &[Value], parsed: &ParsedSchema) -> Result<Datum, WriteError> {
    let Schema::Record(record) = &parsed.schema else {
        return Err(WriteError::NotRecord);
    };
    write_record(columns, row, record, parsed)
}

fn write_record(
    columns: &[Field],
    row: &[Value],
    record: &RecordSchema,
    parsed: &ParsedSchema,
) -> Result<Datum, WriteError> {
    let field = |RecordField { name, schema, aliases, default, .. }: &RecordField| {
        let at = columns
            .iter()
            .position(|column| column.name == *name)
            .or_else(|| columns.iter().position(|column| aliases.contains(&column.name)));
        if let Some(default) =
            default.as_ref().filter(|_| at.is_none()).and_then(|json| parsed.default(json, schema))
        {
            return Ok((name.clone(), default));
        }
        let (kind, value) = at.map_or((&Type::Null, &Value::Null), |at| (&columns[at].kind, &row[at]));
        let misfit = || {
            let what = if value.is_null() { "NULL".into() } else { format!("this {kind}") };
            WriteError::Misfit { field: name.clone(), what }
        };
        Ok((name.clone(), write(kind, value, schema, parsed).ok_or_else(misfit)?))
    };
    record.fields.iter().map(field).collect::<Result<_, _>>().map(Datum::Record)
}

/// `None` if the schema cannot hold the value.
fn write(kind: &Type, value: &Value, schema: &Schema, parsed: &ParsedSchema) -> Option<Datum> {
    Some(match (parsed.resolve(schema), value, kind) {
        (Schema::Union(union), ..) => {
            let fits =
                |(at, variant)| Some(Datum::Union(at as u32, write(kind, value, variant, parsed)?.into()));
            union.variants().iter().enumerate().find_map(fits)?
        }
        (Schema::Null, Value::Null, _) => Datum::Null,
        (Schema::Boolean, Value::Boolean(flag), _) => Datum::Boolean(*flag),
        (Schema::Int, Value::Integer(number), _) if kind.is_integer() => {
            Datum::Int((*number).try_into().ok()?)
        }
        (Schema::Long, Value::Integer(number), _) if kind.is_integer() => Datum::Long(*number),
        (Schema::Double, Value::Integer(number), Type::TinyInt | Type::SmallInt | Type::Int) => {
            Datum::Double(*number as f64)
        }
        (Schema::BigDecimal, Value::Decimal(digits), Type::Decimal(_, scale)) => {
            Datum::BigDecimal(apache_avro::BigDecimal::new((*digits).into(), (*scale).into()))
        }
        (Schema::Duration(_), Value::Bytes(bytes), _) => {
            Datum::Duration(<[u8; 12]>::try_from(&**bytes).ok()?.into())
        }
        (Schema::Float, Value::Float(number), _) => Datum::Float(*number as f32),
        (Schema::Double, Value::Float(number), _) => Datum::Double(*number),
        (Schema::String, Value::Text(text), _) => Datum::String(text.to_string()),
        (Schema::Uuid(_), Value::Text(text), _) => Datum::Uuid(text.parse().ok()?),
        (Schema::Enum(choices), Value::Text(text), _) => {
            Datum::Enum(choices.symbols.iter().position(|symbol| symbol == text)? as u32, text.to_string())
        }
        (Schema::Bytes, Value::Bytes(bytes), _) => Datum::Bytes(bytes.to_vec()),
        (Schema::Fixed(fixed), Value::Bytes(bytes), _) if fixed.size == bytes.len() => {
            Datum::Fixed(fixed.size, bytes.to_vec())
        }
        (Schema::Decimal(wanted), Value::Decimal(digits), Type::Decimal(..)) => {
            let digits = decimal::rescale(
                *digits,
                kind.scale(),
                u8::try_from(wanted.scale).ok().filter(|scale| *scale <= decimal::MAX_PRECISION)?,
            )?;
            let digits =
                decimal::fit(digits, wanted.precision.get().min(decimal::MAX_PRECISION.into()) as u8)?;
            Datum::Decimal(apache_avro::Decimal::new(decimal::to_bytes(digits)).ok()?)
        }
        (Schema::Date, Value::Integer(micros), Type::Date) => Datum::Date((micros / DAY).try_into().ok()?),
        (Schema::TimeMillis, Value::Integer(micros), Type::Time(_)) => {
            Datum::TimeMillis((micros / MILLISECOND) as i32)
        }
        (Schema::TimeMicros, Value::Integer(micros), Type::Time(_)) => Datum::TimeMicros(*micros),
        (schema, Value::Integer(_) | Value::Decimal(_), Type::Timestamp(_)) => {
            let count = |nanos_each: i128| i64::try_from(value.nanos()?.div_euclid(nanos_each)).ok();
            match schema {
                Schema::TimestampMillis => Datum::TimestampMillis(count(NANOS_PER_MILLI)?),
                Schema::LocalTimestampMillis => Datum::LocalTimestampMillis(count(NANOS_PER_MILLI)?),
                Schema::TimestampMicros => Datum::TimestampMicros(count(NANOS_PER_MICRO)?),
                Schema::LocalTimestampMicros => Datum::LocalTimestampMicros(count(NANOS_PER_MICRO)?),
                Schema::TimestampNanos => Datum::TimestampNanos(count(1)?),
                Schema::LocalTimestampNanos => Datum::LocalTimestampNanos(count(1)?),
                Schema::Long => Datum::Long(count(NANOS_PER_MILLI)?),
                _ => return None,
            }
        }
        (Schema::Record(record), Value::List(items), Type::Row(fields)) => {
            write_record(fields, items, record, parsed).ok()?
        }
        (Schema::Array(array), Value::List(items), Type::Array(element)) => Datum::Array(
            items.iter().map(|item| write(element, item, &array.items, parsed)).collect::<Option<_>>()?,
        ),
        (Schema::Map(map), Value::List(entries), Type::Map(_, held)) => {
            let entry = |entry: &Value| {
                Some((
                    entry.items()[0].text()?.to_owned(),
                    write(held, &entry.items()[1], &map.types, parsed)?,
                ))
            };
            Datum::Map(entries.iter().map(entry).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}
