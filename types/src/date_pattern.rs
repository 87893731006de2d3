//! Java's date patterns, such as `yyyy-MM-dd'T'HH:mm`, with English names and American weeks as in Flink.

use std::fmt::Write;

use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

use crate::text::write_padded;
use crate::time::{self, NANOS_PER_SECOND, take_digits, take_offset};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
/// A year of two digits is counted from here, as in Java.
const CENTURY: u32 = 2000;
/// Those of Java's pattern letters that are implemented.
const LETTERS: &str = "yuYQMLwDdEeaHkKhmsSXZ";

#[derive(Clone, Serialize, Deserialize)]
enum Piece {
    Plain(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

/// A parsed date pattern, which both writes and reads times.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pattern(Vec<Piece>);

/// What a pattern found in a text.
pub struct Reading {
    /// What the clock showed.
    pub local: NaiveDateTime,
    /// East of UTC.
    pub offset: TimeDelta,
    /// Whether the pattern took the whole text.
    pub complete: bool,
}

impl Reading {
    /// In nanoseconds since 1970, with the offset taken into account.
    pub fn in_utc(&self) -> i128 {
        time::civil_to_nanos(self.local) - i128::from(self.offset.num_seconds()) * NANOS_PER_SECOND
    }
}

/// Why a date pattern cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    /// It has a letter of Java's that is not implemented, or none of Java's.
    #[error("`{letter}` in the date pattern '{pattern}' is not supported; put plain text in quotes")]
    Unsupported {
        /// The first such letter.
        letter: char,
        /// As it was written.
        pattern: String,
    },
    /// It does not name a whole date.
    #[error(
        "the pattern '{0}' needs yyyy for the year, MM for the month and dd for the day; mm is minutes, and an hour is HH, or hh with a"
    )]
    Incomplete(String),
}

impl Pattern {
    /// Fails at a letter that is not supported.
    pub fn new(pattern: &str) -> Result<Self, PatternError> {
        let mut characters = pattern.chars().peekable();
        let mut pieces = Vec::new();
        let mut quoted = false;
        while let Some(character) = characters.next() {
            match character {
                '\'' if characters.next_if_eq(&'\'').is_some() => pieces.push(Piece::Plain('\'')),
                '\'' => quoted = !quoted,
                letter if !quoted && LETTERS.contains(letter) => {
                    pieces.push(Piece::Field(
                        letter,
                        1 + std::iter::from_fn(|| characters.next_if_eq(&letter)).count(),
                    ));
                }
                other if !quoted && (other.is_ascii_alphabetic() || other == '[') => {
                    return Err(PatternError::Unsupported { letter: other, pattern: pattern.into() });
                }
                plain => pieces.push(Piece::Plain(plain)),
            }
        }
        Ok(Self(pieces))
    }

    /// One that must name a whole date. A slip such as `mm` for the month would otherwise misread every row.
    pub fn for_files(text: &str) -> Result<Self, PatternError> {
        let pattern = Self::new(text)?;
        let has = |letters: &str| {
            pattern
                .0
                .iter()
                .any(|piece| matches!(piece, Piece::Field(letter, _) if letters.contains(*letter)))
        };
        match has("yu") && has("ML") && has("d") && (has("a") || !has("hK")) {
            true => Ok(pattern),
            false => Err(PatternError::Incomplete(text.into())),
        }
    }

    /// Reads the whole text as nanoseconds since 1970, taking any offset into account.
    pub fn instant(&self, text: &str) -> Option<i128> {
        self.read(text.trim()).filter(|reading| reading.complete).map(|reading| reading.in_utc())
    }

    /// Java's older formatter, which `FROM_UNIXTIME` uses, has `u` for the weekday from Monday.
    pub fn older(mut self) -> Self {
        for piece in &mut self.0 {
            if let Piece::Field(letter @ 'u', _) = piece {
                *letter = 'U';
            }
        }
        self
    }

    /// How many digits of a second's fraction it has.
    pub fn fraction_digits(&self) -> usize {
        let digits = |piece: &Piece| if let Piece::Field('S', count) = piece { *count } else { 0 };
        self.0.iter().map(digits).max().unwrap_or(0)
    }

    /// Writes a time that is in UTC, or in no zone.
    pub fn format(&self, time: NaiveDateTime) -> String {
        self.format_with_offset(time, 0)
    }

    /// `offset` is how many microseconds east of UTC the time is.
    pub fn format_with_offset(&self, time: NaiveDateTime, offset: i64) -> String {
        let sign = if offset < 0 { '-' } else { '+' };
        let hours = offset.abs() / time::HOUR;
        let minutes = offset.abs() / time::MINUTE % 60;
        let mut out = String::with_capacity(24);
        for piece in &self.0 {
            let _ = match *piece {
                Piece::Plain(character) => out.write_char(character),
                Piece::Field('M' | 'L', count @ 3..) => {
                    out.write_str(name(MONTHS[time.month0() as usize], count))
                }
                Piece::Field(letter @ ('E' | 'e'), count) if letter == 'E' || count > 2 => {
                    out.write_str(name(WEEKDAYS[time.weekday().num_days_from_sunday() as usize], count))
                }
                Piece::Field('Q', 3..) => write!(out, "Q{}", time.quarter()),
                Piece::Field('a', _) => out.write_str(if time.hour() < 12 { "AM" } else { "PM" }),
                Piece::Field('S', count) => {
                    out.write_str(&format!("{:09}", time.nanosecond())[..count.min(9)])
                }
                Piece::Field('X', _) if offset == 0 => out.write_str("Z"),
                Piece::Field('X', 1) => write!(out, "{sign}{hours:02}"),
                Piece::Field('X', 3..) => write!(out, "{sign}{hours:02}:{minutes:02}"),
                Piece::Field('X' | 'Z', _) => write!(out, "{sign}{hours:02}{minutes:02}"),
                Piece::Field(letter @ ('y' | 'u' | 'Y'), 2) => {
                    write!(out, "{:02}", number(letter, time).rem_euclid(100))
                }
                Piece::Field(letter, count) => {
                    write_padded(number(letter, time), count, &mut out);
                    continue;
                }
            };
        }
        out
    }

