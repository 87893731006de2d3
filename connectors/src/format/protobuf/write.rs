//! From a table's values to Protobuf's.

use chrono::{Datelike, Timelike};
use isobar_types::{Type, Value, decimal, time};
use protox::prost_reflect::{
    Cardinality, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value as Held,
};

use super::mapping::{FieldMapping, Mapping, RowMapping, Standard};

/// Why a row cannot be written with the table's schema.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("the Protobuf field {} cannot hold this {kind}", field.full_name())]
    Misfit { field: FieldDescriptor, kind: Type },
    #[error("the Protobuf field {} is required, and its value is NULL", .0.full_name())]
    Required(FieldDescriptor),
    #[error("the Protobuf oneof {0} has more than one value; make the others NULL")]
    Oneof(String),
}

/// A NULL leaves its field unset. An array or a map cannot hold one, so there it is its type's default, as in Flink.
pub fn write_row(
    row: &RowMapping,
    values: &[Value],
    null_string: &str,
) -> Result<DynamicMessage, WriteError> {
    let mut message = DynamicMessage::new(row.message.clone());
    for ((column, found), value) in row.columns.iter().zip(values) {
        let Some(FieldMapping { field, mapping }) = found else { continue };
        if value.is_null() {
            if field.cardinality() == Cardinality::Required {
                return Err(WriteError::Required(field.clone()));
            }
            continue;
        }
        if let Some(oneof) = field.containing_oneof()
            && oneof.fields().any(|other| message.has_field(&other))
        {
            return Err(WriteError::Oneof(oneof.full_name().into()));
        }
        let held = Writer { field, null_string }.value(&column.kind, mapping, value)?;
        message.set_field(field, held);
    }
    Ok(message)
}

/// Writes what one field holds.
struct Writer<'a> {
    field: &'a FieldDescriptor,
    null_string: &'a str,
}

impl Writer<'_> {
    fn value(&self, kind: &Type, mapping: &Mapping, value: &Value) -> Result<Held, WriteError> {
        let misfit = || WriteError::Misfit { field: self.field.clone(), kind: kind.clone() };
        let held = match (kind, mapping) {
            _ if value.is_null() => self.default(mapping)?,
            (_, Mapping::Scalar(held)) => scalar(held, value),
            (_, Mapping::Enum(values)) => value
                .text()
                .and_then(|name| {
                    values.get_value_by_name(name).map(|found| found.number()).or(name.parse().ok())
                })
                .map(Held::EnumNumber),
            (_, Mapping::Wrapper(wrapper, held)) => {
                scalar(held, value).and_then(|held| message_of(wrapper, [held]))
            }
            (_, Mapping::Standard(which, message)) => {
                standard(kind, *which, value).and_then(|parts| message_of(message, parts))
            }
            (_, Mapping::Row(row)) => Some(Held::Message(write_row(row, value.items(), self.null_string)?)),
            (Type::Array(element), Mapping::Repeated(mapping)) => {
                let items = value.items().iter().map(|item| self.value(element, mapping, item));
                Some(Held::List(items.collect::<Result<_, _>>()?))
            }
            (Type::Map(key_kind, value_kind), Mapping::Map(of_key, of_value)) => {
                let entries = value.items().iter().map(Value::items).map(|pair| {
                    let key = self.value(key_kind, of_key, &pair[0])?.into_map_key().ok_or_else(misfit)?;
                    Ok((key, self.value(value_kind, of_value, &pair[1])?))
                });
                Some(Held::Map(entries.collect::<Result<_, _>>()?))
            }
            _ => None,
        };
        held.ok_or_else(misfit)
    }

    /// For a NULL in an array or a map.
    fn default(&self, mapping: &Mapping) -> Result<Option<Held>, WriteError> {
        Ok(match mapping {
            Mapping::Scalar(Kind::String) => Some(Held::String(self.null_string.into())),
            Mapping::Scalar(held) => Some(Held::default_value(held)),
            Mapping::Enum(values) => Some(Held::EnumNumber(values.default_value().number())),
            Mapping::Wrapper(wrapper, _) => message_of(wrapper, []),
            Mapping::Row(row) => {
                Some(Held::Message(write_row(row, &vec![Value::Null; row.columns.len()], self.null_string)?))
            }
            Mapping::Standard(..) | Mapping::Repeated(_) | Mapping::Map(..) => None,
        })
    }
}

/// `None` if the value is out of range.
fn scalar(held: &Kind, value: &Value) -> Option<Held> {
    let whole = || value.integer().map(i128::from).or(value.digits());
    Some(match held {
        Kind::Bool => Held::Bool(value.boolean()?),
        Kind::String => Held::String(value.text()?.into()),
        Kind::Bytes => Held::Bytes(value.bytes()?.to_vec().into()),
        Kind::Float => Held::F32(value.float()? as f32),
        Kind::Double => Held::F64(value.float()?),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Held::I32(whole()?.try_into().ok()?),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Held::I64(whole()?.try_into().ok()?),
        Kind::Uint32 | Kind::Fixed32 => Held::U32(whole()?.try_into().ok()?),
        Kind::Uint64 | Kind::Fixed64 => Held::U64(whole()?.try_into().ok()?),
        Kind::Enum(_) => Held::EnumNumber(whole()?.try_into().ok()?),
        Kind::Message(_) => return None,
    })
}

/// The message's fields, in their order.
fn standard(kind: &Type, which: Standard, value: &Value) -> Option<Vec<Held>> {
    let civil = || time::nanos_to_civil(value.nanos()?);
    let numbers = |parts: &[u32]| parts.iter().map(|part| Held::I32(*part as i32)).collect();
    Some(match which {
        Standard::Timestamp => {
            let instant = civil()?.and_utc();
            vec![Held::I64(instant.timestamp()), Held::I32(instant.nanosecond() as i32)]
        }
        Standard::Date => civil().map(|day| numbers(&[day.year() as u32, day.month(), day.day()]))?,
        Standard::TimeOfDay => {
            civil().map(|time| numbers(&[time.hour(), time.minute(), time.second(), time.nanosecond()]))?
        }
        Standard::Decimal => {
            let (precision, scale) = kind.digits()?;
            let digits = decimal::to_bytes(value.digits()?);
            vec![Held::Bytes(digits.into()), Held::U32(precision.into()), Held::I32(scale.into())]
        }
    })
}

/// `None` if the message has no such fields, which are numbered from 1.
fn message_of(descriptor: &MessageDescriptor, parts: impl IntoIterator<Item = Held>) -> Option<Held> {
    let mut message = DynamicMessage::new(descriptor.clone());
    for (number, part) in (1..).zip(parts) {
        message.try_set_field_by_number(number, part).ok()?;
    }
    Some(Held::Message(message))
}
