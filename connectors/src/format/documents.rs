//! JSON files that do not have one object a line: an array of them, or objects that are pretty-printed.
//!
//! After a mistake in such a file nothing tells where the next row starts, so a mistake is no mere bad row.

use std::ops::Range;

use memchr::memchr_iter;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::json::loose;

/// How a file's objects follow one another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// One on each line.
    Lines,
    /// As the elements of an array.
    Array,
    /// One after another, wherever the lines end.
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
pub struct SyntaxError {
    pub start: usize,
    pub error: serde_json::Error,
}

/// The places of the whole values in the text, and where the first that is not whole starts.
pub fn values(text: &[u8], at_end: bool) -> Result<(Vec<Range<usize>>, usize), SyntaxError> {
    let mut places = Vec::new();
    if let Ok(end) = find_values(text, at_end, &mut places) {
        return Ok((places, end));
    }
    let outline = loose::to_outline(text);
    let settled = if at_end { outline.len() } else { settled_length(&outline) };
    places.clear();
    match find_values(&outline[..settled], at_end, &mut places) {
        Err(syntax_error) if places.is_empty() => Err(syntax_error),
        Ok(end) if at_end => Ok((places, end)),
        _ => {
            let end = places.last().map_or(0, |last| last.end);
            Ok((places, end))
        }
    }
}

/// How much of an outline is sure to stay as it is when more text comes: not an open comment, nor a last
/// word.
fn settled_length(outline: &[u8]) -> usize {
    let syntax_error =
        find_values(outline, false, &mut Vec::new()).err().map(|syntax_error| syntax_error.position(outline));
    let is_unfinished = |rest: &[u8]| {
        rest.starts_with(b"/*") || rest.iter().all(|byte| byte.is_ascii_alphabetic() || b"-/`".contains(byte))
    };
    syntax_error.filter(|at| is_unfinished(&outline[*at..])).unwrap_or(outline.len())
}

/// Adds to `places` until a value is cut off, and gives where that one starts.
fn find_values(text: &[u8], at_end: bool, places: &mut Vec<Range<usize>>) -> Result<usize, SyntaxError> {
    let mut start = 0;
    loop {
        let is_filler = |byte: &&u8| byte.is_ascii_whitespace() || b",[]".contains(byte);
        start += text[start..].iter().take_while(is_filler).count();
        match value_length(&text[start..]) {
            // A number may go on.
            Ok(length) if length > 0 && (at_end || start + length < text.len() || text[start] == b'{') => {
                places.push(start..start + length);
                start += length;
            }
            Err(error) if at_end || !error.is_eof() => return Err(SyntaxError { start, error }),
            _ => return Ok(start),
        }
    }
}

impl SyntaxError {
    /// Of the byte at which it shows, in the text that has it.
    pub fn position(&self, text: &[u8]) -> usize {
        let line_ends = memchr_iter(b'\n', &text[self.start..]).take(self.error.line().saturating_sub(1));
        let line = self.start + line_ends.last().map_or(0, |end| end + 1);
        (line + self.error.column().saturating_sub(1)).min(text.len())
    }
}

fn value_length(text: &[u8]) -> serde_json::Result<usize> {
    let mut values = Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next().transpose().map(|_| values.byte_offset())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loose_text_can_be_cut_anywhere() {
        let text = b"[{\"a\":1},\n/* one\n two */ {\"a\":[-Infinity,NaN, /* c */],}, // end\n]\n```";
        for length in 0..text.len() {
            assert!(values(&text[..length], false).is_ok(), "{length}");
        }
        let found = |at_end| values(text, at_end).ok().map(|(places, _)| places.len());
        assert_eq!([found(false), found(true)], [Some(2); 2]);
        assert!(values(b"{\"a\" 1}", false).is_err());
    }
}
