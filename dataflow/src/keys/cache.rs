//! The keys of columns that are all dictionaries: each combination of entries is encoded and hashed once.

use arrow::array::{Array, ArrayRef, UInt32Array};
use isobar_types::dictionary::{self, Dictionary, DictionaryCache};

use super::Keys;
use crate::Result;

/// Gathering a batch's rows by key takes a word for each combination.
const MAX_COMBINATIONS: usize = 1 << 16;

/// Makes the keys of one stream's batches.
#[derive(Default)]
pub struct KeyCache(DictionaryCache<Result<Keys>>);

impl KeyCache {
    /// The same keys as [`Keys::encode`] gives.
    pub fn encode<'a>(
        &mut self,
        columns: impl Iterator<Item = &'a ArrayRef> + Clone,
        rows: usize,
    ) -> Result<Keys> {
        let dictionaries: Option<Vec<_>> = columns.clone().map(|column| dictionary::of(column)).collect();
        let combinations = dictionaries.as_ref().and_then(|dictionaries| {
            let count = dictionaries.iter().try_fold(1_usize, |count, next| count.checked_mul(choices(next)));
            let count = count.filter(|count| *count <= MAX_COMBINATIONS)?;
            self.0.get(dictionaries, count, || combine(dictionaries, count))
        });
        let Some((dictionaries, combinations)) = dictionaries.zip(combinations) else {
            return Ok(Keys::encode(columns, rows));
        };
        let mut codes = vec![0; rows];
        let mut stride = 1;
        for column in dictionaries {
            for (combined, code) in codes.iter_mut().zip(dictionary::codes(column).iter()) {
                *combined += code * stride;
            }
            stride *= choices(column) as u32;
        }
        Ok(Keys { codes: Some(codes.into()), ..combinations.clone()? })
    }
}

/// Its entries and NULL.
fn choices(column: &Dictionary) -> usize {
    column.values().len() + 1
}

/// The key of each combination, with the first column's entry changing fastest.
fn combine(dictionaries: &[&Dictionary], count: usize) -> Result<Keys> {
    let mut columns = Vec::new();
    let mut stride = 1;
    for column in dictionaries {
        let codes = (0..count).map(|combination| (combination / stride % choices(column)) as u32);
        columns
            .push(dictionary::gather(&dictionary::entries(column)?, &UInt32Array::from_iter_values(codes))?);
        stride *= choices(column);
    }
    Ok(Keys::encode(&columns, count))
}
