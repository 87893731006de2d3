//! From Avro's values to a table's.
//!
//! A message has its writer's schema. The table's own, the reader's, gives aliases and defaults.

use apache_avro::Schema;
use apache_avro::schema::{RecordField, RecordSchema};
use apache_avro::types::Value as Datum;
use isobar_types::time::DAY;
use isobar_types::{Field, Type, Value, decimal, text};

use super::schema::ParsedSchema;
use crate::format::registry::NoSchema;
use crate::format::times::{NANOS_PER_MICRO, NANOS_PER_MILLI};

/// Why a message is a bad row. The text follows the message's position.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    NoSchema(#[from] NoSchema),
    #[error(": the message is not a record of its Avro schema ({0:.200})")]
    Undecodable(String),
    #[error(": the message is longer than a record of its Avro schema")]
    TrailingBytes,
    #[error(": its Avro schema is not that of a record")]
    NotRecord,
    #[error(", column `{column}`: Avro's {found:.80} is not a valid {kind}")]
    WrongType { column: String, found: String, kind: Type },
}

/// A part of a schema.
#[derive(Clone, Copy)]
struct Part<'a> {
    schema: &'a Schema,
    whole: &'a ParsedSchema,
}

impl<'a> Part<'a> {
    fn of(whole: &'a ParsedSchema) -> Self {
        Self { schema: &whole.schema, whole }
    }

    fn at(self, schema: &'a Schema) -> Self {
        Self { schema, ..self }
    }

    /// What a union holds, with its own schema.
    fn branch(self, datum: &Datum) -> (&Datum, Self) {
        match (datum, self.whole.resolve(self.schema)) {
            (Datum::Union(at, inner), Schema::Union(union)) => {
                self.at(&union.variants()[*at as usize]).branch(inner)
            }
            (_, schema) => (datum, self.at(schema)),
        }
    }

    fn record(self) -> Option<&'a RecordSchema> {
        self.whole.record(self.schema)
    }

    fn field(self, name: &str) -> Option<&'a RecordField> {
        let record = self.record()?;
        record.fields.get(*record.lookup.get(name)?)
    }

    fn element(self) -> Option<Self> {
        Some(self.at(self.whole.element(self.schema)?))
    }
}

/// A value for each of the columns.
pub fn read_row(
    columns: &[Field],
    datum: &Datum,
    writer: &ParsedSchema,
    reader: &ParsedSchema,
) -> Result<Vec<Value<'static>>, ReadError> {
    let (datum, writer) = Part::of(writer).branch(datum);
    let Datum::Record(fields) = datum else {
        return Err(ReadError::NotRecord);
    };
    let column = |column: &Field| {
        read_field(column, fields, writer, Some(Part::of(reader))).ok_or_else(|| {
            let found = fields.iter().find(|(name, _)| *name == column.name).map(|(_, datum)| match datum {
                Datum::Union(_, inner) => format!("{inner:?}"),
                other => format!("{other:?}"),
            });
            ReadError::WrongType {
                column: column.name.clone(),
                found: found.unwrap_or("value".into()),
                kind: column.kind.clone(),
            }
        })
    };
    columns.iter().map(column).collect()
}

/// Whether the writer's schema has a field for the column, or the reader's a default.
pub fn is_given(name: &str, writer: &ParsedSchema, reader: &ParsedSchema) -> bool {
    let own = Part::of(reader).field(name);
    let has_default = own.and_then(|field| field.default.as_ref()).is_some_and(|default| !default.is_null());
    has_default || Part::of(writer).record().is_some_and(|written| position(name, written, own).is_some())
}

/// Of the written field for a column, whose `own` field may have aliases.
fn position(name: &str, written: &RecordSchema, own: Option<&RecordField>) -> Option<usize> {
    let others = own.into_iter().flat_map(|field| std::iter::once(&field.name).chain(&field.aliases));
    std::iter::once(name).chain(others.map(String::as_str)).find_map(|name| written.lookup.get(name)).copied()
}

fn read_field(
    Field { name, kind }: &Field,
    fields: &[(String, Datum)],
    writer: Part,
    reader: Option<Part>,
) -> Option<Value<'static>> {
    let written = writer.record()?;
    let own = reader.and_then(|reader| reader.field(name));
    let own_part = reader.zip(own).map(|(reader, field)| reader.at(&field.schema));
    if let Some(at) = position(name, written, own) {
        return read(kind, &fields.get(at)?.1, writer.at(&written.fields[at].schema), own_part);
    }
    match own.and_then(|field| field.default.as_ref()).zip(own_part) {
        Some((default, part)) if !default.is_null() => {
            read(kind, &part.whole.default(default, part.schema)?, part, None)
        }
        _ => Some(Value::Null),
    }
}

fn read(kind: &Type, datum: &Datum, writer: Part, reader: Option<Part>) -> Option<Value<'static>> {
    let (datum, writer) = writer.branch(datum);
    let element = |kind, item| read(kind, item, writer.element()?, reader.and_then(Part::element));
    let items: Option<_> = match (kind, datum) {
        (Type::Row(wanted), Datum::Record(fields)) => {
            wanted.iter().map(|field| read_field(field, fields, writer, reader)).collect()
        }
        (Type::Array(held), Datum::Array(items)) => items.iter().map(|item| element(held, item)).collect(),
        (Type::Map(key, held), Datum::Map(entries)) if **key == Type::String => {
            let mut entries = Vec::from_iter(entries);
            entries.sort_by_key(|(key, _)| *key);
            entries
                .into_iter()
                .map(|(key, item)| Some(Value::List(vec![key.clone().into(), element(held, item)?])))
                .collect()
        }
        (Type::String, Datum::Enum(_, symbol)) => {
            return Some(known_symbol(symbol, reader).to_owned().into());
        }
        _ => return read_plain(kind, datum, writer.schema),
    };
    items.map(Value::List)
}

