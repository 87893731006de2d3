//! Partition specs, and the transforms that turn a column's values into those of a partition.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use chrono::Datelike;
use isobar_types::time::{self, DAY, HOUR};
use isobar_types::{Value, decimal};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::schema::Schema;

/// The id of a table's first partition field.
pub const FIRST_FIELD_ID: i32 = 1000;
const EPOCH_YEAR: i64 = 1970;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Spec {
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    pub source_id: i32,
    pub field_id: i32,
    pub name: String,
    /// Such as `bucket[16]`.
    pub transform: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    Identity,
    Bucket(i64),
    Truncate(i64),
    Year,
    Month,
    Day,
    Hour,
    Void,
}

impl Spec {
    /// From columns, and then from a list such as `day(ts), bucket(16, id)`.
    pub fn parse<'a>(
        schema: &Schema,
        columns: impl Iterator<Item = &'a str>,
        list: &'a str,
    ) -> Result<Self, String> {
        static TERM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^\s*(?:(\w+)\s*\(\s*(?:(\d+)\s*,)?([^(),]+)\)|([^(),]+))\s*(?:,|$)")
                .expect("invariant: it is valid")
        });
        let mut terms = Vec::from_iter(columns.map(|name| (name, "identity".to_owned())));
        let mut rest = list.trim();
        while !rest.is_empty() {
            let found = TERM
                .captures(rest)
                .ok_or_else(|| format!("'{rest}' is no list such as 'day(ts), bucket(16, id)'"))?;
            let [function, width, argument, column] =
                [1, 2, 3, 4].map(|at| found.get(at).map(|part| part.as_str()));
            let function = function.unwrap_or("identity").to_lowercase();
            let transform = format!(
                "{}{}",
                function.trim_end_matches('s'),
                width.map(|width| format!("[{width}]")).unwrap_or_default()
            );
            terms.push((argument.or(column).unwrap_or_default().trim().trim_matches('`'), transform));
            rest = &rest[found[0].len()..];
        }
        let field = |(field_id, (column, transform)): (i32, (&str, String))| {
            let source = schema
                .fields
                .iter()
                .find(|field| field.name == column)
                .ok_or_else(|| format!("the table has no column `{column}`"))?;
            let name = match transform.split('[').next() {
                Some("identity") => column.to_owned(),
                Some("truncate") => format!("{column}_trunc"),
                function => format!("{column}_{}", function.unwrap_or_default()),
            };
            let field = PartitionField { source_id: source.id, field_id, name, transform };
            field.bind(schema).map(|_| field)
        };
        Ok(Self { spec_id: 0, fields: (FIRST_FIELD_ID..).zip(terms).map(field).collect::<Result<_, _>>()? })
    }
}

impl PartitionField {
    /// Its transform, and how its values are held.
    pub fn bind(&self, schema: &Schema) -> Result<(Transform, DataType), String> {
        use DataType::{
            Binary, Boolean, Date32, Decimal128, Float32, Float64, Int32, Int64, Timestamp, Utf8,
        };
        let source = schema.fields.iter().find(|field| field.id == self.source_id);
        let held = source.and_then(|field| field.kind.held_as());
        let width = |function: &str| {
            let width = self.transform.strip_prefix(function)?.strip_prefix('[')?.strip_suffix(']')?;
            width.parse::<i32>().ok().filter(|width| *width > 0).map(i64::from)
        };
        Ok(match (self.transform.as_str(), width("bucket"), width("truncate"), held) {
            ("void", .., held) => (Transform::Void, held.unwrap_or(Int32)),
            ("identity", .., Some(held)) => (Transform::Identity, held),
            ("year", .., Some(Date32 | Timestamp(..))) => (Transform::Year, Int32),
            ("month", .., Some(Date32 | Timestamp(..))) => (Transform::Month, Int32),
            ("day", .., Some(Date32 | Timestamp(..))) => (Transform::Day, Date32),
            ("hour", .., Some(Timestamp(..))) => (Transform::Hour, Int32),
            (_, Some(count), _, Some(held)) if !matches!(held, Boolean | Float32 | Float64) => {
                (Transform::Bucket(count), Int32)
            }
            (_, _, Some(width), Some(held @ (Int32 | Int64 | Decimal128(..) | Utf8 | Binary))) => {
                (Transform::Truncate(width), held)
            }
            _ => {
                let name = source.map_or("a nested field", |field| &field.name);
                return Err(format!(
                    "`{name}` cannot be partitioned by {}; there are year, month, day and hour for times, and bucket(N, …) and \
                     truncate(N, …)",
                    self.transform
                ));
            }
        })
    }
}

