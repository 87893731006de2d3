//! Columns of text that hold each of their few values once, and a code for each row.
//!
//! Only SQL's own operators see them. Work that depends on the value alone is then done once for each entry, and kept
//! in a [`DictionaryCache`] for the batches that share the entries. No entry is NULL: a NULL row has no code.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, UInt32Type};
use arrow::error::ArrowError;

/// A column of [`Layout::Text`](crate::Layout::Text) in that form.
pub type Dictionary = DictionaryArray<UInt32Type>;

type Result<T> = std::result::Result<T, ArrowError>;

/// The Arrow type of a [`Dictionary`].
pub fn data_type() -> DataType {
    DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8.into())
}

/// `None` for a column in any other form.
#[inline]
pub fn of(column: &dyn Array) -> Option<&Dictionary> {
    column.as_dictionary_opt()
}

/// The column with a value for each row.
pub fn expand(column: ArrayRef) -> Result<ArrayRef> {
    match of(&column) {
        Some(dictionary) => take(dictionary.values(), dictionary.keys(), None),
        None => Ok(column),
    }
}

/// These rows of a column. Text is not copied, but becomes a dictionary.
pub fn gather(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    if *column.data_type() != DataType::Utf8 {
        return take(column, rows, None);
    }
    let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(Arc::new(Dictionary::try_new(rows.clone(), column.clone())?));
    };
    let codes = rows.values();
    let has_text = |row: usize| rows.is_valid(row) && nulls.is_valid(codes[row] as usize);
    let present = NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), has_text));
    Ok(Arc::new(Dictionary::try_new(UInt32Array::new(codes.clone(), Some(present)), column.clone())?))
}

/// Its entries, and then NULL.
pub fn entries(dictionary: &Dictionary) -> Result<ArrayRef> {
    arrow::compute::concat(&[dictionary.values(), &new_null_array(&DataType::Utf8, 1)])
}

/// Each row's position among those.
pub fn codes(dictionary: &Dictionary) -> ScalarBuffer<u32> {
    let Some(nulls) = dictionary.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return dictionary.keys().values().clone();
    };
    let mut codes = dictionary.keys().values().to_vec();
    for row in (!nulls.inner()).set_indices() {
        codes[row] = dictionary.values().len() as u32;
    }
    codes.into()
}

/// Joins columns of one type end to end. Dictionaries stay so, unless that would keep more entries than rows.
pub fn concat(columns: &[&ArrayRef]) -> Result<ArrayRef> {
    let dictionaries: Option<Vec<_>> = columns.iter().map(|column| of(column)).collect();
    let mut entries = Vec::<&ArrayRef>::new();
    let mut offset = 0;
    let mut shifted = Vec::new();
    for dictionary in dictionaries.iter().flatten() {
        if !entries.last().is_some_and(|last| is_same(last, dictionary.values())) {
            offset += entries.last().map_or(0, |last| last.len());
            entries.push(dictionary.values());
        }
        let codes = dictionary.keys().unary::<_, UInt32Type>(|code| code.wrapping_add(offset as u32));
        shifted.push(Arc::new(codes) as ArrayRef);
    }
    if entries.is_empty() || offset > columns.iter().map(|column| column.len()).sum() {
        let plain = columns.iter().map(|column| expand((*column).clone())).collect::<Result<Vec<_>>>()?;
        return concat_alike(&plain);
    }
    gather(&concat_alike(entries)?, concat_alike(&shifted)?.as_primitive())
}

fn concat_alike<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    arrow::compute::concat(&Vec::from_iter(columns.into_iter().map(AsRef::as_ref)))
}

/// About the memory that the column's rows take when they are expanded.
pub fn expanded_bytes(column: &dyn Array) -> usize {
    let own = |column: &dyn Array| column.to_data().get_slice_memory_size().unwrap_or(0);
    match of(column) {
        Some(dictionary) => own(dictionary.values()) / dictionary.values().len().max(1) * column.len(),
        None => own(column),
    }
}

/// Whether they are the very same texts in memory.
fn is_same(one: &ArrayRef, other: &ArrayRef) -> bool {
    let [one, other] = [one, other].map(|entries| entries.as_string::<i32>());
    one.offsets().ptr_eq(other.offsets()) && one.values().ptr_eq(other.values())
}

/// What has been computed from the entries of the latest dictionaries.
pub struct DictionaryCache<T> {
    /// They are held, so that no others can take their place in memory.
    entries: Vec<ArrayRef>,
    /// How many rows have come with them.
    rows: usize,
    computed: Option<T>,
}

impl<T> Default for DictionaryCache<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), rows: 0, computed: None }
    }
}

impl<T> DictionaryCache<T> {
    /// `None` until as many rows have come with these dictionaries as `compute` has `cost`, so that it never does more
    /// than double the work.
    pub fn get(&mut self, columns: &[&Dictionary], cost: usize, compute: impl FnOnce() -> T) -> Option<&T> {
        let is_known = self.entries.len() == columns.len()
            && self.entries.iter().zip(columns).all(|(known, column)| is_same(known, column.values()));
        if !is_known {
            let entries = columns.iter().map(|column| column.values().clone()).collect();
            *self = Self { entries, ..Self::default() };
        }
        self.rows += columns.first().map_or(cost, |column| column.len());
        (self.rows >= cost).then(|| &*self.computed.get_or_insert_with(compute))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use super::*;

    fn texts(texts: &[Option<&str>]) -> ArrayRef {
        Arc::new(StringArray::from(texts.to_vec()))
    }

    fn coded(entries: &ArrayRef, codes: &[Option<u32>]) -> ArrayRef {
        gather(entries, &UInt32Array::from(codes.to_vec())).unwrap()
    }

    #[test]
    fn columns_in_any_form_join_to_the_same_texts() {
        let first = coded(&texts(&[Some("a"), None, Some("b")]), &[Some(2), Some(1), None, Some(0)]);
        let second = coded(&texts(&[Some("c")]), &[Some(0), Some(0)]);
        let plain = texts(&[Some("d"), None]);
        let empty = coded(&texts(&[]), &[None]);
        assert_eq!(first.null_count(), 2);
        for parts in [[&first, &first, &second], [&second, &plain, &first], [&empty, &second, &empty]] {
            let expanded = parts.map(|part| expand(part.clone()).unwrap());
            assert_eq!(&expand(concat(&parts).unwrap()).unwrap(), &concat_alike(&expanded).unwrap());
        }
    }

    #[test]
    fn entries_are_worked_on_once_and_only_when_enough_rows_have_come() {
        let columns = [0, 1].map(|_| coded(&texts(&[Some("a")]), &[Some(0), None]));
        let mut cache = DictionaryCache::default();
        let mut get = |at: usize, result| cache.get(&[of(&columns[at]).unwrap()], 3, || result).copied();
        assert_eq!(
            [get(0, 1), get(0, 2), get(0, 3), get(1, 4), get(1, 5)],
            [None, Some(2), Some(2), None, Some(5)]
        );
    }
}
