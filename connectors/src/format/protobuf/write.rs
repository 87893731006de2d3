//! From a table's values to Protobuf's fields.

use chrono::{Datelike, Timelike};
use isobar_types::{Type, Value, decimal, time};
use protox::prost::encoding::WireType;
use protox::prost_reflect::{Cardinality, FieldDescriptor, Kind};

use super::mapping::{FieldMapping, Mapping, RowMapping, Standard};
use super::wire::{Raw, put_delimited};

/// Why a row cannot be written with the table's schema.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("the Protobuf field {} cannot hold this {kind}", field.full_name())]
    Misfit { field: FieldDescriptor, kind: Type },
    #[error("the Protobuf field {} is required, and its value is NULL", .0.full_name())]
    Required(FieldDescriptor),
    #[error("the Protobuf field {} is in a oneof that has another value; make one NULL", .0.full_name())]
    Oneof(FieldDescriptor),
}

type Written = Result<(), WriteError>;

/// A NULL leaves its field unset. An array or a map cannot hold one, so there it is its type's default, as in Flink.
pub fn write_row(row: &RowMapping, values: &[Value], null_string: &str, out: &mut Vec<u8>) -> Written {
    let mut chosen = Vec::new();
    for (at, (column, found)) in row.columns.iter().enumerate() {
        let Some(found) = found else { continue };
        let Some(value) = values.get(at).filter(|value| !value.is_null()) else {
            if found.field.cardinality() == Cardinality::Required {
                return Err(WriteError::Required(found.field.clone()));
            }
            continue;
        };
        if found.rivals.iter().any(|rival| chosen.contains(rival)) {
            return Err(WriteError::Oneof(found.field.clone()));
        }
        chosen.extend((!found.rivals.is_empty()).then_some(found.number));
        Writer { found, null_string }.field(&column.kind, value, out)?;
    }
    Ok(())
}

/// Writes what one field holds.
struct Writer<'a> {
    found: &'a FieldMapping,
    null_string: &'a str,
}

impl Writer<'_> {
    fn field(&self, kind: &Type, value: &Value, out: &mut Vec<u8>) -> Written {
        let number = self.found.number;
        let mut items = value.items().iter();
        match (kind, &self.found.mapping) {
            (_, Mapping::Scalar(held)) => {
                let raw = self.scalar(kind, held, value)?;
                if self.found.has_presence || !raw.is_zero() {
                    raw.put(number, out);
                }
                Ok(())
            }
            (Type::Array(element), Mapping::Repeated(mapping)) => match &**mapping {
                Mapping::Scalar(held) if self.found.field.is_packed() && items.len() > 0 => {
                    put_delimited(number, out, |out| {
                        items.try_for_each(|item| {
                            self.scalar(element, held, item).map(|raw| raw.put_bare(out))
                        })
                    })
                }
                _ => items.try_for_each(|item| self.single(number, element, mapping, item, out)),
            },
            (Type::Map(key, held), Mapping::Map(of_key, of_value)) => items.try_for_each(|pair| {
                put_delimited(number, out, |out| {
                    self.single(1, key, of_key, &pair.items()[0], out)?;
                    self.single(2, held, of_value, &pair.items()[1], out)
                })
            }),
            (_, mapping) => self.single(number, kind, mapping, value, out),
        }
    }

    fn single(
        &self,
        number: u32,
        kind: &Type,
        mapping: &Mapping,
        value: &Value,
        out: &mut Vec<u8>,
    ) -> Written {
        if let Mapping::Scalar(held) = mapping {
            return self.scalar(kind, held, value).map(|raw| raw.put(number, out));
        }
        put_delimited(number, out, |out| match mapping {
            Mapping::Wrapper(held) => self.scalar(kind, held, value).map(|raw| raw.put(1, out)),
            Mapping::Standard(which) => standard(kind, *which, value, out).ok_or_else(|| self.misfit(kind)),
            Mapping::Row(row) => write_row(row, value.items(), self.null_string, out),
            _ => unreachable!("invariant: only a field is repeated"),
        })
    }

    fn scalar<'a>(&'a self, kind: &Type, held: &Kind, value: &'a Value) -> Result<Raw<'a>, WriteError> {
        let raw = match (held, value) {
            (Kind::String, Value::Null) => Some(Raw::Bytes(self.null_string.as_bytes())),
            (Kind::Bytes, Value::Null) => Some(Raw::Bytes(&[])),
            (Kind::Enum(values), Value::Null) => {
                Raw::of_integer(held, values.default_value().number().into())
            }
            (Kind::Enum(values), Value::Text(name)) => {
                let number = values.get_value_by_name(name).map(|found| found.number()).or(name.parse().ok());
                number.and_then(|number| Raw::of_integer(held, number.into()))
            }
            (_, Value::Null) => Some(Raw::Number(held.wire_type(), 0)),
            (_, Value::Boolean(flag)) => Some(Raw::Number(WireType::Varint, (*flag).into())),
            (_, Value::Text(text)) => Some(Raw::Bytes(text.as_bytes())),
            (_, Value::Bytes(bytes)) => Some(Raw::Bytes(bytes)),
            (Kind::Float, Value::Float(number)) => {
                Some(Raw::Number(WireType::ThirtyTwoBit, (*number as f32).to_bits().into()))
            }
            (_, Value::Float(number)) => Some(Raw::Number(WireType::SixtyFourBit, number.to_bits())),
            (_, Value::Integer(number)) => Raw::of_integer(held, (*number).into()),
            (_, Value::Decimal(digits)) => Raw::of_integer(held, *digits),
            (_, Value::List(_)) => None,
        };
        raw.ok_or_else(|| self.misfit(kind))
    }

    fn misfit(&self, kind: &Type) -> WriteError {
        WriteError::Misfit { field: self.found.field.clone(), kind: kind.clone() }
    }
}

/// Adds the message's fields. `None` for a NULL, since these have no default that would mean the same.
fn standard(kind: &Type, which: Standard, value: &Value, out: &mut Vec<u8>) -> Option<()> {
    let civil = || time::nanos_to_civil(value.nanos()?);
    let parts: [i64; 4] = match which {
        Standard::Timestamp => {
            civil().map(|instant| [instant.and_utc().timestamp(), instant.nanosecond().into(), 0, 0])?
        }
        Standard::Date => civil().map(|day| [day.year().into(), day.month().into(), day.day().into(), 0])?,
        Standard::TimeOfDay => civil()
            .map(|time| [time.hour(), time.minute(), time.second(), time.nanosecond()].map(i64::from))?,
        Standard::Decimal => {
            Raw::Bytes(&decimal::to_bytes(value.digits()?)).put(1, out);
            kind.digits().map(|(precision, scale)| [0, precision.into(), scale.into(), 0])?
        }
    };
    for (number, part) in (1..).zip(parts).filter(|(_, part)| *part != 0) {
        Raw::Number(WireType::Varint, part as u64).put(number, out);
    }
    Some(())
}
