//! Which of a line's columns make its point.

use serde::{Deserialize, Serialize};

use crate::builtin::deal::Line;
use crate::error::{ComponentError, DefinitionError};

const MAX_COLUMNS: usize = 10_000;
const POWERS_OF_TEN: [f64; 16] =
    [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// Written as `all`, or as numbers from 1 such as `1,5-8`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Features {
    written: String,
    /// Whether each column is one, up to the last that is. Empty for all of them.
    chosen: Vec<bool>,
}

impl TryFrom<String> for Features {
    type Error = DefinitionError;

    fn try_from(written: String) -> Result<Self, DefinitionError> {
        let mut chosen = Vec::new();
        let number = |text: &str| text.trim().parse::<usize>().ok();
        for span in written.split(',').filter(|_| written != "all") {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            let span = number(first)
                .zip(number(last))
                .filter(|(first, last)| 0 < *first && first <= last && *last <= MAX_COLUMNS);
            let (first, last) =
                span.ok_or("write the features as all, or as the numbers of columns from 1, such as 1,5-8")?;
            chosen.resize(chosen.len().max(last), false);
            chosen[first - 1..last].fill(true);
        }
        Ok(Self { written, chosen })
    }
}

impl From<Features> for String {
    fn from(features: Features) -> Self {
        features.written
    }
}

impl Features {
    /// Puts the line's features in `point`, in place of what that held.
    pub fn read(&self, line: &Line, delimiter: char, point: &mut Vec<f64>) -> Result<(), ComponentError> {
        let is_usable = |byte: &u8| byte.is_ascii() && !byte.is_ascii_digit() && *byte != b'.';
        let Some(delimiter) = u8::try_from(delimiter).ok().filter(is_usable) else {
            return Err("the `delimiter` must be ASCII, and no digit or point".into());
        };
        let mut columns = 0;
        let wanted = if self.chosen.is_empty() { usize::MAX } else { self.chosen.len() };
        point.clear();
        let mut rest = Some(line.text.as_bytes());
        while let Some(text) = rest.filter(|_| columns < wanted) {
            let (plain, length) = leading_number(text);
            let end = text[length..].iter().position(|byte| *byte == delimiter).map(|more| length + more);
            let field = &text[..end.unwrap_or(text.len())];
            if self.chosen.get(columns) != Some(&false) {
                let number = plain.filter(|_| length == field.len()).or_else(|| any_number(field));
                point.push(number.ok_or_else(|| line.error(not_a_number(columns, field, line.number)))?);
            }
            rest = end.map(|end| &text[end + 1..]);
            columns += 1;
        }
        match columns < self.chosen.len() {
            true => Err(line.error(format!(
                "it has {columns} columns, and the features go up to {wanted}; check `delimiter`"
            ))),
            false => Ok(()),
        }
    }
}

/// The digits that the text starts with, and their length. Up to 15 are exact as a float, so one division
/// gives what the general way would, and much sooner.
#[inline]
fn leading_number(text: &[u8]) -> (Option<f64>, usize) {
    let mut digits = 0_i64;
    let mut length = 0;
    let mut take_digits = |length: &mut usize| {
        while let Some(digit @ b'0'..=b'9') = text.get(*length) {
            digits = digits.wrapping_mul(10).wrapping_add((digit - b'0').into());
            *length += 1;
        }
    };
    take_digits(&mut length);
    let whole = length;
    if text.get(length) == Some(&b'.') {
        length += 1;
        take_digits(&mut length);
    }
    let number =
        || if length > whole { digits as f64 / POWERS_OF_TEN[length - whole - 1] } else { digits as f64 };
    ((whole > 0 && length < POWERS_OF_TEN.len()).then(number), length)
}

fn any_number(field: &[u8]) -> Option<f64> {
    str::from_utf8(field).ok()?.trim().trim_matches('"').parse().ok()
}

fn not_a_number(column: usize, field: &[u8], line: i64) -> String {
    let header = if line == 1 { ", or leave out a header with --set skip-lines=1" } else { "" };
    format!(
        "column {} is '{:.60}', which is not a number; list the columns that are, as in --set features=1,5-8{header}",
        column + 1,
        String::from_utf8_lossy(field).escape_debug().to_string()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(field: &[u8]) -> Option<f64> {
        let all = Features::try_from("all".to_owned()).unwrap();
        let mut point = Vec::new();
        let text = &format!("7,{},8", str::from_utf8(field).unwrap());
        all.read(&Line { number: 1, text }, ',', &mut point).ok().map(|()| point[1])
    }

    #[test]
    fn a_number_is_read_as_the_standard_library_reads_it() {
        for text in [
            "0",
            "0.11",
            "5.",
            ".5",
            "-3.25",
            "1e-3",
            "123456789.12345",
            "9007199254740993",
            "0.1234567890123456789",
        ] {
            assert_eq!(number(text.as_bytes()), text.parse().ok(), "{text}");
        }
        assert_eq!(["", ".", "1.2.3", "tcp"].map(|text| number(text.as_bytes())), [None; 4]);
    }
}
