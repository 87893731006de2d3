//! From Protobuf's fields to a table's values.

use std::cmp::Ordering;

use chrono::{NaiveDate, NaiveTime};
use isobar_types::time::{self, HOUR, MINUTE, SECOND};
use isobar_types::{Field, Type, Value, decimal};
use protox::prost::encoding::WireType;
use protox::prost_reflect::Kind;

use super::mapping::{FieldMapping, Mapping, RowMapping, Standard};
use super::wire::{Entry, Fields, Raw, WireError};
use crate::format::registry::NoSchema;
use crate::format::times::NANOS_PER_MICRO;

/// No field has the number 0, and Confluent's frame starts with that byte.
const FRAME_HINT: &str = "; if a schema registry's client wrote it, use 'protobuf-confluent'";

/// Why a message is a bad row. The text follows the message's position.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    NoSchema(#[from] NoSchema),
    #[error(": the message does not name a type in its schema {0}")]
    NoSuchType(u32),
    #[error(": {0}")]
    Misfit(String),
    #[error(": the message is not a {name} ({why}){}", if *.is_framed { FRAME_HINT } else { "" })]
    Undecodable { name: String, why: String, is_framed: bool },
    #[error(", column `{}`: the value is out of range for {}", .0.name, .0.kind)]
    OutOfRange(Field),
}

/// A value, or `None` if its column's type cannot hold it.
type Read<'a> = Result<Option<Value<'a>>, WireError>;

/// A value for each of the columns.
pub fn read_row<'a>(
    row: &RowMapping,
    bytes: &'a [u8],
    reads_defaults: bool,
) -> Result<Vec<Value<'a>>, ReadError> {
    let read =
        Reader { reads_defaults }.row(row, [Raw::Bytes(bytes)]).map_err(|error| ReadError::Undecodable {
            name: row.message.full_name().into(),
            why: error.to_string(),
            is_framed: bytes.starts_with(&[0]),
        })?;
    read.map_err(|column| ReadError::OutOfRange(column.clone()))
}

#[derive(Clone, Copy)]
struct Reader {
    reads_defaults: bool,
}

impl Reader {
    /// The inner error is the column that cannot hold its value.
    fn row<'a, 'm>(
        self,
        row: &'m RowMapping,
        parts: impl IntoIterator<Item = Raw<'a>>,
    ) -> Result<Result<Vec<Value<'a>>, &'m Field>, WireError> {
        let fields = Fields::parse(parts)?;
        let mut values = Vec::with_capacity(row.columns.len());
        for (column, found) in &row.columns {
            let read = match found {
                Some(found) => self.field(&column.kind, found, &fields)?,
                None => Some(Value::Null),
            };
            let Some(value) = read else { return Ok(Err(column)) };
            values.push(value);
        }
        Ok(Ok(values))
    }

    /// A plain scalar of proto3 always counts as set. Setting a field of a `oneof` unsets the others.
    fn field<'a>(self, kind: &Type, found: &FieldMapping, fields: &Fields<'a>) -> Read<'a> {
        let rival = found.rivals.iter().filter_map(|number| Some(fields.all(*number).last()?.order)).max();
        let entries = fields.all(found.number);
        let entries = &entries[entries.partition_point(|entry| Some(entry.order) < rival)..];
        if !entries.is_empty() {
            return self.value(kind, &found.mapping, entries);
        }
        match &found.mapping {
            Mapping::Wrapper(_) | Mapping::Standard(_) => Ok(Some(Value::Null)),
            _ if found.has_presence && !self.reads_defaults => Ok(Some(Value::Null)),
            mapping => {
                let default = Fields::parse([Raw::Bytes(&found.default)])?;
                Ok(self.value(kind, mapping, default.all(found.number))?.map(Value::into_owned))
            }
        }
    }

    /// From all of a field's occurrences.
    fn value<'a>(self, kind: &Type, mapping: &Mapping, entries: &[Entry<'a>]) -> Read<'a> {
        let raws = entries.iter().map(|entry| entry.raw);
        let last = raws.clone().next_back().unwrap_or(Raw::Absent);
        let items = match (kind, mapping) {
            (_, Mapping::Scalar(held)) => return scalar(kind, held, last),
            (_, Mapping::Wrapper(held)) => return scalar(kind, held, Fields::parse(raws)?.last(1)),
            (_, Mapping::Standard(which)) => return standard(kind, *which, &Fields::parse(raws)?),
            (_, Mapping::Row(row)) => return Ok(self.row(row, raws)?.ok().map(Value::List)),
            (Type::Array(element), Mapping::Repeated(mapping)) => self.elements(element, mapping, entries)?,
            (Type::Map(key, value), Mapping::Map(of_key, of_value)) => {
                let pair = |raw| {
                    let entry = Fields::parse([raw])?;
                    Ok(self.value(key, of_key, entry.all(1))?.zip(self.value(
                        value,
                        of_value,
                        entry.all(2),
                    )?))
                };
                raws.rev().map(pair).collect::<Result<Option<_>, WireError>>()?.map(by_key)
            }
            _ => unreachable!("invariant: a mapping is made for its type"),
        };
        // As in Flink, an empty array or map counts as not set.
        Ok(items.map(
            |items| if items.is_empty() && !self.reads_defaults { Value::Null } else { Value::List(items) },
        ))
    }

    /// Numbers may come packed or not, whatever the schema says.
    fn elements<'a>(
        self,
        kind: &Type,
        mapping: &Mapping,
        entries: &[Entry<'a>],
    ) -> Result<Option<Vec<Value<'a>>>, WireError> {
        let mut items = Vec::new();
        for entry in entries {
            match (mapping, entry.raw) {
                (Mapping::Scalar(held), Raw::Bytes(mut packed))
                    if held.wire_type() != WireType::LengthDelimited =>
                {
                    while !packed.is_empty() {
                        items.push(scalar(kind, held, Raw::take(held.wire_type(), &mut packed)?)?);
                    }
                }
                _ => items.push(self.value(kind, mapping, &[*entry])?),
            }
        }
        Ok(items.into_iter().collect())
    }
}

