//! Merges the equal rows of a stream whose readers only count them.

use hashbrown::HashMap;
use isobar_dataflow::{decode_key, encode_key};
use isobar_types::{Layout, Type, Value};

use super::values::Values;

/// So many short texts are buffered before they are looked up together.
const MAX_UNCOUNTED: usize = 256;

/// A text is short if it has fewer bytes than this, which leaves the last of them for its length.
const PACKED_BYTES: usize = 16;

/// Up to 15 bytes, little-endian, and their number in the last.
type Packed = (u64, u64);

/// Counts how often each distinct row has been added since it was last drained.
pub struct RowMerger {
    kinds: Vec<Type>,
    layouts: Vec<Layout>,
    /// Rows that are one short text, which is what most counts are of. They are hashed and compared in registers.
    short: HashMap<Packed, i64>,
    /// Those not in `short` yet. A loop that looks many up waits for several cache misses at once.
    uncounted: Vec<Packed>,
    /// All other rows, encoded as keys.
    other: HashMap<Box<[u8]>, i64>,
    /// Scratch space for encoding one.
    row: Vec<u8>,
}

impl RowMerger {
    /// With more different rows than this, it would outgrow the cache and save little.
    pub const MAX_ROWS: usize = 100_000;

    pub fn new(kinds: Vec<Type>) -> Self {
        Self {
            layouts: kinds.iter().map(Type::layout).collect(),
            kinds,
            short: HashMap::new(),
            uncounted: Vec::new(),
            other: HashMap::new(),
            row: Vec::new(),
        }
    }

    /// How many rows it holds. Equal ones that are still buffered count apart.
    pub fn rows(&self) -> usize {
        self.short.len() + self.uncounted.len() + self.other.len()
    }

    fn count_buffered(&mut self) {
        for text in self.uncounted.drain(..) {
            match self.short.get_mut(&text) {
                Some(count) => *count += 1,
                None => _ = self.short.insert(text, 1),
            }
        }
    }

    /// Returns whether the values are of its types.
    #[inline]
    pub fn add<'a>(&mut self, values: impl Values<'a>) -> bool {
        let is_one_text = self.is_single_text();
        let mut packed = None;
        let mut layouts = self.layouts.iter();
        let mut fits = true;
        self.row.clear();
        values.each(|value| match (layouts.next(), value) {
            (Some(_), Value::Text(text)) if is_one_text && text.len() < PACKED_BYTES => {
                packed = Some(pack(text.as_bytes()))
            }
            (layout, value) => fits &= encode(value, layout, &mut self.row),
        });
        fits &= layouts.len() == 0;
        match packed {
            _ if !fits => {}
            Some(text) => self.uncounted.push(text),
            None => *self.other.entry_ref(&self.row[..]).or_default() += 1,
        }
        self.count_if_due();
        fits
    }

    #[inline]
    pub fn count_if_due(&mut self) {
        if self.uncounted.len() >= MAX_UNCOUNTED {
            self.count_buffered();
        }
    }

    pub fn is_single_text(&self) -> bool {
        self.layouts[..] == [Layout::Text]
    }

    /// Adds the text that `bytes` start with, if it is short and they go on after it. That takes no branch on its length.
    #[inline(always)]
    pub fn add_prefix(&mut self, bytes: &[u8], length: usize) -> bool {
        let Some(block) = bytes.first_chunk().filter(|_| length < PACKED_BYTES) else { return false };
        let text = u128::from_le_bytes(*block) & ((1 << (8 * length)) - 1);
        self.uncounted.push((text as u64, (text >> 64) as u64 | (length as u64) << 56));
        true
    }

    /// Gives `take` each row, with its count as a last value.
    pub fn drain(&mut self, mut take: impl FnMut(Vec<Value>)) {
        self.count_buffered();
        for ((low, high), count) in self.short.drain() {
            let bytes = (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
            take(vec![Value::Text(String::from_utf8_lossy(&bytes[..usize::from(bytes[15])])), count.into()]);
        }
        for (row, count) in self.other.drain() {
            take(decode_key(&self.kinds, &row).chain([count.into()]).collect());
        }
    }
}

/// Returns whether the value has that layout.
fn encode(value: Value, layout: Option<&Layout>, row: &mut Vec<u8>) -> bool {
    encode_key(&value, row);
    matches!(
        (value, layout),
        (Value::Null, Some(_))
            | (Value::Text(_), Some(Layout::Text))
            | (Value::Integer(_), Some(Layout::Integer))
            | (Value::Boolean(_), Some(Layout::Boolean))
            | (Value::Float(_), Some(Layout::Float))
            | (Value::Bytes(_), Some(Layout::Bytes))
            | (Value::Decimal(_), Some(Layout::Decimal))
    )
}

/// Packs up to 15 bytes. It reads pieces that may overlap, since copying a varying length to memory and
/// reading it back stalls the processor.
#[inline]
fn pack(bytes: &[u8]) -> Packed {
    let length = bytes.len();
    let four =
        |at: usize| u64::from(u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]));
    let eight = |at: usize, end: usize| four(at) | four(end - 4) << ((end - 4 - at) * 8);
    let one = |at: usize| u64::from(bytes[at]) << (at * 8);
    let [low, high] = match length {
        0 => [0, 0],
        1..4 => [one(0) | one(length / 2) | one(length - 1), 0],
        4..=8 => [eight(0, length), 0],
        _ => [eight(0, 8), eight(length - 8, length) >> ((16 - length) * 8)],
    };
    (low, high | (length as u64) << 56)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_of_every_length_come_back_with_their_counts_and_a_misfit_is_not_counted() {
        let mut merger = RowMerger::new(vec![Type::String]);
        let text = "a\0cdefghijklmnopqrs";
        let mut rows = Vec::new();
        for length in (0..20).flat_map(|shortest| shortest..20) {
            assert!(merger.add((&text[..length],)));
        }
        assert!(
            merger.add((Value::Null,))
                && !merger.add((1,))
                && !merger.add(("a", "a"))
                && !merger.add(Vec::new())
        );
        merger.drain(|row| rows.push((row[0].text().map(str::to_owned), row[1].integer().unwrap())));
        rows.sort();
        let expected = (0..20).map(|length| (Some(text[..length].to_owned()), length as i64 + 1));
        assert_eq!(rows, Vec::from_iter([(None, 1)].into_iter().chain(expected)));
    }
}
