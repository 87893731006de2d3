//! The encoding of keys. It decides which key group stored state belongs to, so it is ours and fixed, where Arrow's
//! row format may change.
//!
//! Each value is a presence byte and then its little-endian bits; text, bytes and lists have their length first.

use arrow::array::ArrayRef;
use isobar_types::column::{ColumnReader, ColumnValues};
use isobar_types::{Layout, Type, Value};

/// The first byte of a value that is not NULL. NULL is a single zero.
const PRESENT: u8 = 1;
/// That byte and an `i64`.
pub(super) const INTEGER_BYTES: usize = 9;

/// Writes the rows of some columns in the encoding of keys.
pub struct KeyEncoder<'a>(pub(super) Vec<ColumnReader<'a>>);

impl<'a> KeyEncoder<'a> {
    /// For rows of these columns, in this order.
    pub fn new(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Self {
        Self(columns.into_iter().map(|column| ColumnReader::new(column)).collect())
    }

    /// Appends one row's values.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for column in &self.0 {
            match column.values {
                _ if column.is_null(row) => out.push(0),
                ColumnValues::Integers(numbers) => out.extend_from_slice(&encode_integer(numbers[row])),
                ColumnValues::Texts(_) | ColumnValues::Coded(..) => {
                    put_sized(column.text(row).as_bytes(), out)
                }
                _ => encode_key(&column.get(row), out),
            }
        }
    }
}

#[inline]
pub(super) fn encode_integer(number: i64) -> [u8; INTEGER_BYTES] {
    let mut encoded = [PRESENT; INTEGER_BYTES];
    encoded[1..].copy_from_slice(&number.to_le_bytes());
    encoded
}

#[inline]
fn put(bits: &[u8], out: &mut Vec<u8>) {
    out.push(PRESENT);
    out.extend_from_slice(bits);
}

#[inline]
fn put_sized(bytes: &[u8], out: &mut Vec<u8>) {
    put(&(bytes.len() as u32).to_le_bytes(), out);
    out.extend_from_slice(bytes);
}

/// Appends one of a key's values.
#[inline]
pub fn encode_key(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(0),
        Value::Boolean(value) => put(&[u8::from(*value)], out),
        Value::Integer(number) => out.extend_from_slice(&encode_integer(*number)),
        Value::Float(number) => put(&(if number.is_nan() { f64::NAN } else { *number }).to_le_bytes(), out),
        Value::Decimal(digits) => put(&digits.to_le_bytes(), out),
        Value::Text(text) => put_sized(text.as_bytes(), out),
        Value::Bytes(bytes) => put_sized(bytes, out),
        Value::List(items) => encode_list(items, out),
    }
}

fn encode_list(items: &[Value], out: &mut Vec<u8>) {
    put(&(items.len() as u32).to_le_bytes(), out);
    for item in items {
        encode_key(item, out);
    }
}

/// The values that an encoded key was made from.
pub fn decode_key<'a>(kinds: &[Type], mut bytes: &'a [u8]) -> impl Iterator<Item = Value<'a>> {
    kinds.iter().map(move |kind| decode(kind, &mut bytes).expect("invariant: a key matches its types"))
}

pub(crate) fn decode<'a>(kind: &Type, bytes: &mut &'a [u8]) -> Option<Value<'a>> {
    fn next<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }
    let length = |bytes: &mut &[u8]| next(bytes).map(|bits| u32::from_le_bytes(bits) as usize);
    if next(bytes)? == [0] {
        return Some(Value::Null);
    }
    Some(match kind.layout() {
        Layout::Boolean => Value::Boolean(next(bytes)? == [1]),
        Layout::Integer => Value::Integer(i64::from_le_bytes(next(bytes)?)),
        Layout::Float => Value::Float(f64::from_le_bytes(next(bytes)?)),
        Layout::Decimal => Value::Decimal(i128::from_le_bytes(next(bytes)?)),
        Layout::Text => {
            length(bytes).and_then(|length| str::from_utf8(bytes.split_off(..length)?).ok())?.into()
        }
        Layout::Bytes => Value::Bytes(length(bytes).and_then(|length| bytes.split_off(..length))?.into()),
        Layout::Nested => {
            let count = length(bytes)?;
            let element = kind.element();
            let item = |at: usize| match kind {
                Type::Row(fields) => decode(&fields.get(at)?.kind, bytes),
                _ => decode(element.as_ref()?, bytes),
            };
            Value::List((0..count).map(item).collect::<Option<_>>()?)
        }
    })
}
