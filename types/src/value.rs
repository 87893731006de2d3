//! One cell of any type, for literals, stored results and functions that work a row at a time.

use std::borrow::Cow;
use std::cmp::Ordering;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};

use crate::column::ColumnReader;
use crate::time::NANOS_PER_MICRO;

/// A value by its [`Layout`](crate::Layout). Text read from a column is borrowed, not copied.
#[derive(Clone, Debug, Default)]
pub enum Value<'a> {
    /// SQL's `NULL`, of any type.
    #[default]
    Null,
    /// `TRUE` or `FALSE`.
    Boolean(bool),
    /// A whole number, a date, a time, a timestamp or an interval.
    Integer(i64),
    /// A `FLOAT` or a `DOUBLE`.
    Float(f64),
    /// A decimal's digits without the point, or a timestamp in nanoseconds.
    Decimal(i128),
    /// A string, or JSON as its text.
    Text(Cow<'a, str>),
    /// Binary data.
    Bytes(Cow<'a, [u8]>),
    /// A row's fields, an array's elements or a map's entries.
    List(Vec<Value<'a>>),
}

impl<'a> Value<'a> {
    /// Reads one row of a column of any layout.
    pub fn at(column: &'a dyn Array, row: usize) -> Self {
        if column.is_null(row) {
            return Self::Null;
        }
        match column.data_type() {
            DataType::Boolean => Self::Boolean(column.as_boolean().value(row)),
            DataType::Int64 => Self::Integer(column.as_primitive::<Int64Type>().value(row)),
            DataType::Float64 => Self::Float(column.as_primitive::<Float64Type>().value(row)),
            DataType::Decimal128(..) => Self::Decimal(column.as_primitive::<Decimal128Type>().value(row)),
            DataType::Utf8 => Self::Text(column.as_string::<i32>().value(row).into()),
            DataType::Dictionary(..) => ColumnReader::new(column).get(row),
            DataType::Binary => Self::Bytes(column.as_binary::<i32>().value(row).into()),
            DataType::Struct(_) => {
                Self::List(column.as_struct().columns().iter().map(|field| Self::at(field, row)).collect())
            }
            _ => {
                let list = column.as_list::<i32>();
                let elements = list.value_offsets()[row]..list.value_offsets()[row + 1];
                Self::List(elements.map(|element| Self::at(list.values(), element as usize)).collect())
            }
        }
    }

    /// Copies whatever it borrows, so that it can outlive its column.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(value) => Value::Boolean(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::List(items) => Value::List(items.into_iter().map(Self::into_owned).collect()),
        }
    }

    /// The same value without a copy of its text.
    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    /// Whether it is NULL itself. A list of NULLs is not.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Its truth, or `None` for NULL and any other layout.
    #[inline]
    pub fn boolean(&self) -> Option<bool> {
        if let Self::Boolean(value) = self { Some(*value) } else { None }
    }

    /// Its `i64`, or `None` for NULL and any other layout.
    #[inline]
    pub fn integer(&self) -> Option<i64> {
        if let Self::Integer(value) = self { Some(*value) } else { None }
    }

    /// Its `f64`, or `None` for NULL and any other layout.
    #[inline]
    pub fn float(&self) -> Option<f64> {
        if let Self::Float(value) = self { Some(*value) } else { None }
    }

    /// The digits of a decimal or a whole number.
    #[inline]
    pub fn digits(&self) -> Option<i128> {
        if let Self::Decimal(value) = self { Some(*value) } else { self.integer().map(i128::from) }
    }

    /// A date, a time or a timestamp, in nanoseconds since 1970.
    #[inline]
    pub fn nanos(&self) -> Option<i128> {
        if let Self::Decimal(nanos) = self {
            Some(*nanos)
        } else {
            Some(i128::from(self.integer()?) * NANOS_PER_MICRO)
        }
    }

    /// Its text, or `None` for NULL and any other layout.
    #[inline]
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Binary data, or the UTF-8 of a text.
    #[inline]
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { self.text().map(str::as_bytes) }
    }

    /// The parts of a nested value; none for NULL.
    #[inline]
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// The memory that an owned copy holds besides its own size.
    pub fn heap_bytes(&self) -> usize {
        let nested: usize = self.items().iter().map(|item| size_of::<Self>() + item.heap_bytes()).sum();
        nested + self.bytes().map_or(0, <[u8]>::len)
    }
}

/// A total order among the values of one type, with NULL lowest.
impl Ord for Value<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Boolean(left), Self::Boolean(right)) => left.cmp(right),
            (Self::Integer(left), Self::Integer(right)) => left.cmp(right),
            (Self::Float(left), Self::Float(right)) => left.total_cmp(right),
            (Self::Decimal(left), Self::Decimal(right)) => left.cmp(right),
            (Self::Text(left), Self::Text(right)) => left.cmp(right),
            (Self::Bytes(left), Self::Bytes(right)) => left.cmp(right),
            (Self::List(left), Self::List(right)) => left.cmp(right),
            _ => other.is_null().cmp(&self.is_null()),
        }
    }
}

impl PartialOrd for Value<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.cmp(other).is_eq()
    }
}

impl Eq for Value<'_> {}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Boolean, i32 => Integer, u32 => Integer, i64 => Integer, f64 => Float, i128 => Decimal, &'a str => Text, String => Text, &'a [u8] => Bytes, Vec<u8> => Bytes);

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