/// A map's entries in the order of their keys. The first of each key's counts.
fn by_key<'a>(mut pairs: Vec<(Value<'a>, Value<'a>)>) -> Vec<Value<'a>> {
    fn compare(one: &Value, other: &Value) -> Ordering {
        let numbers = |key: &Value| (key.boolean(), key.integer(), key.digits());
        (one.text(), numbers(one)).cmp(&(other.text(), numbers(other)))
    }
    pairs.sort_by(|(one, _), (other, _)| compare(one, other));
    pairs.dedup_by(|(one, _), (other, _)| one == other);
    pairs.into_iter().map(|(key, value)| Value::List(vec![key, value])).collect()
}

fn scalar<'a>(kind: &Type, held: &Kind, raw: Raw<'a>) -> Read<'a> {
    Ok(match (held, kind) {
        (Kind::Bool, _) => Some((raw.bits(held)? != 0).into()),
        (Kind::String, _) => Some(str::from_utf8(raw.bytes()?).map_err(|_| WireError::NotUtf8)?.into()),
        (Kind::Bytes, _) => Some(Value::Bytes(raw.bytes()?.into())),
        (Kind::Float, _) => Some(f64::from(f32::from_bits(raw.bits(held)? as u32)).into()),
        (Kind::Double, _) => Some(kind.narrow(f64::from_bits(raw.bits(held)?)).into()),
        // A value that is newer than the schema has no name.
        (Kind::Enum(values), Type::String) => {
            let number = raw.integer(held)? as i32;
            Some(
                values
                    .get_value(number)
                    .map_or_else(|| number.to_string(), |value| value.name().into())
                    .into(),
            )
        }
        (_, Type::Decimal(precision, _)) => decimal::fit(raw.integer(held)?, *precision).map(Value::from),
        _ => i64::try_from(raw.integer(held)?)
            .ok()
            .filter(|number| kind.wrap(*number) == *number)
            .map(Value::from),
    })
}

fn standard<'a>(kind: &Type, which: Standard, fields: &Fields) -> Read<'a> {
    let part = |number| fields.last(number).integer(&Kind::Int32);
    let nanos_in = |unit: i64| i128::from(unit) * NANOS_PER_MICRO;
    Ok(match which {
        Standard::Timestamp => {
            kind.time_at(fields.last(1).integer(&Kind::Int64)? * nanos_in(SECOND) + part(2)?)
        }
        Standard::TimeOfDay => {
            let nanos = part(1)? * nanos_in(HOUR)
                + part(2)? * nanos_in(MINUTE)
                + part(3)? * nanos_in(SECOND)
                + part(4)?;
            kind.time_at(nanos).filter(|_| (0..nanos_in(time::DAY)).contains(&nanos))
        }
        Standard::Date => NaiveDate::from_ymd_opt(part(1)? as i32, part(2)? as u32, part(3)? as u32)
            .map(|day| time::from_civil(day.and_time(NaiveTime::MIN)).into()),
        Standard::Decimal => {
            let exponent = -part(3)?;
            let number = decimal::from_bytes(fields.last(1).bytes()?).zip(kind.digits());
            number.and_then(|(digits, (precision, scale))| {
                decimal::fit(decimal::parse(&format!("{digits}e{exponent}"), scale)?, precision)
                    .map(Value::from)
            })
        }
    })
}