/// A symbol that the reader's enum lacks becomes that enum's default, if it has one.
fn known_symbol<'a>(symbol: &'a str, reader: Option<Part<'a>>) -> &'a str {
    let own = reader.and_then(|part| {
        part.whole.find(part.schema, |branch| if let Schema::Enum(own) = branch { Some(own) } else { None })
    });
    own.filter(|own| own.symbols.iter().all(|known| known != symbol))
        .and_then(|own| own.default.as_deref())
        .unwrap_or(symbol)
}

fn read_plain(kind: &Type, datum: &Datum, schema: &Schema) -> Option<Value<'static>> {
    Some(match (kind, datum) {
        (_, Datum::Null) => Value::Null,
        (Type::Boolean, Datum::Boolean(flag)) => (*flag).into(),
        (Type::Float | Type::Double, Datum::Float(number)) => f64::from(*number).into(),
        (Type::Float | Type::Double, Datum::Double(number)) => kind.narrow(*number).into(),
        (Type::String, Datum::String(text)) => text.clone().into(),
        (Type::String, Datum::Bytes(bytes)) => String::from_utf8(bytes.clone()).ok()?.into(),
        (Type::String, Datum::Uuid(id)) => id.to_string().into(),
        (Type::Bytes, Datum::Bytes(bytes) | Datum::Fixed(_, bytes)) => bytes.clone().into(),
        (Type::Bytes, Datum::String(text)) => text.as_bytes().to_vec().into(),
        (Type::Bytes, Datum::Uuid(id)) => id.as_bytes().to_vec().into(),
        (Type::Bytes, Datum::Duration(duration)) => <[u8; 12]>::from(*duration).to_vec().into(),
        // Debezium writes a time with a zone so.
        (Type::Timestamp(_), Datum::String(written)) => text::parse(kind, written)?.into_owned(),
        (Type::Decimal(precision, scale), _) => {
            decimal::fit(decimal::parse(&spell_exact(datum, schema)?, *scale)?, *precision)?.into()
        }
        _ => {
            let (count, nanos_each) = counted(datum)?;
            match (kind, nanos_each.map(|each| i128::from(count) * each)) {
                _ if kind.is_integer() => Some(count).filter(|count| kind.wrap(*count) == *count)?.into(),
                (Type::Float | Type::Double, None) => kind.narrow(count as f64).into(),
                (Type::Date | Type::Timestamp(_), Some(nanos)) if matches!(datum, Datum::Date(_)) => {
                    kind.time_at(nanos)?
                }
                (Type::Time(_), Some(nanos))
                    if matches!(datum, Datum::TimeMillis(_) | Datum::TimeMicros(_)) =>
                {
                    kind.time_at(nanos)?
                }
                (_, Some(_)) if matches!(datum, Datum::TimeMillis(_) | Datum::TimeMicros(_)) => return None,
                // As in Flink, a plain `long` counts milliseconds.
                (Type::Timestamp(_), nanos) => {
                    kind.time_at(nanos.unwrap_or(i128::from(count) * NANOS_PER_MILLI))?
                }
                _ => return None,
            }
        }
    })
}

/// The whole number that a value is stored as and, for a time, the nanoseconds that each stands for.
fn counted(datum: &Datum) -> Option<(i64, Option<i128>)> {
    Some(match *datum {
        Datum::Int(number) => (number.into(), None),
        Datum::Long(number) => (number, None),
        Datum::Date(days) => (days.into(), Some(i128::from(DAY) * NANOS_PER_MICRO)),
        Datum::TimeMillis(count) => (count.into(), Some(NANOS_PER_MILLI)),
        Datum::TimestampMillis(count) | Datum::LocalTimestampMillis(count) => (count, Some(NANOS_PER_MILLI)),
        Datum::TimeMicros(count) | Datum::TimestampMicros(count) | Datum::LocalTimestampMicros(count) => {
            (count, Some(NANOS_PER_MICRO))
        }
        Datum::TimestampNanos(count) | Datum::LocalTimestampNanos(count) => (count, Some(1)),
        _ => return None,
    })
}

/// An exact number as its digits and an exponent.
fn spell_exact(datum: &Datum, schema: &Schema) -> Option<String> {
    match (datum, schema) {
        (Datum::Decimal(number), Schema::Decimal(written)) => {
            Some(format!("{}e-{}", decimal::from_bytes(&Vec::try_from(number).ok()?)?, written.scale))
        }
        // Debezium's `VariableScaleDecimal`.
        (Datum::Record(fields), _) => match &fields[..] {
            [(name, Datum::Int(scale)), (_, Datum::Bytes(bytes))] if name == "scale" => {
                Some(format!("{}e{}", decimal::from_bytes(bytes)?, scale.checked_neg()?))
            }
            _ => None,
        },
        (Datum::BigDecimal(number), _) => {
            let (digits, scale) = number.as_bigint_and_exponent();
            Some(format!("{digits}e{}", scale.checked_neg()?))
        }
        (Datum::Int(_) | Datum::Long(_), _) => counted(datum).map(|(number, _)| number.to_string()),
        _ => None,
    }
}