impl Transform {
    /// Takes a job's value, and gives one in Iceberg's units, which count a date in days.
    pub fn apply<'a>(self, value: Value<'a>, is_date: bool) -> Value<'a> {
        let months = |micros| {
            time::to_civil(micros)
                .map(|civil| (i64::from(civil.year()) - EPOCH_YEAR) * 12 + i64::from(civil.month0()))
        };
        match (self, value) {
            (Self::Void, _) | (_, Value::Null) => Value::Null,
            (Self::Year, Value::Integer(micros)) => months(micros).map(|months| months.div_euclid(12)).into(),
            (Self::Month, Value::Integer(micros)) => months(micros).into(),
            (Self::Day, Value::Integer(micros)) => micros.div_euclid(DAY).into(),
            (Self::Hour, Value::Integer(micros)) => micros.div_euclid(HOUR).into(),
            (_, Value::Integer(micros)) if is_date => self.apply(micros.div_euclid(DAY).into(), false),
            (Self::Bucket(count), value) => (i64::from(hash(&value) as i32 & i32::MAX) % count).into(),
            (Self::Truncate(width), Value::Integer(number)) => {
                number.wrapping_sub(number.rem_euclid(width)).into()
            }
            (Self::Truncate(width), Value::Decimal(digits)) => {
                (digits - digits.rem_euclid(width.into())).into()
            }
            (Self::Truncate(width), Value::Text(text)) => {
                String::from_iter(text.chars().take(width as usize)).into()
            }
            (Self::Truncate(width), Value::Bytes(bytes)) => {
                Value::Bytes(bytes.iter().copied().take(width as usize).collect())
            }
            (_, value) => value,
        }
    }
}

/// Every whole number is hashed as a long one.
fn hash(value: &Value) -> u32 {
    murmur3::murmur3_32(&mut &*to_bytes(value, &DataType::Int64), 0).expect("invariant: a slice can be read")
}

/// A single value's binary form, as bounds have it.
pub fn to_bytes(value: &Value, held: &DataType) -> Vec<u8> {
    match (value, held) {
        (Value::Boolean(value), _) => vec![u8::from(*value)],
        (Value::Integer(number), DataType::Int32 | DataType::Date32) => (*number as i32).to_le_bytes().into(),
        (Value::Integer(number), _) => number.to_le_bytes().into(),
        (Value::Float(number), DataType::Float32) => (*number as f32).to_le_bytes().into(),
        (Value::Float(number), _) => number.to_le_bytes().into(),
        (Value::Decimal(digits), _) => decimal::to_bytes(*digits),
        _ => value.bytes().unwrap_or_default().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are those of the format's specification.
    #[test]
    fn values_hash_as_the_format_says() {
        let cases: [(Value, i32); 5] = [
            (34.into(), 2_017_239_379),
            (Value::Decimal(1420), -500_754_589),
            (17_486.into(), -653_330_422),
            ("iceberg".into(), 1_210_000_089),
            (Value::Bytes(vec![0, 1, 2, 3].into()), -188_683_207),
        ];
        for (value, expected) in cases {
            assert_eq!(hash(&value) as i32, expected, "{value:?}");
        }
    }

    #[test]
    fn what_is_below_zero_is_rounded_down() {
        for transform in [Transform::Year, Transform::Month, Transform::Day, Transform::Hour] {
            assert_eq!(transform.apply((-1).into(), false), (-1).into(), "{transform:?}");
        }
        assert_eq!(Transform::Truncate(10).apply((-1).into(), false), (-10).into());
        assert_eq!(Transform::Identity.apply((-DAY).into(), true), (-1).into());
    }
}
