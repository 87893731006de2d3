//! From Protobuf's values to a table's.

use chrono::{NaiveDate, NaiveTime};
use isobar_types::time::{self, HOUR, MINUTE, SECOND};
use isobar_types::{Field, Type, Value, decimal};
use protox::prost_reflect::{DynamicMessage, Value as Held};

use super::mapping::{FieldMapping, Mapping, RowMapping, Standard};
use crate::format::registry::NoSchema;
use crate::format::times::NANOS_PER_MICRO;

/// Why a message is a bad row. The text follows the message's position.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    NoSchema(#[from] NoSchema),
    #[error(": the message does not name a type in its schema {0}")]
    NoSuchType(u32),
    #[error(": {0}")]
    Misfit(String),
    #[error(": the message is not a {name} ({why:.200}){}", if *.is_framed { FRAME_HINT } else { "" })]
    Undecodable { name: String, why: String, is_framed: bool },
    #[error(", column `{}`: the value is out of range for {}", .0.name, .0.kind)]
    OutOfRange(Field),
}

/// No field has the number 0, and Confluent's frame starts with that byte.
const FRAME_HINT: &str = "; if a schema registry's client wrote it, use 'protobuf-confluent'";

/// A value for each of the columns.
pub fn read_row(
    row: &RowMapping,
    bytes: &[u8],
    reads_defaults: bool,
) -> Result<Vec<Value<'static>>, ReadError> {
    let mut message =
        DynamicMessage::decode(row.message.clone(), bytes).map_err(|error| ReadError::Undecodable {
            name: row.message.full_name().into(),
            why: error.to_string(),
            is_framed: bytes.starts_with(&[0]),
        })?;
    Reader { reads_defaults }
        .fields(row, &mut message)
        .map_err(|column| ReadError::OutOfRange(column.clone()))
}

#[derive(Clone, Copy)]
struct Reader {
    reads_defaults: bool,
}

impl Reader {
    /// Fails with the column that cannot hold its value.
    fn fields<'a>(
        self,
        row: &'a RowMapping,
        message: &mut DynamicMessage,
    ) -> Result<Vec<Value<'static>>, &'a Field> {
        let mut values = Vec::with_capacity(row.columns.len());
        for (column, found) in &row.columns {
            values.push(match found {
                Some(found) => self.field(&column.kind, found, message).ok_or(column)?,
                None => Value::Null,
            });
        }
        Ok(values)
    }

    /// As in Flink, an empty array or map counts as not set. A plain scalar of proto3 always counts as set.
    fn field(
        self,
        kind: &Type,
        FieldMapping { field, mapping }: &FieldMapping,
        message: &mut DynamicMessage,
    ) -> Option<Value<'static>> {
        if let Some(held) = message.take_field(field) {
            return self.value(kind, mapping, held);
        }
        let has_default = match mapping {
            Mapping::Scalar(_) | Mapping::Enum(_) => self.reads_defaults || !field.supports_presence(),
            Mapping::Row(_) | Mapping::Repeated(_) | Mapping::Map(..) => self.reads_defaults,
            Mapping::Wrapper(..) | Mapping::Standard(..) => false,
        };
        if has_default {
            self.value(kind, mapping, Held::default_value_for_field(field))
        } else {
            Some(Value::Null)
        }
    }

    fn value(self, kind: &Type, mapping: &Mapping, held: Held) -> Option<Value<'static>> {
        Some(match (kind, mapping, held) {
            // A value that is newer than the schema has no name.
            (_, Mapping::Enum(values), Held::EnumNumber(number)) => values
                .get_value(number)
                .map_or_else(|| number.to_string(), |value| value.name().into())
                .into(),
            (_, Mapping::Wrapper(..), Held::Message(wrapper)) => {
                scalar(kind, wrapper.get_field_by_number(1)?.into_owned())?
            }
            (_, Mapping::Standard(which, _), Held::Message(message)) => standard(kind, *which, &message)?,
            (_, Mapping::Row(row), Held::Message(mut message)) => {
                Value::List(self.fields(row, &mut message).ok()?)
            }
            (Type::Array(element), Mapping::Repeated(mapping), Held::List(items)) => Value::List(
                items.into_iter().map(|item| self.value(element, mapping, item)).collect::<Option<_>>()?,
            ),
            (Type::Map(key_kind, value_kind), Mapping::Map(_, mapping), Held::Map(entries)) => {
                let mut entries = Vec::from_iter(entries);
                entries.sort_by(|(one, _), (other, _)| one.cmp(other));
                let pairs = entries.into_iter().map(|(key, item)| {
                    Some(Value::List(vec![
                        scalar(key_kind, key.into())?,
                        self.value(value_kind, mapping, item)?,
                    ]))
                });
                Value::List(pairs.collect::<Option<_>>()?)
            }
            (_, _, held) => scalar(kind, held)?,
        })
    }
}

fn scalar(kind: &Type, held: Held) -> Option<Value<'static>> {
    let number: i128 = match held {
        Held::Bool(flag) => return Some(flag.into()),
        Held::String(text) => return Some(text.into()),
        Held::Bytes(bytes) => return Some(Vec::from(bytes).into()),
        Held::F32(number) => return Some(f64::from(number).into()),
        Held::F64(number) => return Some(kind.narrow(number).into()),
        Held::I32(number) | Held::EnumNumber(number) => number.into(),
        Held::U32(number) => number.into(),
        Held::I64(number) => number.into(),
        Held::U64(number) => number.into(),
        Held::Message(_) | Held::List(_) | Held::Map(_) => return None,
    };
    match kind {
        Type::Decimal(precision, _) => decimal::fit(number, *precision).map(Value::from),
        _ => i64::try_from(number).ok().filter(|number| kind.wrap(*number) == *number).map(Value::from),
    }
}

fn standard(kind: &Type, which: Standard, message: &DynamicMessage) -> Option<Value<'static>> {
    let part = |number| scalar(&Type::BigInt, message.get_field_by_number(number)?.into_owned())?.integer();
    let in_nanos = |count: i64, unit: i64| i128::from(count) * i128::from(unit) * NANOS_PER_MICRO;
    match which {
        Standard::Timestamp => kind.time_at(in_nanos(part(1)?, SECOND) + i128::from(part(2)?)),
        Standard::TimeOfDay => {
            let whole = in_nanos(part(1)?, HOUR) + in_nanos(part(2)?, MINUTE) + in_nanos(part(3)?, SECOND);
            let nanos = whole + i128::from(part(4)?);
            kind.time_at(Some(nanos).filter(|nanos| (0..in_nanos(1, time::DAY)).contains(nanos))?)
        }
        Standard::Date => {
            let day = NaiveDate::from_ymd_opt(part(1)? as i32, part(2)? as u32, part(3)? as u32)?;
            Some(time::from_civil(day.and_time(NaiveTime::MIN)).into())
        }
        Standard::Decimal => {
            let digits = decimal::from_bytes(message.get_field_by_number(1)?.as_bytes()?)?;
            let (precision, scale) = kind.digits()?;
            decimal::fit(decimal::parse(&format!("{digits}e{}", -part(3)?), scale)?, precision)
                .map(Value::from)
        }
    }
}
