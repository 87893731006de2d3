//! Key columns as bytes in a fixed `encoding`, with their hashes.
//!
//! The `cache` makes those of dictionaries, and `by_key` gathers the rows that have the same.

mod by_key;
mod cache;
mod encoding;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, UInt32Array, UInt64Array};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::compute::{concat, take};
use isobar_operator_state::{Key, KeyGroup, KeyGroups};
use isobar_types::column::{ColumnReader, ColumnValues};

use crate::Result;
pub use by_key::RowsByKey;
pub use cache::KeyCache;
pub(crate) use encoding::decode;
use encoding::{INTEGER_BYTES, encode_integer};
pub use encoding::{KeyEncoder, decode_key, encode_key};

/// A guess at an encoded value's length, by which a batch's buffer is first sized.
const TYPICAL_VALUE_BYTES: usize = 10;

/// The key of each row of a batch.
#[derive(Clone, Debug)]
pub struct Keys {
    bytes: BinaryArray,
    hashes: UInt64Array,
    /// Each row's position among those, unless each has its own. Two positions may have the same key.
    codes: Option<ScalarBuffer<u32>>,
}

impl Keys {
    /// How many Arrow columns hold them: the bytes, and the hashes.
    pub(crate) const COLUMNS: usize = 2;

    /// Encodes and hashes the first `rows` rows of these columns.
    pub fn encode<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>, rows: usize) -> Self {
        let encoder = KeyEncoder::new(columns);
        match encoder.0[..] {
            [] => Self { codes: Some(vec![0; rows].into()), ..Self::by_rows(&encoder, 1) },
            [ColumnReader { nulls: None, values: ColumnValues::Integers(numbers) }] => {
                Self::of_integers(&numbers[..rows])
            }
            _ => Self::by_rows(&encoder, rows),
        }
    }

    fn by_rows(encoder: &KeyEncoder, rows: usize) -> Self {
        let mut bytes = Vec::with_capacity(rows * encoder.0.len() * TYPICAL_VALUE_BYTES);
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        for row in 0..rows {
            encoder.write(row, &mut bytes);
            offsets.push(i32::try_from(bytes.len()).expect("invariant: a batch's keys fit in 2 GiB"));
        }
        let bytes = BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), None);
        let hashes = UInt64Array::from_iter_values((0..rows).map(|row| Key::new(bytes.value(row)).hash));
        Self { bytes, hashes, codes: None }
    }

    /// The commonest keys all have one length, so they are written and hashed without a branch.
    fn of_integers(numbers: &[i64]) -> Self {
        let keys = Vec::from_iter(numbers.iter().copied().map(encode_integer));
        let hashes = Vec::from_iter(keys.iter().map(|key| Key::new(key).hash));
        let offsets = OffsetBuffer::from_repeated_length(INTEGER_BYTES, keys.len());
        let bytes = BinaryArray::new(offsets, keys.into_flattened().into(), None);
        Self { bytes, hashes: hashes.into(), codes: None }
    }

    /// One row's key.
    #[inline]
    pub fn get(&self, row: usize) -> Key<'_> {
        self.entry(self.position_of(row))
    }

    /// The key group of each row, in order.
    pub fn groups(&self, key_groups: KeyGroups) -> impl Iterator<Item = KeyGroup> {
        (0..self.len()).map(move |row| key_groups.of_hash(self.hashes.value(self.position_of(row))))
    }

    fn len(&self) -> usize {
        self.codes.as_ref().map_or(self.hashes.len(), |codes| codes.len())
    }

    #[inline]
    fn position_of(&self, row: usize) -> usize {
        self.codes.as_ref().map_or(row, |codes| codes[row] as usize)
    }

    #[inline]
    fn entry(&self, position: usize) -> Key<'_> {
        Key { bytes: self.bytes.value(position), hash: self.hashes.value(position) }
    }

    pub(crate) fn slice(&self, start: usize, rows: usize) -> Self {
        match &self.codes {
            Some(codes) => Self { codes: Some(codes.slice(start, rows)), ..self.clone() },
            None => Self {
                bytes: self.bytes.slice(start, rows),
                hashes: self.hashes.slice(start, rows),
                codes: None,
            },
        }
    }

    pub(crate) fn take(&self, rows: &UInt32Array) -> Result<Self> {
        let Some(codes) = &self.codes else { return self.take_entries(rows) };
        Ok(Self {
            codes: Some(rows.values().iter().map(|row| codes[*row as usize]).collect()),
            ..self.clone()
        })
    }

    fn take_entries(&self, positions: &UInt32Array) -> Result<Self> {
        Ok(Self::from_columns(&take(&self.bytes, positions, None)?, &take(&self.hashes, positions, None)?))
    }

    /// Neighbours that share their entries go on sharing them.
    pub(crate) fn concat(parts: &[&Self]) -> Result<Self> {
        let has_codes = parts.iter().any(|keys| keys.codes.is_some());
        let mut bytes = Vec::<&dyn Array>::new();
        let mut hashes = Vec::<&dyn Array>::new();
        let mut codes = Vec::new();
        let mut offset = 0;
        let share_entries =
            |one: &&Self, other: &&Self| has_codes && one.hashes.values().ptr_eq(other.hashes.values());
        for alike in parts.chunk_by(share_entries) {
            for keys in alike.iter().filter(|_| has_codes) {
                match &keys.codes {
                    Some(own) => codes.extend(own.iter().map(|code| offset + code)),
                    None => codes.extend(offset..offset + keys.len() as u32),
                }
            }
            bytes.push(&alike[0].bytes);
            hashes.push(&alike[0].hashes);
            offset += alike[0].hashes.len() as u32;
        }
        Ok(Self {
            codes: has_codes.then(|| codes.into()),
            ..Self::from_columns(&concat(&bytes)?, &concat(&hashes)?)
        })
    }

    /// With a value for each row.
    pub(crate) fn columns(&self) -> Result<[ArrayRef; Self::COLUMNS]> {
        let Self { bytes, hashes, .. } = match &self.codes {
            Some(codes) => self.take_entries(&UInt32Array::new(codes.clone(), None))?,
            None => self.clone(),
        };
        Ok([Arc::new(bytes), Arc::new(hashes)])
    }

    pub(crate) fn from_columns(bytes: &ArrayRef, hashes: &ArrayRef) -> Self {
        Self { bytes: bytes.as_binary().clone(), hashes: hashes.as_primitive().clone(), codes: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use isobar_types::{Field, Type, Value, column, dictionary};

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

    #[test]
    fn dictionaries_give_the_keys_of_their_texts() {
        let coded = |entries: &[&str], codes: [Option<u32>; 6]| {
            let entries = column::build(&Type::String, entries.iter().map(|text| Value::from(*text)));
            dictionary::gather(&entries, &codes.into_iter().collect()).unwrap()
        };
        let first = coded(&["a", "b", "a"], [Some(0), Some(2), None, Some(1), Some(0), None]);
        let second = coded(&["x"], [Some(0), Some(0), Some(0), None, None, Some(0)]);
        let gathered = |keys: &Keys| {
            Vec::from_iter(
                keys.rows_by_key().iter().map(|(key, rows)| (key.bytes.to_vec(), key.hash, rows.to_vec())),
            )
        };
        let mut cache = KeyCache::default();
        let mut all = Vec::new();
        for columns in [vec![&first, &second], vec![&first, &second], vec![&first], vec![]] {
            let keys = cache.encode(columns.iter().copied(), 6).unwrap();
            let plain =
                Vec::from_iter(columns.iter().map(|column| dictionary::expand((*column).clone()).unwrap()));
            let plain = Keys::encode(&plain, 6);
            assert_eq!(gathered(&keys), gathered(&plain));
            assert_eq!(gathered(&keys.slice(2, 3)), gathered(&plain.slice(2, 3)));
            all.push([keys, plain]);
        }
        assert_eq!(
            Vec::from_iter(all.iter().map(|[keys, _]| keys.codes.is_some())),
            [false, true, true, true]
        );
        for parts in [&all[..], &all[1..]] {
            let joined =
                |at: usize| Keys::concat(&Vec::from_iter(parts.iter().map(|both| &both[at]))).unwrap();
            assert_eq!(gathered(&joined(0)), gathered(&joined(1)));
        }
    }
}
