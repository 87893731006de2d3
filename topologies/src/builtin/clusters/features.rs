//! Which of a line's columns make its point.

use serde::{Deserialize, Serialize};

use super::Line;

const MOST_COLUMNS: usize = 10_000;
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
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let (mut chosen, number) = (Vec::new(), |text: &str| text.trim().parse::<usize>().ok());
        for span in written.split(',').filter(|_| written != "all") {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            let span = number(first)
                .zip(number(last))
                .filter(|(first, last)| 0 < *first && first <= last && *last <= MOST_COLUMNS);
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
    pub fn read(&self, line: &Line, delimiter: char, point: &mut Vec<f64>) -> Result<(), String> {
        let delimiter =
            u8::try_from(delimiter).ok().filter(u8::is_ascii).ok_or("the `delimiter` must be ASCII")?;
        let (mut columns, wanted) = (0, if self.chosen.is_empty() { usize::MAX } else { self.chosen.len() });
        point.clear();
        for field in line.text.as_bytes().split(|byte| *byte == delimiter).take(wanted) {
            if self.chosen.get(columns) != Some(&false) {
                point.push(
                    number(field).ok_or_else(|| line.fault(not_a_number(columns, field, line.number)))?,
                );
            }
            columns += 1;
        }
        match columns < self.chosen.len() {
            true => Err(line.fault(format!(
                "it has {columns} columns, and the features go up to {wanted}; check `delimiter`"
            ))),
            false => Ok(()),
        }
    }
}

/// Up to 15 digits are exact as a float, so one division gives what the general way would, and much sooner.
#[inline]
fn number(field: &[u8]) -> Option<f64> {
    let (mut digits, mut decimals) = (0_u64, None);
    for (at, byte) in field.iter().enumerate() {
        match byte {
            b'0'..=b'9' if field.len() < POWERS_OF_TEN.len() => digits = digits * 10 + u64::from(byte - b'0'),
            b'.' if decimals.is_none() && at > 0 => decimals = Some(field.len() - at - 1),
            _ => return str::from_utf8(field).ok()?.trim().trim_matches('"').parse().ok(),
        }
    }
    (!field.is_empty())
        .then(|| decimals.map_or(digits as f64, |decimals| digits as f64 / POWERS_OF_TEN[decimals]))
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
