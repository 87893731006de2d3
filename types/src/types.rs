//! The types of Flink SQL, and the few Arrow layouts that hold them.
//!
//! Every whole number, date, time and interval is an `Int64` column, and both float types are
//! `Float64`. Only a timestamp with over six fraction digits needs more, and is held as a decimal of nanoseconds.
//! The [`Type`] says what the numbers mean, so a kernel is written once a layout.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{self as arrow_types, DataType};
use serde::{Deserialize, Serialize};

use crate::{Value, decimal, time};

/// The type of a column or an expression. Plans store these by the variants' names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Type {
    /// The type of a bare `NULL`, until its context gives it another.
    Null,
    /// `TRUE` or `FALSE`.
    Boolean,
    /// A signed whole number of 8 bits.
    TinyInt,
    /// A signed whole number of 16 bits.
    SmallInt,
    /// A signed whole number of 32 bits.
    Int,
    /// A signed whole number of 64 bits.
    BigInt,
    /// A 32-bit float, held in 64 bits.
    Float,
    /// A 64-bit float.
    Double,
    /// Precision and scale. The column holds the digits without the point.
    Decimal(u8, u8),
    /// UTF-8 text of any length.
    String,
    /// Binary data of any length.
    Bytes,
    /// Microseconds from 1970 to the day's midnight.
    Date,
    /// Microseconds since midnight, with this many fraction digits.
    Time(u8),
    /// Microseconds since 1970, with this many fraction digits. With over six, nanoseconds.
    Timestamp(u8),
    /// Microseconds.
    DayInterval,
    /// Months.
    MonthInterval,
    /// A value for each of these fields.
    Row(Vec<Field>),
    /// Any number of values of this type.
    Array(Box<Type>),
    /// Held as an array of (key, value) rows.
    Map(Box<Type>, Box<Type>),
    /// Any JSON value but `null`, held as its text. The tuples of a subprocess are made of these.
    Json,
    /// A `TIMESTAMP_LTZ` in a script whose time zone is not UTC: microseconds since 1970, with this many
    /// fraction digits, that are shown in this zone. Connectors see a `Timestamp` in UTC.
    Zoned(u8, String),
}

/// A column of a table, or a field of a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Without quotes, in the case in which it was declared.
    pub name: String,
    /// The type of its values.
    pub kind: Type,
}

impl Field {
    /// Takes any kind of text for the name.
    pub fn new(name: impl Into<String>, kind: Type) -> Self {
        Self { name: name.into(), kind }
    }
}

/// How a type's values sit in a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// A bit for each row.
    Boolean,
    /// An `i64` for each row.
    Integer,
    /// An `f64` for each row.
    Float,
    /// An `i128` for each row.
    Decimal,
    /// UTF-8, with 32-bit offsets.
    Text,
    /// Any bytes, with 32-bit offsets.
    Bytes,
    /// A struct for a row, and a list for an array or a map.
    Nested,
}

impl Type {
    /// How a column holds values of this type.
    pub fn layout(&self) -> Layout {
        match self {
            Self::Null | Self::Boolean => Layout::Boolean,
            Self::Float | Self::Double => Layout::Float,
            Self::Decimal(..) | Self::Timestamp(7..) | Self::Zoned(7.., _) => Layout::Decimal,
            Self::String | Self::Json => Layout::Text,
            Self::Bytes => Layout::Bytes,
            Self::Row(_) | Self::Array(_) | Self::Map(..) => Layout::Nested,
            _ => Layout::Integer,
        }
    }

    /// The Arrow type of such a column.
    pub fn arrow(&self) -> DataType {
        match (self, self.layout()) {
            (Self::Row(fields), _) => DataType::Struct(arrow_fields(fields)),
            (_, Layout::Nested) => DataType::List(arrow_element(&self.element().unwrap_or(Self::Null))),
            (_, Layout::Boolean) => DataType::Boolean,
            (_, Layout::Integer) => DataType::Int64,
            (_, Layout::Float) => DataType::Float64,
            (_, Layout::Decimal) => DataType::Decimal128(decimal::MAX_PRECISION, 0),
            (_, Layout::Text) => DataType::Utf8,
            (_, Layout::Bytes) => DataType::Binary,
        }
    }

    /// What an array or a map is a list of.
    pub fn element(&self) -> Option<Self> {
        match self {
            Self::Array(element) => Some((**element).clone()),
            Self::Map(key, value) => Some(Self::Row(vec![
                Field::new("key", (**key).clone()),
                Field::new("value", (**value).clone()),
            ])),
            _ => None,
        }
    }

    /// The width of a whole-number type.
    pub fn bits(&self) -> Option<u32> {
        match self {
            Self::TinyInt => Some(8),
            Self::SmallInt => Some(16),
            Self::Int => Some(32),
            Self::BigInt => Some(64),
            _ => None,
        }
    }

    /// Wraps a number into this type's width, as Java's arithmetic does.
    #[inline]
    pub fn wrap(&self, number: i64) -> i64 {
        let unused = 64 - self.bits().unwrap_or(64);
        (number << unused) >> unused
    }

    /// Rounds a number to this type's accuracy.
    #[inline]
    pub fn narrow(&self, number: f64) -> f64 {
        if matches!(self, Self::Float) { f64::from(number as f32) } else { number }
    }

