//! Key columns as bytes, hashed once a row.
//!
//! The encoding decides which key group stored state belongs to, so it is ours and fixed, where
//! Arrow's row format may change. Each value is a presence byte and then its little-endian bits;
//! text, bytes and lists have their length first.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Int64Array, StringArray, UInt32Array, UInt64Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, take};
use hashbrown::HashTable;
use isobar_operator_state::{Key, KeyGroup, KeyGroups};
use isobar_types::{Layout, Type, Value};

use crate::Result;

/// The first byte of a value that is not NULL. NULL is a single zero.
const PRESENT: u8 = 1;
/// That byte and an `i64`.
const INTEGER_KEY_BYTES: usize = 9;
/// A guess at an encoded value's length, by which a batch's buffer is first sized.
const TYPICAL_VALUE_BYTES: usize = 10;

/// The key of each row of a batch.
#[derive(Clone, Debug)]
pub struct Keys {
    bytes: BinaryArray,
    hashes: UInt64Array,
}

/// A key column, with the commonest layouts told apart once a batch.
enum Source<'a> {
    Integers(&'a Int64Array),
    Texts(&'a StringArray),
    Other(&'a dyn Array),
}

/// Writes the rows of some columns in the encoding of keys.
pub struct KeyEncoder<'a>(Vec<Source<'a>>);

impl<'a> KeyEncoder<'a> {
    /// For rows of these columns, in this order.
    pub fn new(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Self {
        let source = |column: &'a ArrayRef| match (column.as_primitive_opt(), column.as_string_opt()) {
            (Some(integers), _) => Source::Integers(integers),
            (_, Some(texts)) => Source::Texts(texts),
            _ => Source::Other(column),
        };
        Self(columns.into_iter().map(source).collect())
    }

    /// Appends one row's values.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for source in &self.0 {
            match source {
                Source::Integers(column) if column.is_valid(row) => {
                    put(&column.value(row).to_le_bytes(), out)
                }
                Source::Texts(column) if column.is_valid(row) => put_sized(column.value(row).as_bytes(), out),
                Source::Other(column) => encode_key(&Value::at(*column, row), out),
                _ => out.push(0),
            }
        }
    }
}

impl Keys {
    /// How many Arrow columns hold them: the bytes, and the hashes.
    pub(crate) const COLUMNS: usize = 2;

    /// Encodes and hashes the first `rows` rows of these columns.
    pub fn encode<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>, rows: usize) -> Self {
        let encoder = KeyEncoder::new(columns);
        if let [Source::Integers(column)] = encoder.0[..]
            && column.null_count() == 0
        {
            return Self::of_integers(&column.values()[..rows]);
        }
        let mut bytes = Vec::with_capacity(rows * encoder.0.len() * TYPICAL_VALUE_BYTES);
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        for row in 0..rows {
            encoder.write(row, &mut bytes);
            offsets.push(i32::try_from(bytes.len()).expect("invariant: a batch's keys fit in 2 GiB"));
        }
        let bytes = BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), None);
        let hashes = UInt64Array::from_iter_values((0..rows).map(|row| Key::new(bytes.value(row)).hash));
        Self { bytes, hashes }
    }

    /// The commonest keys all have one length, so they are written and hashed without a branch.
    fn of_integers(numbers: &[i64]) -> Self {
        let encode = |number: &i64| {
            let mut key = [PRESENT; INTEGER_KEY_BYTES];
            key[1..].copy_from_slice(&number.to_le_bytes());
            key
        };
        let keys = Vec::from_iter(numbers.iter().map(encode));
        let hashes = Vec::from_iter(keys.iter().map(|key| Key::new(key).hash));
        let offsets = OffsetBuffer::from_repeated_length(INTEGER_KEY_BYTES, keys.len());
        Self { bytes: BinaryArray::new(offsets, keys.into_flattened().into(), None), hashes: hashes.into() }
    }

    /// One row's key.
    #[inline]
    pub fn get(&self, row: usize) -> Key<'_> {
        Key { bytes: self.bytes.value(row), hash: self.hashes.value(row) }
    }

    /// The key group of each row, in order.
    pub fn groups(&self, key_groups: KeyGroups) -> impl Iterator<Item = KeyGroup> {
        self.hashes.values().iter().map(move |hash| key_groups.of_hash(*hash))
    }

    /// Sorts the row numbers by key, so that a bolt visits each key's state once a batch.
    pub fn rows_by_key(&self) -> RowsByKey<'_> {
        let mut seen = HashTable::<u32>::with_capacity(self.hashes.len());
        let mut firsts = Vec::<Key>::new();
        let mut ends = Vec::<u32>::new();
        let mut ids = vec![0; self.hashes.len()];
        for (row, id) in ids.iter_mut().enumerate() {
            let key = self.get(row);
            *id = seen.find(key.hash, |id| firsts[*id as usize] == key).copied().unwrap_or(ends.len() as u32);
            if let Some(count) = ends.get_mut(*id as usize) {
                *count += 1;
            } else {
                firsts.push(key);
                ends.push(1);
                seen.insert_unique(key.hash, *id, |id| firsts[*id as usize].hash);
            }
        }

        // A counting sort: each key's count becomes its start, and then advances to its end.
        let mut start = 0;
        for count in &mut ends {
            start += std::mem::replace(count, start);
        }
        let mut rows = vec![0; ids.len()];
        for (row, id) in ids.into_iter().enumerate() {
            rows[ends[id as usize] as usize] = row as u32;
            ends[id as usize] += 1;
        }

        RowsByKey { keys: firsts, ends, rows }
    }

    pub(crate) fn slice(&self, start: usize, rows: usize) -> Self {
        Self { bytes: self.bytes.slice(start, rows), hashes: self.hashes.slice(start, rows) }
    }

    pub(crate) fn take(&self, rows: &UInt32Array) -> Result<Self> {
        Ok(Self::from_columns(&take(&self.bytes, rows, None)?, &take(&self.hashes, rows, None)?))
    }

    pub(crate) fn concat(parts: &[&Self]) -> Result<Self> {
        let bytes: Vec<&dyn Array> = parts.iter().map(|keys| &keys.bytes as _).collect();
        let hashes: Vec<&dyn Array> = parts.iter().map(|keys| &keys.hashes as _).collect();
        Ok(Self::from_columns(&concat(&bytes)?, &concat(&hashes)?))
    }

    pub(crate) fn columns(&self) -> [ArrayRef; Self::COLUMNS] {
        [Arc::new(self.bytes.clone()), Arc::new(self.hashes.clone())]
    }

    pub(crate) fn from_columns(bytes: &ArrayRef, hashes: &ArrayRef) -> Self {
        Self { bytes: bytes.as_binary().clone(), hashes: hashes.as_primitive().clone() }
    }
}

