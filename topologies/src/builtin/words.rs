//! Splitting text into words, and counting by key.

use std::ops::Range;
use std::time::Duration;

use arrow::array::Array;
use isobar_types::column;
use serde::{Deserialize, Serialize};
use wide::u8x16;

use crate::api::{Bolt, Component, Context, Declaration, Result, Rows};

/// Emits each word of a field. Words end at white space, as Unicode defines it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    field: String,
}

impl Component for Split {
    const CLASS: &'static str = "isobar.Split";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.reads([format!("{} STRING", self.field)]).emits(["word STRING"]);
    }
}

impl Bolt for Split {
    type State = ();

    fn process_batch(&mut self, rows: Rows, context: &mut Context<()>) -> Result {
        let lines = rows.column(&self.field)?;
        let mut words = Vec::new();
        let lines = column::texts(&lines);
        for (at, row) in rows.iter().enumerate().filter(|(at, _)| lines.is_valid(*at)) {
            let line = lines.value(at);
            let padded = &lines.value_data()[lines.value_offsets()[at] as usize..];
            context.inherit_watermark(row);
            match find_words(padded, line.len(), &mut words) {
                Some(()) => context.emit_parts(line, padded, &words),
                None => {
                    for word in line.split_whitespace() {
                        context.emit((word,));
                    }
                }
            }
        }
        Ok(())
    }
}

/// Finds the words in the first `length` bytes, 64 at a time. `None` if they are not all ASCII.
#[inline]
fn find_words(padded: &[u8], length: usize, words: &mut Vec<Range<usize>>) -> Option<()> {
    let mut unfinished = None;
    words.clear();
    for start in (0..=length).step_by(64) {
        let rest = &padded[start..];
        let filled = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        let block: [u8; 64] = rest.first_chunk().copied().unwrap_or_else(filled);
        let mut spaces = 0;
        let mut non_ascii = 0;
        for (at, bytes) in block.as_chunks::<16>().0.iter().map(|chunk| u8x16::from(*chunk)).enumerate() {
            let past_tab = bytes - u8x16::splat(b'\t');
            let is_space = bytes.simd_eq(u8x16::splat(b' '))
                | past_tab.simd_eq(past_tab.min(u8x16::splat(b'\r' - b'\t')));
            spaces |= u64::from(is_space.to_bitmask()) << (16 * at);
            non_ascii |= u64::from(bytes.to_bitmask()) << (16 * at);
        }
        let inside = !u64::MAX.unbounded_shl((length - start).min(64) as u32);
        if non_ascii & inside != 0 {
            return None;
        }
        // A bit for each byte. A word starts at a letter that follows none, and ends at the reverse.
        let letters = !spaces & inside;
        let before = letters << 1 | u64::from(unfinished.is_some());
        let mut starts = letters & !before;
        let mut ends = before & !letters;
        let next = |bits: &mut u64| {
            start + std::mem::replace(bits, *bits & bits.wrapping_sub(1)).trailing_zeros() as usize
        };
        words.extend(unfinished.take_if(|_| ends != 0).map(|first| first..next(&mut ends)));
        words.extend((0..ends.count_ones()).map(|_| next(&mut starts)..next(&mut ends)));
        unfinished = unfinished.or((starts != 0).then(|| next(&mut starts)));
    }
    Some(())
}

/// Emits each key with its count of rows when the input ends, and perhaps before.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Count {
    every_seconds: Option<u32>,
    /// Whether the bolt before it may merge equal rows, which is wasted work where keys seldom repeat.
    merge: Option<bool>,
}

impl Component for Count {
    const CLASS: &'static str = "isobar.Count";

    fn declare(&self, declaration: &mut Declaration) {
        let fields = declaration.key().into_iter().chain(["count BIGINT".into()]);
        declaration.emits(fields);
        if self.merge != Some(false) {
            declaration.only_counts();
        }
        if let Some(seconds) = self.every_seconds {
            declaration.ticks(Duration::from_secs(seconds.max(1).into()));
        }
    }
}

impl Bolt for Count {
    type State = i64;

    fn process_batch(&mut self, rows: Rows, context: &mut Context<i64>) -> Result {
        *context.state() += rows.count() as i64;
        Ok(())
    }

    fn on_tick(&mut self, context: &mut Context<i64>) -> Result {
        let mut values = context.key();
        values.push((*context.state()).into());
        context.emit(values);
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<i64>) -> Result {
        self.on_tick(context)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn words_are_those_of_the_standard_library() {
        let random = &mut StdRng::seed_from_u64(1);
        let mut words = Vec::new();
        for length in (0..300).cycle().take(6000) {
            let spacing = *[0.01, 0.3, 0.9].choose(random).unwrap();
            let character = |_| match random.random_bool(spacing) {
                true => char::from(*b" \t\n\x0b\x0c\r".choose(random).unwrap()),
                false => random.random_range('\0'..='\x7f'),
            };
            let padded = String::from_iter((0..length).map(character)) + &"xé".repeat(length % 40);
            find_words(padded.as_bytes(), length, &mut words).unwrap();
            assert!(
                words.iter().map(|word| &padded[word.clone()]).eq(padded[..length].split_whitespace()),
                "{padded:?}"
            );
        }
        assert_eq!(find_words("a\u{a0}b".as_bytes(), 4, &mut words), None);
    }
}
