//! JSON files that do not have one object a line: an array of them, or objects that are pretty-printed.
//!
//! After a mistake in such a file nothing tells where the next row starts, so a mistake is no mere bad row.

use std::ops::Range;

use memchr::memrchr;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::json::loose;

/// How a file's objects follow one another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Lines,
    Array,
    Sequence,
}

impl Framing {
    /// By a file's first bytes, or `None` if more are needed.
    pub fn of(start: &[u8], at_end: bool) -> Option<Self> {
        let undecided = at_end.then_some(Self::Lines);
        let is_standard = match start.trim_ascii_start() {
            [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
            _ => value_length(start).err().is_none_or(|error| error.is_eof()),
        };
        let outline = if is_standard { start.into() } else { loose::to_outline(start) };
        let start = outline.trim_ascii_start();
        match start {
            [] => return undecided,
            [b'[', rest @ ..] => {
                let array_or_junk =
                    |first: &u8| if matches!(first, b'{' | b']') { Self::Array } else { Self::Lines };
                return rest.trim_ascii_start().first().map(array_or_junk).or(undecided);
            }
            [b'{', ..] => {}
            _ => return Some(Self::Lines),
        }
        let (first, rest) = match value_length(start) {
            Ok(length) => start.split_at(length),
            Err(error) if error.is_eof() => return undecided,
            Err(_) => return Some(Self::Lines),
        };
        match rest.iter().find(|byte| !matches!(byte, b' ' | b'\t' | b'\r')) {
            _ if first.contains(&b'\n') => Some(Self::Sequence),
            Some(b'{' | b',') => Some(Self::Sequence),
            Some(_) => Some(Self::Lines),
            None => undecided,
        }
    }
}

/// A mistake in the JSON, and where the value with it starts.
pub struct Mistake {
    pub start: usize,
    pub error: serde_json::Error,
}

/// The places of the whole values in the text, and where the first that is not whole starts.
pub fn values(text: &[u8], at_end: bool) -> Result<(Vec<Range<usize>>, usize), Mistake> {
    standard_values(text, at_end).or_else(|_| {
        // What is cut off in the last line cannot be told from a mistake.
        let lines = if at_end { text.len() } else { memrchr(b'\n', text).unwrap_or(text.len()) };
        let outline = loose::to_outline(&text[..lines]);
        let (places, end) = standard_values(&outline, at_end)?;
        // A comment may go on.
        let end = if at_end { end } else { places.last().map_or(0, |last| last.end) };
        Ok((places, end))
    })
}

fn standard_values(text: &[u8], at_end: bool) -> Result<(Vec<Range<usize>>, usize), Mistake> {
    let mut places = Vec::new();
    let mut start = 0;
    loop {
        start += text[start..]
            .iter()
            .take_while(|byte| byte.is_ascii_whitespace() || b",[]".contains(byte))
            .count();
        match value_length(&text[start..]) {
            // A number may go on.
            Ok(length) if length > 0 && (at_end || start + length < text.len() || text[start] == b'{') => {
                places.push(start..start + length);
                start += length;
            }
            Err(error) if places.is_empty() && (at_end || !error.is_eof()) => {
                return Err(Mistake { start, error });
            }
            _ => return Ok((places, start)),
        }
    }
}

fn value_length(text: &[u8]) -> serde_json::Result<usize> {
    let mut values = Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next().transpose().map(|_| values.byte_offset())
}