/// A batch's row numbers, gathered by key.
pub struct RowsByKey<'a> {
    keys: Vec<Key<'a>>,
    /// For each key, where its run of `rows` ends.
    ends: Vec<u32>,
    rows: Vec<u32>,
}

impl<'a> RowsByKey<'a> {
    /// Each key in order of first appearance, with its rows in their own order.
    pub fn iter(&self) -> impl Iterator<Item = (Key<'a>, &[u32])> + Clone {
        let starts = std::iter::once(&0).chain(&self.ends);
        let rows = starts.zip(&self.ends).map(|(start, end)| &self.rows[*start as usize..*end as usize]);
        self.keys.iter().copied().zip(rows)
    }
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
        Value::Integer(number) => put(&number.to_le_bytes(), out),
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

#[cfg(test)]
mod tests {
    use super::*;
    use isobar_types::{Field, column};

    #[test]
    fn keys_decode_to_the_values_that_they_were_made_from() {
        let nested = Type::Row(vec![Field::new("tags", Type::Array(Box::new(Type::String)))]);
        let kinds = [Type::Int, Type::String, Type::Decimal(5, 2), Type::Double, nested];
        let tags = Value::List(vec![Value::List(vec!["a".into(), Value::Null])]);
        let rows = [vec![7_i64.into(), "é".into(), 150_i128.into(), 0.5.into(), tags], vec![Value::Null; 5]];
        let columns: Vec<_> =
            (0..5).map(|at| column::build(&kinds[at], rows.iter().map(|row| &row[at]))).collect();
        let keys = Keys::encode(&columns, 2);
        for (at, row) in rows.iter().enumerate() {
            assert_eq!(decode_key(&kinds, keys.get(at).bytes).collect::<Vec<_>>(), *row);
        }
        assert_eq!(keys.get(0).bytes[..16], [1, 7, 0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0xc3, 0xa9]);
    }

    #[test]
    fn an_integer_has_one_key_whatever_is_beside_it() {
        let numbers = [Some(0_i64), Some(-1), Some(i64::MIN), Some(0x0102_0304_0506_0708), None];
        let column = column::build(&Type::BigInt, numbers.into_iter().map(Value::from));
        let with_null = Keys::encode([&column], 5);
        let without = Keys::encode([&column.slice(1, 3)], 3);
        for row in 0..3 {
            assert_eq!(without.get(row), with_null.get(row + 1));
        }
        assert_eq!(without.get(2).bytes, [1, 8, 7, 6, 5, 4, 3, 2, 1]);
    }

    #[test]
    fn rows_keep_their_order_within_a_key() {
        let column = column::build(&Type::String, ["b", "a", "b", "", "a"].into_iter().map(Value::from));
        let keys = Keys::encode([&column], 5);
        let rows: Vec<_> = keys.rows_by_key().iter().map(|(_, rows)| rows.to_vec()).collect();
        assert_eq!(rows, [vec![0, 2], vec![1, 4], vec![3]]);
    }
}
