//! Building Arrow columns from values, and reading them by layout.

mod reader;

use std::borrow::Borrow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, BooleanBufferBuilder, Decimal128Array, Float64Array,
    Int64Array, ListArray, PrimitiveArray, StringArray, StringBuilder, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int64Type};

use crate::types::{arrow_element, arrow_fields};
use crate::{Field, Layout, Type, Value};
pub use reader::{ColumnReader, ColumnValues};

/// A guess at a text's length, by which a column's buffer is first sized.
const TYPICAL_TEXT_BYTES: usize = 8;

/// A column of `kind` that holds `values`.
pub fn build<'a, V: Borrow<Value<'a>>>(kind: &Type, values: impl Iterator<Item = V>) -> ArrayRef {
    match kind.layout() {
        Layout::Boolean => Arc::new(values.map(|value| value.borrow().boolean()).collect::<BooleanArray>()),
        Layout::Integer => Arc::new(primitives::<Int64Type>(values.map(|value| value.borrow().integer()))),
        Layout::Float => Arc::new(primitives::<Float64Type>(values.map(|value| value.borrow().float()))),
        Layout::Decimal => from_decimals(primitives(values.map(|value| value.borrow().digits()))),
        Layout::Text => {
            let rows = values.size_hint().0;
            let mut texts = StringBuilder::with_capacity(rows, rows * TYPICAL_TEXT_BYTES);
            // The elements of lists come flattened, which is quicker to run through from the inside.
            values.for_each(|value| texts.append_option(value.borrow().text()));
            Arc::new(texts.finish())
        }
        Layout::Bytes => {
            Arc::new(values.map(|value| value.borrow().bytes().map(<[u8]>::to_vec)).collect::<BinaryArray>())
        }
        Layout::Nested => build_nested(kind, &values.map(|value| value.borrow().clone()).collect::<Vec<_>>()),
    }
}

/// It is quicker than Arrow's own `collect`, since it notes only the rows that are NULL.
#[inline]
pub fn primitives<T: ArrowPrimitiveType>(
    values: impl Iterator<Item = Option<T::Native>>,
) -> PrimitiveArray<T> {
    let mut null_rows = Vec::new();
    let or_default = |(row, value): (usize, Option<T::Native>)| {
        value.unwrap_or_else(|| {
            null_rows.push(row);
            T::Native::default()
        })
    };
    let values = Vec::from_iter(values.enumerate().map(or_default));
    let nulls = nulls_at(&null_rows, values.len());
    PrimitiveArray::new(values.into(), nulls)
}

/// For a column of so many rows. `None` if none is NULL.
pub fn nulls_at(null_rows: &[usize], rows: usize) -> Option<NullBuffer> {
    null_rows.first()?;
    let mut present = BooleanBufferBuilder::new(rows);
    present.append_n(rows, true);
    for row in null_rows {
        present.set_bit(*row, false);
    }
    Some(present.finish().into())
}

/// A column of `kind` that holds one value so many times.
pub fn repeat(kind: &Type, value: &Value, rows: usize) -> ArrayRef {
    match (kind.layout(), value) {
        (Layout::Integer, Value::Integer(number)) => Arc::new(Int64Array::from_value(*number, rows)),
        (Layout::Float, Value::Float(number)) => Arc::new(Float64Array::from_value(*number, rows)),
        (Layout::Decimal, Value::Decimal(digits)) => {
            from_decimals(Decimal128Array::from_value(*digits, rows))
        }
        _ => build(kind, std::iter::repeat_n(value, rows)),
    }
}

fn build_nested(kind: &Type, values: &[Value]) -> ArrayRef {
    let nulls: NullBuffer = values.iter().map(|value| !value.is_null()).collect();
    if let Type::Row(fields) = kind {
        let child = |at| values.iter().map(move |row| row.items().get(at).unwrap_or(&Value::Null));
        let children = fields.iter().enumerate().map(|(at, field)| build(&field.kind, child(at)));
        return from_fields(fields, children.collect(), nulls);
    }
    let element = kind.element().unwrap_or(Type::Null);
    let offsets = OffsetBuffer::from_lengths(values.iter().map(|list| list.items().len()));
    let elements = build(&element, values.iter().flat_map(Value::items));
    from_elements(&element, offsets, elements, Some(nulls))
}

/// A column of lists, each of the elements between two offsets.
pub fn from_elements(
    kind: &Type,
    offsets: OffsetBuffer<i32>,
    elements: ArrayRef,
    present: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(ListArray::new(arrow_element(kind), offsets, elements, present))
}

/// A column of rows. Where a row is not `present`, its fields must be NULL too.
pub fn from_fields(fields: &[Field], columns: Vec<ArrayRef>, present: NullBuffer) -> ArrayRef {
    Arc::new(StructArray::new(arrow_fields(fields), columns, Some(present)))
}

/// A column of the decimal layout, whose Arrow type is the same at every precision and scale.
pub fn from_decimals(digits: Decimal128Array) -> ArrayRef {
    Arc::new(digits.with_data_type(Type::Decimal(1, 0).arrow()))
}

/// The column as its `i64`s. Panics unless it has [`Layout::Integer`].
pub fn integers(column: &dyn Array) -> &Int64Array {
    column.as_primitive()
}

/// The column as its `f64`s. Panics unless it has [`Layout::Float`].
pub fn floats(column: &dyn Array) -> &Float64Array {
    column.as_primitive()
}

/// The column as its digits, without the point. Panics unless it has [`Layout::Decimal`].
pub fn decimals(column: &dyn Array) -> &Decimal128Array {
    column.as_primitive()
}

/// The column as its strings. Panics unless it has [`Layout::Text`].
pub fn texts(column: &dyn Array) -> &StringArray {
    column.as_string()
}
