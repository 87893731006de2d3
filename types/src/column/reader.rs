//! Reads many rows of one column, whose layout is found out only once.

use arrow::array::{Array, AsArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};

use crate::{Value, dictionary};

/// A column with its layout known.
#[derive(Clone, Copy)]
pub struct ColumnReader<'a> {
    /// Which rows are NULL, if any are.
    pub nulls: Option<&'a NullBuffer>,
    /// Whatever it has for a NULL row means nothing.
    pub values: ColumnValues<'a>,
}

/// The values of a column, in the form that they are held in.
#[derive(Clone, Copy)]
pub enum ColumnValues<'a> {
    /// Those of [`Layout::Integer`](crate::Layout::Integer).
    Integers(&'a [i64]),
    /// Those of [`Layout::Float`](crate::Layout::Float).
    Floats(&'a [f64]),
    /// Those of [`Layout::Decimal`](crate::Layout::Decimal).
    Decimals(&'a [i128]),
    /// A text for each row.
    Texts(&'a StringArray),
    /// A dictionary's code for each row, and its entries.
    Coded(&'a [u32], &'a StringArray),
    /// Booleans, bytes and nested values.
    Other(&'a dyn Array),
}

impl<'a> ColumnReader<'a> {
    /// Takes a column of any layout.
    pub fn new(column: &'a dyn Array) -> Self {
        let values = match (column.data_type(), dictionary::of(column)) {
            (_, Some(coded)) => ColumnValues::Coded(coded.keys().values(), coded.values().as_string()),
            (DataType::Int64, _) => ColumnValues::Integers(column.as_primitive::<Int64Type>().values()),
            (DataType::Float64, _) => ColumnValues::Floats(column.as_primitive::<Float64Type>().values()),
            (DataType::Decimal128(..), _) => {
                ColumnValues::Decimals(column.as_primitive::<Decimal128Type>().values())
            }
            (DataType::Utf8, _) => ColumnValues::Texts(column.as_string()),
            _ => ColumnValues::Other(column),
        };
        Self { nulls: column.nulls().filter(|nulls| nulls.null_count() > 0), values }
    }

    /// Whether the row has no value.
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// The same as [`Value::at`].
    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'a> {
        match self.values {
            _ if self.is_null(row) => Value::Null,
            ColumnValues::Integers(numbers) => numbers[row].into(),
            ColumnValues::Floats(numbers) => numbers[row].into(),
            ColumnValues::Decimals(digits) => digits[row].into(),
            ColumnValues::Texts(texts) => texts.value(row).into(),
            ColumnValues::Coded(codes, entries) => entries.value(codes[row] as usize).into(),
            ColumnValues::Other(column) => Value::at(column, row),
        }
    }

    /// The text of a row that is not NULL. Panics unless the column has [`Layout::Text`](crate::Layout::Text).
    #[inline(always)]
    pub fn text(&self, row: usize) -> &'a str {
        match self.values {
            ColumnValues::Texts(texts) => texts.value(row),
            ColumnValues::Coded(codes, entries) => entries.value(codes[row] as usize),
            _ => unreachable!("invariant: the column is of text"),
        }
    }
}