    /// The precision and scale of the smallest decimal that holds every value of an exact type.
    pub fn digits(&self) -> Option<(u8, u8)> {
        match self {
            Self::TinyInt => Some((3, 0)),
            Self::SmallInt => Some((5, 0)),
            Self::Int => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((*precision, *scale)),
            _ => None,
        }
    }

    /// The digits after a decimal's point, and 0 for any other type.
    pub fn scale(&self) -> u8 {
        self.digits().map_or(0, |(_, scale)| scale)
    }

    /// Whether it is one of `TINYINT` to `BIGINT`.
    pub fn is_integer(&self) -> bool {
        self.bits().is_some()
    }

    /// Whether it is a whole number, a decimal or a float.
    pub fn is_numeric(&self) -> bool {
        self.digits().is_some() || self.layout() == Layout::Float
    }

    /// Whether it is a date, a time or a timestamp. An interval is not.
    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::Time(_) | Self::Timestamp(_) | Self::Zoned(..))
    }

    /// The fraction digits of a time or a timestamp.
    pub fn time_precision(&self) -> Option<u8> {
        match self {
            Self::Time(precision) | Self::Timestamp(precision) | Self::Zoned(precision, _) => {
                Some(*precision)
            }
            _ => None,
        }
    }

    /// Whether it is a timestamp that is held in nanoseconds.
    pub fn has_nanos(&self) -> bool {
        self.time_precision() > Some(6)
    }

    /// The same, with no more than six fraction digits in any timestamp.
    pub fn in_micros(&self) -> Self {
        self.with_scalars(&|scalar| match scalar {
            Self::Timestamp(7..) => Self::Timestamp(6),
            Self::Zoned(7.., zone) => Self::Zoned(6, zone.clone()),
            other => other.clone(),
        })
    }

    /// The date, time or timestamp of this type that some nanoseconds since 1970 fall in, if any does.
    pub fn time_at(&self, nanos: i128) -> Option<Value<'static>> {
        let micros = i64::try_from(nanos.div_euclid(time::NANOS_PER_MICRO))
            .ok()
            .filter(|micros| time::to_civil(*micros).is_some())?;
        Some(match (self, self.time_precision()) {
            (Self::Time(precision), _) => time::truncate(micros.rem_euclid(time::DAY), *precision).into(),
            (_, Some(precision @ 7..)) => {
                (nanos - nanos.rem_euclid(decimal::power_of_ten(9 - precision))).into()
            }
            (_, Some(precision)) => time::truncate(micros, precision).into(),
            (_, None) => (micros - micros.rem_euclid(time::DAY)).into(),
        })
    }

    /// Whether it is such a type, or has one in it.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        match self {
            _ if test(self) => true,
            Self::Row(fields) => fields.iter().any(|field| field.kind.contains(test)),
            _ => self.element().is_some_and(|element| element.contains(test)),
        }
    }

    /// With each `Zoned` in it moved to `zone`, or else made a `Timestamp`.
    pub fn in_zone(&self, zone: Option<&str>) -> Self {
        self.with_scalars(&|scalar| match (scalar, zone) {
            (Self::Zoned(precision, _), Some(zone)) => Self::Zoned(*precision, zone.into()),
            (Self::Zoned(precision, _), None) => Self::Timestamp(*precision),
            _ => scalar.clone(),
        })
    }

    /// The same shape, with `change` applied to each type in it that is not nested.
    fn with_scalars(&self, change: &impl Fn(&Self) -> Self) -> Self {
        match self {
            Self::Row(fields) => Self::Row(
                fields.iter().map(|field| Field::new(&field.name, field.kind.with_scalars(change))).collect(),
            ),
            Self::Array(element) => Self::Array(element.with_scalars(change).into()),
            Self::Map(key, value) => {
                Self::Map(key.with_scalars(change).into(), value.with_scalars(change).into())
            }
            scalar => change(scalar),
        }
    }

    /// Whether it is a length of time, in microseconds or in months.
    pub fn is_interval(&self) -> bool {
        matches!(self, Self::DayInterval | Self::MonthInterval)
    }
}

/// Children are named by position, so that rows which differ only in their names share a layout.
pub(crate) fn arrow_fields(fields: &[Field]) -> arrow_types::Fields {
    let child =
        |(at, field): (usize, &Field)| arrow_types::Field::new(at.to_string(), field.kind.arrow(), true);
    fields.iter().enumerate().map(child).collect()
}

pub(crate) fn arrow_element(element: &Type) -> arrow_types::FieldRef {
    Arc::new(arrow_types::Field::new_list_field(element.arrow(), true))
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(out, "DECIMAL({precision}, {scale})"),
            Self::Time(precision) => write!(out, "TIME({precision})"),
            Self::Timestamp(precision) => write!(out, "TIMESTAMP({precision})"),
            Self::Zoned(precision, _) => write!(out, "TIMESTAMP_LTZ({precision})"),
            Self::DayInterval => out.write_str("INTERVAL DAY TO SECOND"),
            Self::MonthInterval => out.write_str("INTERVAL YEAR TO MONTH"),
            Self::Array(element) => write!(out, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(out, "MAP<{key}, {value}>"),
            Self::Row(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{} {}", field.name, field.kind)).collect();
                write!(out, "ROW<{}>", fields.join(", "))
            }
            plain => out.write_str(&format!("{plain:?}").to_uppercase()),
        }
    }
}