    /// Reads from the start of the text. Fields that the pattern lacks are those of 1970-01-01 00:00.
    pub fn read(&self, mut text: &str) -> Option<Reading> {
        let mut fields = Fields::EPOCH;
        for (at, piece) in self.0.iter().enumerate() {
            let (letter, count) = match *piece {
                Piece::Field(letter, count) => (letter, count),
                Piece::Plain(character) => {
                    text = text.strip_prefix(character)?;
                    continue;
                }
            };
            // With no separator after it, a number is as long as its letters.
            let runs_on = matches!(self.0.get(at + 1), Some(Piece::Field(next, _)) if !"aXZ".contains(*next));
            let most = if runs_on { count.max(2) } else { time::MAX_DIGITS };
            match (letter, count) {
                ('M' | 'L', 3..) => fields.month = take_name(&mut text, &MONTHS)? + 1,
                ('E', _) => drop(take_name(&mut text, &WEEKDAYS)?),
                ('a', _) => fields.is_afternoon = take_name(&mut text, &["AM", "PM"])? == 1,
                ('X' | 'Z', _) => fields.offset = take_offset(&mut text)?,
                _ => {
                    let (value, digits) = take_digits(&mut text, most)?;
                    fields.set_number(letter, count, value, digits)?;
                }
            }
        }
        Some(Reading { local: fields.local()?, offset: fields.offset, complete: text.is_empty() })
    }
}

/// The parts of a time that have been read so far.
struct Fields {
    year: u32,
    month: u32,
    day: u32,
    /// If there is one, it overrides the month and the day.
    day_of_year: Option<u32>,
    hour: u32,
    is_afternoon: bool,
    minute: u32,
    second: u32,
    nanosecond: u32,
    offset: TimeDelta,
}

impl Fields {
    const EPOCH: Self = Self {
        year: 1970,
        month: 1,
        day: 1,
        day_of_year: None,
        hour: 0,
        is_afternoon: false,
        minute: 0,
        second: 0,
        nanosecond: 0,
        offset: TimeDelta::zero(),
    };

    /// Takes a number of so many `digits` for `count` pattern letters. `None` if they rule it out.
    #[inline]
    fn set_number(&mut self, letter: char, count: usize, value: u32, digits: u32) -> Option<()> {
        match (letter, value) {
            ('y' | 'u' | 'Y', _) if count == 2 && digits == 2 => self.year = CENTURY + value,
            ('y' | 'u' | 'Y', _) => self.year = value,
            ('M' | 'L', _) => self.month = value,
            ('d', _) => self.day = value,
            ('D', _) => self.day_of_year = Some(value),
            ('H' | 'K', _) | ('h', ..12) | ('k', ..24) => self.hour = value,
            ('h', 12) | ('k', 24) => self.hour = 0,
            ('h' | 'k', _) => return None,
            ('m', _) => self.minute = value,
            ('s', _) => self.second = value,
            ('S', _) => self.nanosecond = value * 10_u32.pow(time::MAX_DIGITS as u32 - digits),
            _ => {}
        }
        Some(())
    }

    /// `None` if there is no such date or time.
    #[inline]
    fn local(&self) -> Option<NaiveDateTime> {
        let date = match self.day_of_year {
            Some(day) => NaiveDate::from_yo_opt(self.year as i32, day),
            None => NaiveDate::from_ymd_opt(self.year as i32, self.month, self.day),
        };
        let hour = if self.is_afternoon && self.hour < 12 { self.hour + 12 } else { self.hour };
        date?.and_hms_nano_opt(hour, self.minute, self.second, self.nanosecond)
    }
}

/// A month's or a weekday's name: in full for over three letters, and otherwise its first three.
fn name(full: &str, letters: usize) -> &str {
    if letters > 3 { full } else { &full[..3] }
}

/// The field of the time that a pattern letter stands for.
fn number(letter: char, time: NaiveDateTime) -> i64 {
    // A week starts on Sunday, and belongs to the year of its Saturday.
    let saturday =
        || time.checked_add_days(Days::new((7 - time.weekday().number_from_sunday()).into())).unwrap_or(time);
    i64::from(match letter {
        'y' | 'u' => return time.year().into(),
        'Y' => return saturday().year().into(),
        'w' => saturday().ordinal0() / 7 + 1,
        'Q' => time.quarter(),
        'M' | 'L' => time.month(),
        'D' => time.ordinal(),
        'd' => time.day(),
        'e' => time.weekday().number_from_sunday(),
        'U' => time.weekday().number_from_monday(),
        'H' => time.hour(),
        'k' => (time.hour() + 23) % 24 + 1,
        'K' => time.hour() % 12,
        'h' => time.hour12().1,
        'm' => time.minute(),
        _ => time.second(),
    })
}

/// The position of the name that the text starts with, whole or as its first three letters.
fn take_name(text: &mut &str, names: &[&str]) -> Option<u32> {
    let mut forms =
        names.iter().zip(0..).flat_map(|(name, at)| [(*name, at), (name.get(..3).unwrap_or(name), at)]);
    let (found, at) = forms
        .find(|(name, _)| text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name)))?;
    *text = &text[found.len()..];
    Some(at)
}
