//! The columns that an Avro schema implies, for a table that lists none.

use apache_avro::Schema;
use apache_avro::schema::RecordSchema;
use isobar_types::{Field, Type, decimal};

use super::schema::ParsedSchema;

/// A record may hold itself, and one that is named twice at each level doubles.
const MAX_DEPTH: usize = 32;
const MAX_FIELDS: usize = 100_000;

pub fn of(parsed: &ParsedSchema) -> Result<Vec<Field>, String> {
    let record = parsed.record(&parsed.schema).ok_or("its schema is not that of a record")?;
    let mut walk = Walk { parsed, fields_left: MAX_FIELDS };
    walk.fields(record, 0)
        .map_err(|name| format!("no SQL type fits its field `{name}`; list the columns that you need"))
}

struct Walk<'a> {
    parsed: &'a ParsedSchema,
    fields_left: usize,
}

impl<'a> Walk<'a> {
    /// Fails with the name of a field that has no type.
    fn fields(&mut self, record: &'a RecordSchema, depth: usize) -> Result<Vec<Field>, &'a str> {
        let mut fields = Vec::new();
        for field in &record.fields {
            fields.push(Field::new(&field.name, self.kind(&field.schema, depth).ok_or(&*field.name)?));
        }
        Ok(fields)
    }

    fn kind(&mut self, schema: &'a Schema, depth: usize) -> Option<Type> {
        self.fields_left = self.fields_left.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        Some(match self.parsed.resolve(schema) {
            Schema::Boolean => Type::Boolean,
            Schema::Int => Type::Int,
            Schema::Long => Type::BigInt,
            Schema::Float => Type::Float,
            Schema::Double => Type::Double,
            Schema::Null | Schema::String | Schema::Enum(_) | Schema::Uuid(_) => Type::String,
            Schema::Bytes | Schema::Fixed(_) | Schema::Duration(_) => Type::Bytes,
            Schema::Decimal(number) => Type::Decimal(
                u8::try_from(number.precision.get())
                    .ok()
                    .filter(|digits| *digits <= decimal::MAX_PRECISION)?,
                number.scale.try_into().ok()?,
            ),
            Schema::Date => Type::Date,
            Schema::TimeMillis => Type::Time(3),
            Schema::TimeMicros => Type::Time(6),
            Schema::TimestampMillis | Schema::LocalTimestampMillis => Type::Timestamp(3),
            Schema::TimestampMicros | Schema::LocalTimestampMicros => Type::Timestamp(6),
            Schema::TimestampNanos | Schema::LocalTimestampNanos => Type::Timestamp(9),
            Schema::Array(array) => Type::Array(self.kind(&array.items, depth + 1)?.into()),
            Schema::Map(map) => Type::Map(Type::String.into(), self.kind(&map.types, depth + 1)?.into()),
            Schema::Record(record) if !record.fields.is_empty() => {
                Type::Row(self.fields(record, depth + 1).ok()?)
            }
            Schema::Union(union) => {
                let held = union.variants().iter().filter(|variant| !matches!(variant, Schema::Null));
                let [only] = Vec::from_iter(held)[..] else { return None };
                self.kind(only, depth)?
            }
            _ => return None,
        })
    }
}
