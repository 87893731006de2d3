//! The rows that a bolt is given.

use std::borrow::Cow;
use std::ops::Add;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use isobar_dataflow::{Batch, Watermark};
use isobar_types::{Layout, Value, column, time};
use serde::{Deserialize, Serialize};

use super::Result;
use crate::wiring::Source;

/// A `TIMESTAMP`, in microseconds since 1970 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// By the clock.
    pub fn now() -> Self {
        Self(time::now())
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(later.as_micros().try_into().unwrap_or(i64::MAX)))
    }
}

impl From<Time> for Value<'_> {
    fn from(time: Time) -> Self {
        time.0.into()
    }
}

/// What a field can be read as. Read one that may be NULL as an `Option`.
pub trait FromValue<'a>: Sized {
    /// `None` if the value is of another type.
    fn from_value(value: Value<'a>) -> Option<Self>;
}

macro_rules! from_value {
    ($($target:ty: $value:pat => $result:expr),*) => {$(
        impl<'a> FromValue<'a> for $target {
            #[inline]
            fn from_value(value: Value<'a>) -> Option<Self> {
                Some(value).and_then(|value| if let $value = value { Some($result) } else { None })
            }
        }
    )*};
}

from_value!(
    bool: Value::Boolean(truth) => truth,
    i64: Value::Integer(number) => number,
    Time: Value::Integer(micros) => Time(micros),
    f64: Value::Float(number) => number,
    &'a str: Value::Text(Cow::Borrowed(text)) => text,
    String: Value::Text(text) => text.into_owned(),
    &'a [u8]: Value::Bytes(Cow::Borrowed(bytes)) => bytes
);

impl<'a> FromValue<'a> for Value<'a> {
    fn from_value(value: Self) -> Option<Self> {
        Some(value)
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }
}

/// One row of one of a bolt's inputs.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) source: &'a Source,
    pub(crate) batch: &'a Batch,
    pub(crate) at: usize,
}

impl<'a> Row<'a> {
    /// The value of a field, such as `row.get::<&str>("word")?`.
    #[inline]
    pub fn get<T: FromValue<'a>>(&self, field: &str) -> Result<T> {
        let position = self.source.position(field)?;
        let column = &self.batch.columns[position];
        let kind = &self.source.fields[position].kind;
        let value = match kind.layout() {
            Layout::Text if column.is_valid(self.at) => column.as_string::<i32>().value(self.at).into(),
            _ => Value::at(column, self.at),
        };
        T::from_value(value).ok_or_else(|| match column.is_null(self.at) {
            true => format!("the field `{field}` is NULL; read it as an Option").into(),
            false => format!("the field `{field}` is a {kind}, not {}", std::any::type_name::<T>()).into(),
        })
    }

    /// The id of the component that emitted it.
    pub fn component(&self) -> &'a str {
        &self.source.component
    }

    /// The name of the stream that it came on.
    pub fn stream(&self) -> &'a str {
        &self.source.stream
    }

    pub(crate) fn watermark(&self) -> Watermark {
        self.batch.watermark(self.at)
    }
}

/// Some rows of one of a bolt's inputs. There is at least one.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub(crate) source: &'a Source,
    pub(crate) batch: &'a Batch,
    /// Their positions in the batch.
    pub(crate) chosen: &'a [u32],
}

impl<'a> Rows<'a> {
    /// How many there are, or were before they were [merged](super::Declaration::only_counts).
    pub fn count(&self) -> usize {
        match self.batch.columns.get(self.source.fields.len()).map(|counts| column::integers(counts).values())
        {
            Some(counts) => self.chosen.iter().map(|at| counts[*at as usize] as usize).sum(),
            None => self.chosen.len(),
        }
    }

    /// In the order that they came.
    pub fn iter(&self) -> impl Iterator<Item = Row<'a>> + use<'a> {
        let Self { source, batch, chosen } = *self;
        chosen.iter().map(move |at| Row { source, batch, at: *at as usize })
    }

    /// One field of every row. Whole numbers and times are `Int64`, and text is `Utf8`.
    pub fn column(&self, field: &str) -> Result<ArrayRef> {
        let column = &self.batch.columns[self.source.position(field)?];
        if self.chosen.len() == self.batch.rows {
            return Ok(column.clone());
        }
        Ok(arrow::compute::take(column, &UInt32Array::from(self.chosen.to_vec()), None)?)
    }
}
